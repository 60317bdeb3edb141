"""Partitions of a rim, with one sample in each bit.

A label is `NAME_BITS` words, the binary digits of a name. Label number n of the lower bound starts
at word 2 n `NAME_BITS`, and that of the upper bound follows it. See `sweep_program`.

A column's helpers split into the *peers* of each bound. For the GPU's sake, loads come before the
logic that needs any of them, and loops use ``while`` where a ``range`` would first divide.
"""

from gpusw.kernels.bond_randomness import pick
from gpusw.kernels.circuits import triangle
from gpusw.kernels.columns import (
    COLUMNS,
    bit_everywhere,
    helpers,
    meet_helpers,
    set_word,
    word_at,
    words_from,
)
from gpusw.kernels.primitives import (
    LANES,
    Integers,
    Word,
    local_words,
    prefetch,
    shifted,
    spread,
    three_way,
)

NAME_BITS = 1
#: How many renamings one pass applies. They stay in the first-level cache, or in shared memory.
CHUNK = 16
#: How many labels are renamed together, in registers; and all their words.
TOGETHER, HELD_WORDS = 1, 1
_ITEMS_PER_CACHE_LINE = 16


def _label(labels: Integers, number: int, bound: int) -> Integers:
    return words_from(labels, (2 * number + bound) * NAME_BITS)


def _peers() -> int:
    """How many helpers share a bound. A lone helper takes one bound after the other."""
    return (helpers() + 1) // 2


def join(
    helper: int, labels: Integers, renamings: Integers, items: Integers, n_shared: int,
    n_items: int,
) -> None:  # fmt: skip
    """Merge two partitions. Each node that is in both renames the greater of its two labels to the
    lesser, in all the later pairs and in the result.

    ``items`` lists the labels of the pairs and then of the result, and after them the place where
    each is put once it has been renamed. A pass makes a chunk of ``renamings``, and applies it.
    """
    held, peer, bound = local_words(HELD_WORDS), helper % _peers(), helper // _peers()
    homes = shifted(items, n_items + (n_items & 1))
    while bound < 2:
        own_labels, own_renamings = _label(labels, 0, bound), _label(renamings, 0, bound)
        sources, done = items, 0
        while done < max(n_shared, 1):
            count = min(CHUNK, n_shared - done)
            _make_renamings(peer, own_labels, shifted(sources, 2 * done), count, own_renamings)
            item = 2 * (done + count) + TOGETHER * peer
            while item < n_items:
                _hold_together(held, own_labels, shifted(sources, item))
                _rename(held, own_renamings, count)
                for k in range(TOGETHER):
                    _put(held, k, _label(own_labels, homes[item + k], 0))
                item += TOGETHER * _peers()
            meet_helpers()
            sources, done = homes, done + CHUNK
        bound += min(helpers(), 2)


def _make_renamings(
    peer: int, labels: Integers, pairs: Integers, count: int, renamings: Integers
) -> None:
    """A renaming is two labels: the old name, and the bits that change.

    The peers take a pair each, and take turns to make a renaming, which the later ones apply.
    """
    held, wave = local_words(HELD_WORDS), 0  # the first of the labels that the peers now hold
    while wave < 2 * count:
        first = min(wave + TOGETHER * peer, 2 * count - TOGETHER)
        _hold_together(held, labels, shifted(pairs, first))
        _rename(held, renamings, wave >> 1)
        for turn in range(min(_peers(), count - (wave >> 1)) if _peers() > 1 else 1):
            renaming = _label(renamings, 2 * ((wave >> 1) + turn), 0)
            if turn == peer:
                _make_renaming(held, renaming, wave & 1)
            meet_helpers()
            if turn < peer:
                _rename(held, renaming, 1)
        wave += TOGETHER * _peers()


def _hold_together(held: Integers, labels: Integers, numbers: Integers) -> None:
    for k in range(TOGETHER):
        _hold(held, k, _label(labels, numbers[k], 0))
        if LANES > 1:
            _fetch(_label(labels, numbers[TOGETHER + k], 0))


def _fetch(label: Integers) -> None:
    """Start on the next label, which on a large graph has left the cache."""
    for item in range(0, NAME_BITS * COLUMNS, _ITEMS_PER_CACHE_LINE):
        prefetch(label, item)


def _hold(held: Integers, k: int, label: Integers) -> None:
    for bit in range(NAME_BITS):
        held[k * NAME_BITS + bit] = word_at(label, bit)


def _put(held: Integers, k: int, label: Integers) -> None:
    for bit in range(NAME_BITS):
        set_word(label, bit, held[k * NAME_BITS + bit])


def _differ(one: Integers, other: Integers) -> Word:
    """The samples in which two held labels differ."""
    differs = one[0] ^ other[0]
    for bit in range(1, NAME_BITS):
        differs = _or_differ(differs, one[bit], other[bit])
    return differs


@three_way
def _or_differ(differs: Word, one: Word, other: Word) -> Word:
    return differs | (one ^ other)


@three_way
def _flip_unless(word: Word, change: Word, stays: Word) -> Word:
    return word ^ (change & ~stays)


def _rename(held: Integers, renaming: Integers, count: int) -> None:
    """Apply ``count`` renamings, in turn, to `TOGETHER` labels."""
    old, change, stays = local_words(NAME_BITS), local_words(NAME_BITS), local_words(TOGETHER)
    while count > 0:
        _hold(old, 0, renaming)
        for k in range(TOGETHER):
            stays[k] = _differ(shifted(held, k * NAME_BITS), old)
        _hold(change, 0, _label(renaming, 1, 0))
        for bit in range(NAME_BITS):
            for k in range(TOGETHER):
                word = k * NAME_BITS + bit
                held[word] = _flip_unless(held[word], change[bit], stays[k])
        renaming, count = _label(renaming, 2, 0), count - 1


def _make_renaming(held: Integers, renaming: Integers, is_second: int) -> None:
    """If labels are held one at a time, the first of the pair waits in ``renaming``."""
    if TOGETHER == 1 and not is_second:
        _put(held, 0, renaming)
        return
    second, second_is_greater = shifted(held, HELD_WORDS - NAME_BITS), spread(0)
    for bit in range(NAME_BITS):
        change = second[bit] ^ (word_at(renaming, bit) if TOGETHER == 1 else held[bit])
        second_is_greater = pick(change, second[bit], second_is_greater)
        set_word(_label(renaming, 1, 0), bit, change)
    for bit in range(NAME_BITS):
        first = word_at(renaming, bit) if TOGETHER == 1 else held[bit]
        set_word(renaming, bit, pick(second_is_greater, second[bit], first))


def compare(helper: int, labels: Integers, first: int, count: int, slots: Integers) -> None:
    """For each pair of these labels, and each bound, the samples in which they are equal."""
    one, other = local_words(NAME_BITS), local_words(NAME_BITS)
    for task in range(2 + helper, 2 * count, helpers()):
        i, bound = task >> 1, task & 1
        _hold(one, 0, _label(labels, first + i, bound))
        for j in range(i):
            _hold(other, 0, _label(labels, first + j, bound))
            set_word(slots, 2 * (triangle(i) + j) + bound, ~_differ(one, other))


def label_rim(
    helper: int, labels: Integers, to: int, names: Integers, count: int, slots: Integers
) -> None:
    """From the highest node down, each takes the label of any higher one that it is joined to.

    After ``names`` comes a matrix, in that order, of the slots that say in which samples they are.
    """
    held, higher, bound = local_words(NAME_BITS), local_words(NAME_BITS), helper // _peers()
    while bound < 2:
        wave = 0
        while wave < count:
            own_turn = min(wave + helper % _peers(), count - 1)
            links = shifted(names, count + triangle(own_turn))
            for bit in range(NAME_BITS):
                held[bit] = bit_everywhere(names[count - 1 - own_turn], bit)
            for turn in range(min(wave + _peers(), count)):
                label = _label(labels, to + count - 1 - turn, bound)
                if turn == wave + helper % _peers():
                    _put(held, 0, label)
                if turn >= wave:
                    meet_helpers()
                if turn < own_turn:
                    is_joined = word_at(slots, 2 * links[turn] + bound)
                    _hold(higher, 0, label)
                    for bit in range(NAME_BITS):
                        held[bit] = pick(is_joined, higher[bit], held[bit])
            wave += _peers()
        bound += min(helpers(), 2)


def has_name(labels: Integers, number: int, name: int) -> Word:
    """The samples in whose lower bound this label is ``name``."""
    label, differs = _label(labels, number, 0), spread(0)
    for bit in range(NAME_BITS):
        differs |= word_at(label, bit) ^ bit_everywhere(name, bit)
    return ~differs
