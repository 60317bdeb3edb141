"""The bond heat bath's randomness, which both of its kernels draw alike.

A visit's uniform makes it one of three kinds: the bond *surely* opens; it stays closed; or it
*possibly* opens, depending on whether its ends are joined without it. A random word holds one
binary digit of the uniforms of a *group*: 32 consecutive bonds, in one sweep of one sample. So any
samples can share a word of the sliced kernel, once its bits are transposed.
"""

from typing import NamedTuple

from gpusw.kernels.primitives import (
    LANES,
    Integers,
    Word,
    any_bit,
    lane_of,
    load_word,
    shifted,
    spread,
    store_word,
    three_way,
    with_lane,
)
from gpusw.kernels.randomness import BOND_SWEEPS, COLOURS, Source, random_words

GROUP = 32
#: The binary digits of a threshold.
DIGITS = 64
#: Whether the lanes of a word may belong to different members of a family.
MIXED_MEMBERS = False


class Openings(NamedTuple):
    """The chances of opening, a digit at a time from the highest."""

    digits: Integers  # for the sure chance and then the possible; bit i is the group's bond i
    group_stride: int  # 0 where all groups share their chances, else 2 `DIGITS`
    member_stride: int


def draw_kinds(
    source: Source, age: Word, group: int, openings: Openings, offsets: Word
) -> tuple[Word, Word]:
    """The group's sure and possible openings. ``offsets`` lead to each lane's member's digits.

    Digits are drawn only while some uniform still agrees with a threshold.
    """
    digits = shifted(openings.digits, group * openings.group_stride)
    sure, possible, tied_sure, tied_possible = spread(0), spread(0), spread(-1), spread(-1)
    for block in range(DIGITS // 4):
        # The age and the group exchange their usual places, so that lanes may differ in age.
        drawn = random_words(source, BOND_SWEEPS, age, group, block)
        for k in range(4):
            of_sure = _digit(digits, 2 * (4 * block + k), offsets)
            of_possible = _digit(digits, 2 * (4 * block + k) + 1, offsets)
            sure |= tied_sure & of_sure & ~drawn[k]
            possible |= tied_possible & of_possible & ~drawn[k]
            tied_sure &= ~(of_sure ^ drawn[k])
            tied_possible &= ~(of_possible ^ drawn[k])
        if (LANES == 1 or block > 1) and not any_bit(tied_sure | tied_possible):
            break
    return sure, possible


def _digit(digits: Integers, index: int, offsets: Word) -> Word:
    word = spread(digits[lane_of(offsets, 0) + index])
    for lane in range(1, LANES if MIXED_MEMBERS else 1):
        word = with_lane(word, lane, digits[lane_of(offsets, lane) + index])
    return word


def colour_digits(q: int) -> int:
    """How many binary digits a colour has."""
    count = 1
    while (1 << count) < q:
        count += 1
    return count


def draw_colour_digits(source: Source, group: Word, q: int, out: Integers, stride: int) -> None:
    """A uniform colour for each of the group's 32 nodes, drawn again until it is below q.

    The word at ``out[d stride]`` gets digit d of them all.
    """
    waiting, turn, n_digits = spread(-1), 0, colour_digits(q)
    while any_bit(waiting):
        fits = spread(-1)  # whether the digits so far are at most those of q - 1
        for block in range((n_digits + 3) >> 2):
            drawn = random_words(source, COLOURS, group, turn, block)
            for k in range(4):
                place = 4 * block + k
                if place < n_digits:
                    old = load_word(out, place * stride)
                    store_word(out, place * stride, pick(waiting, drawn[k], old))
                    fits = (fits | ~drawn[k]) if ((q - 1) >> place) & 1 else (fits & ~drawn[k])
        waiting, turn = waiting & ~fits, turn + 1


@three_way
def pick(where: Word, if_set: Word, if_clear: Word) -> Word:
    """Bit by bit."""
    return if_clear ^ (where & (if_clear ^ if_set))
