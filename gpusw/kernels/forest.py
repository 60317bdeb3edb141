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


def joined(links: Integers, u: int, v: int, now: int) -> bool:
    while True:
        link_u, link_v = links[u], links[v]
        if max(link_u, link_v) <= now:
            return u == v
        u = choose(link_u > now, link_u & NODE, u)
        v = choose(link_v > now, link_v & NODE, v)


def insert(links: Integers, u: int, v: int, expiry: int, now: int) -> None:
    """Add a bond that lasts until ``expiry``. A whole team may insert at once.

    The end of lower rank keeps the longer lived of its link and the bond. The other is replaced by
    a bond between the two far ends, which joins the same nodes at every time. Each replacement
    rests only on links from nodes of higher rank, so by induction from the top none is lost, even
    if a link was read just before another thread displaced it.
    """
    lasts = expiry << NODE_BITS
    while True:
        lower, higher = choose(u < v, u, v), choose(u < v, v, u)
        onward = links[higher]
        v = choose(onward >= lasts, onward & NODE, higher)
        displaced = team_max(links, lower, lasts | v)
        u = displaced & NODE
        lasts = min(lasts, displaced & ~NODE)
        if choose(u == v, 0, lasts) <= now:
            return
