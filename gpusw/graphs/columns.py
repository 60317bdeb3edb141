"""Which column or attribute holds an edge's ends, and which its weight."""

import re
from collections.abc import Hashable, Sequence

from gpusw.errors import ArgumentError

#: A name, a column number from 1, False for no weights, or None to go by the usual names.
Weight = str | int | None

_WEIGHT_NAMES = ("weight", "weights", "edgeweight", "coupling", "strength", "w", "j", "value")
_SOURCE = re.compile(r"(source|src|from)(node|vertex|n)?(id|name|label)?")
_TARGET = re.compile(r"(target|tgt|trg|dst|dest|destination|to)(node|vertex|n)?(id|name|label)?")
_SYMBOL_PAIRS = (("u", "v"), ("i", "j"), ("head", "tail"))


def plain_name(name: Hashable) -> str:
    """A name without its letter case, spaces, punctuation or a unit in brackets."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", str(name)).casefold()


def named_ends(names: Sequence[Hashable]) -> tuple[int, int] | None:
    """The columns called ``source`` and ``target``, or the like."""
    plain = [plain_name(name) for name in names]
    sources = [column for column, name in enumerate(plain) if _SOURCE.fullmatch(name)]
    targets = [column for column, name in enumerate(plain) if _TARGET.fullmatch(name)]
    return (sources[0], targets[0]) if sources and targets else None


def paired_ends(names: Sequence[Hashable]) -> tuple[int, int] | None:
    """The columns with names such as ``node1`` and ``node2``, which could also be labels."""
    plain = [plain_name(name) for name in names]
    pairs = list(_SYMBOL_PAIRS)
    for name in plain:
        if (partner := {"1": "2", "a": "b"}.get(name[-1:])) and name[:-1].isalpha():
            pairs.append((name, name[:-1] + partner))
    for one, other in pairs:
        if one in plain and other in plain:
            return plain.index(one), plain.index(other)
    return None


def is_weight_name(name: Hashable) -> bool:
    return plain_name(name) in _WEIGHT_NAMES


def choose_weight(
    names: Sequence[Hashable], weight: Weight, doubtful: Sequence[Hashable] = ()
) -> Hashable | None:
    """The one of ``names`` that holds the weights, if any.

    ``doubtful`` names hold numbers that may or may not be weights, so they cannot be passed over
    in silence.
    """
    if weight is not None and weight in names:
        return weight
    if wants_no_weights(weight):
        return None
    for wanted in _WEIGHT_NAMES if weight is None else [plain_name(weight)]:
        matches = [name for name in names if plain_name(name) == wanted]
        if len(matches) > 1:
            raise ArgumentError(f"{matches[0]!r} and {matches[1]!r} could both be the weights")
        if matches:
            return matches[0]
    if weight is not None:
        choices = f"choose from {', '.join(map(repr, names))}" if names else "the edges have none"
        raise ArgumentError(f"no column or attribute is called {weight!r}; {choices}")
    if doubtful:
        raise ArgumentError(
            f"nothing is called 'weight', but there are numbers in {', '.join(map(repr, doubtful))}"
            f'; say weight="{doubtful[0]}" to use them as weights, or weight="none"'
        )
    return None


def wants_no_weights(weight: Weight) -> bool:
    return weight is False or weight == "none"
