"""Connectivity among bonds whose lifetimes are known when they open.

Nodes are numbered by rank. Each has one link: an expiry time in the high bits, and a parent of
higher rank in the low bits. Two nodes are joined at a time exactly if the links that outlast it
lead to the same top, so nothing is ever deleted. Compare Ding, Gu and Sun, arXiv:2504.04619.
"""

from gpusw.kernels.primitives import Integers, choose, team_max

NODE_BITS = 27
NODE = (1 << NODE_BITS) - 1


def moment(time: int) -> int:
    """A link outlasts ``time`` if it is greater than this."""
    return time << NODE_BITS | NODE


def top(links: Integers, node: int, now: int) -> int:
    """The node of highest rank in the cluster, however the forest was built."""
    link = links[node]
    while link > now:
        node = link & NODE
        link = links[node]
    return node


def tops(
    lower: Integers, upper: Integers, nodes: tuple[int, int, int, int], now: int, both: bool
) -> tuple[int, int, int, int]:
    """Of two nodes in the lower forest and, if ``both``, two in the upper.

    One loop has one exit to mispredict.
    """
    a, b, c, d = nodes
    while True:
        link_a, link_b = lower[a], lower[b]
        link_c, link_d = (upper[c], upper[d]) if both else (0, 0)
        if max(max(link_a, link_b), max(link_c, link_d)) <= now:
            return (a, b, c, d) if both else (a, b, a, b)
        a, b = choose(link_a > now, link_a & NODE, a), choose(link_b > now, link_b & NODE, b)
        c, d = choose(link_c > now, link_c & NODE, c), choose(link_d > now, link_d & NODE, d)


def insert(links: Integers, u: int, v: int, expiry: int, now: int, alone: bool) -> None:
    """Add a bond that lasts until ``expiry``. Unless ``alone``, a whole team may insert at once."""
    lasts = expiry << NODE_BITS
    while lasts > now:
        u, v, lasts = _relink(links, u, v, lasts, alone)


def insert_in_both(
    lower: Integers, upper: Integers, u: int, v: int, expiries: tuple[int, int], now: int,
    alone: bool,
) -> None:  # fmt: skip
    """Where it finishes first, it goes on among links that have expired."""
    a, b, c, d = u, v, u, v
    in_lower, in_upper = expiries[0] << NODE_BITS, expiries[1] << NODE_BITS
    while max(in_lower, in_upper) > now:
        a, b, in_lower = _relink(lower, a, b, in_lower, alone)
        c, d, in_upper = _relink(upper, c, d, in_upper, alone)


def _relink(links: Integers, u: int, v: int, lasts: int, alone: bool) -> tuple[int, int, int]:
    """One step of an insertion, which gives the bond that is still to be inserted.

    The end of lower rank keeps the longer lived of its link and the bond. The other is replaced by
    a bond between the two far ends, which joins the same nodes at every time. Each replacement
    rests only on links from nodes of higher rank, so by induction from the top none is lost, even
    if a link was read just before another thread displaced it.
    """
    low, high = choose(u < v, u, v), choose(u < v, v, u)
    onward, displaced = links[high], links[low] if alone else 0
    v = choose(onward >= lasts, onward & NODE, high)
    if alone:
        links[low] = max(displaced, lasts | v)
    else:
        displaced = team_max(links, low, lasts | v)
    u = displaced & NODE
    return u, v, choose(u == v, 0, min(lasts, displaced & ~NODE))
