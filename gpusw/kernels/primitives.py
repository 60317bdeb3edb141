"""The whole vocabulary that kernels have beyond 64-bit integers, tuples and loops.

A *team* of `WIDTH` threads works on one job: a block on the GPU, one thread on the CPU. A *word*
holds `LANES` 32-bit values: a vector on the CPU, one value on the GPU. A *long* holds as many
64-bit values. Both have ``& | ^ ~ + - * << >>``; an integer on the right stands for every lane.
A *real* is a tuple of float64 *limbs*, each with `LANES` values. Only `straight_line` functions do
arithmetic on limbs.

The bodies here say what each primitive means, with one lane, and let kernels run uncompiled.
A target replaces them, and every upper-case name that it is given, when it compiles a kernel.
"""

import functools
import struct
import threading
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeVar

WIDTH = 1
LANES = 1
LOW_32 = 0xFFFFFFFF

Word = int
Long = int
#: A pointer to integers in a kernel; an array, or a `Space`, on the host.
Integers = Any
Real = tuple[float, ...]
#: Likewise, to float64 items.
Reals = Any

_Arithmetic = TypeVar("_Arithmetic", bound=Callable[..., Real])
STRAIGHT_LINE: set[Callable[..., Real]] = set()
_Logic = Callable[[Word, Word, Word], Word]
TRUTH_TABLES: dict[_Logic, int] = {}

_atomically = threading.Lock()


def thread_number() -> int:
    """This thread's place in its team."""
    return 0


def team_number() -> int:
    """This team's place in the launch."""
    return 0


def barrier() -> None:
    """Wait for the whole team, and see what it wrote."""


def team_any(flag: bool) -> bool:
    """A barrier that also tells whether any thread's flag is set."""
    return flag


def team_add(items: Integers, index: int, value: int) -> int:
    """Add, atomically within the team, and return the old item. So do the next three."""
    return _update(items, index, lambda old: old + value)


def team_or(items: Integers, index: int, value: int) -> int:
    return _update(items, index, lambda old: old | value)


def team_min(items: Integers, index: int, value: int) -> int:
    return _update(items, index, lambda old: min(old, value))


def team_max(items: Integers, index: int, value: int) -> int:
    return _update(items, index, lambda old: max(old, value))


def launch_add(items: Integers, index: int, value: int) -> int:
    """As `team_add`, but atomic among all teams."""
    return team_add(items, index, value)


def load_fresh(items: Integers, index: int) -> int:
    """Read an item that the host may have changed."""
    return items[index]


def shifted(items: Integers, count: int) -> Integers:
    """The pointer ``count`` items further on."""
    return items[count:]


def prefetch(items: Integers, index: int) -> None:
    """A hint for the CPU that this item will soon be read."""


def choose(condition: bool, if_true: int, if_false: int) -> int:
    """A choice without a branch, for conditions that cannot be predicted."""
    return if_true if condition else if_false


def trailing_zeros(value: int) -> int:
    """For a value that is not 0."""
    return (value & -value).bit_length() - 1


def count_bits(value: int) -> int:
    return (value % (1 << 64)).bit_count()


def local_words(count: int) -> Integers:
    """An uninitialised array for this thread; ``count`` is a named constant."""
    return [0] * count


def local_longs(count: int) -> Integers:
    return [0] * count


def spread(value: int) -> Word:
    """The low 32 bits of ``value`` in every lane."""
    return value & LOW_32


def lane_numbers() -> Word:
    return 0


def lane_of(word: Word, lane: int) -> int:
    """One lane, unsigned."""
    return word & LOW_32


def with_lane(word: Word, lane: int, value: int) -> Word:
    return value & LOW_32


def load_word(items: Integers, index: int) -> Word:
    """The `LANES` 32-bit items from ``index`` on."""
    return items[index] & LOW_32


def store_word(items: Integers, index: int, word: Word) -> None:
    items[index] = word & LOW_32


def sign_fill(word: Word) -> Word:
    """All ones in the lanes whose top bit is set, and zeros in the others."""
    return -(word >> 31 & 1)


def sign_bits(word: Word) -> int:
    """Bit k is the top bit of lane k."""
    return word >> 31 & 1


def any_bit(word: Word) -> bool:
    return word & LOW_32 != 0


def three_way(logic: _Logic) -> _Logic:
    """Mark bit-by-bit logic on three words. A GPU and AVX-512 do any such in one instruction, which
    their compilers do not always find."""
    TRUTH_TABLES[logic] = logic(0xF0, 0xCC, 0xAA) & 0xFF
    return logic


def spread_long(value: int) -> Long:
    return value


def widen(word: Word) -> Long:
    """Each lane, unsigned."""
    return word & LOW_32


def narrow(long: Long) -> Word:
    return long & LOW_32


def above(a: Long, b: Long) -> int:
    """Bit k says whether lane k of ``a`` is the greater."""
    return int(a > b)


def where(bits: int, if_set: Long, if_clear: Long) -> Long:
    """Lane k is chosen by bit k."""
    return if_set if bits & 1 else if_clear


def gather(items: Integers, indices: Long) -> Long:
    """From 64-bit items."""
    return items[indices]


def leading_zeros(long: Long) -> Long:
    """For lanes above 0."""
    return 64 - long.bit_length()


def straight_line(function: _Arithmetic) -> _Arithmetic:
    """Mark a function from reals to a real, whose loops depend only on the number of limbs.

    A target runs it once, and records its ``+ - * /`` and `fma`. Each rounds as IEEE 754 says.
    """
    STRAIGHT_LINE.add(function)
    return function


@functools.singledispatch
def fma(a: float, b: float, c: float) -> float:
    """a b + c, rounded once."""
    return float(Fraction(a) * Fraction(b) + Fraction(c))


def load_real(items: Reals, index: int, limbs: int) -> Real:
    """``index`` counts reals, each of ``limbs * LANES`` items; ``limbs`` is a named constant."""
    return tuple(items[index * limbs + place] for place in range(limbs))


def spread_real(items: Reals, index: int, limbs: int) -> Real:
    """In every lane, the same real of ``limbs`` items."""
    return load_real(items, index, limbs)


def store_real(items: Reals, index: int, real: Real) -> None:
    for place, limb in enumerate(real):
        items[index * len(real) + place] = limb


def real_from_bits(bits: Long, limbs: int) -> Real:
    """The first limb has these bits, and the others are 0."""
    return struct.unpack("d", struct.pack("Q", bits % (1 << 64))) + (0.0,) * (limbs - 1)


def leading_bits(real: Real) -> Long:
    """Those of the first limb."""
    return struct.unpack("q", struct.pack("d", real[0]))[0]


def _update(items: Integers, index: int, change: Any) -> int:
    with _atomically:
        old = items[index]
        items[index] = change(old)
    return old
