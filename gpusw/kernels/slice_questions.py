"""A team answers all the questions in a slice of the bond sweep at once, with a thread to a bond.

The links that outlast the slice make clusters, and the slice's own bonds are *bridges* between
them. A question sees the later bridges as they were, and the earlier ones as their visits leave
them. Each question floods outwards from one of its clusters, in a bit of its own.

The floods start from a guess at the answers, and repeat until no answer changes. An answer rests
only on earlier ones, so each repeat makes at least one more final, and they end as those of a
sweep by one thread.
"""

from typing import NamedTuple

from gpusw.kernels.primitives import (
    LOW_32,
    WIDTH,
    Integers,
    barrier,
    count_bits,
    team_any,
    team_max,
    team_or,
)
from gpusw.kernels.team import Team, fill

#: A thread enters at most four clusters, so a table with this many places for each is half empty.
PLACES = 8
_QUESTIONS_AT_ONCE = 32


class Floods(NamedTuple):
    """A team's memory."""

    asking: Integers  # a bit for each thread whose question needs a flood
    clusters: Integers  # a hash table of the bridges' ends; 0 is an empty place
    reached: Integers  # for each place and a spare one, the floods that have reached it


class Bridge(NamedTuple):
    """A bond in one bound. If its ends are equal, it is no bridge."""

    one_end: int  # a positive name of a cluster, which no cluster of the other bound has
    other_end: int
    was_open: bool


def answer(crossed: int, in_lower: bool, in_upper: bool) -> tuple[bool, bool]:
    """Whether a question opens its bond in each bound, given where its ends are joined."""
    return (not in_upper, not in_lower) if crossed else (in_lower, in_upper)


def answer_slice(
    team: Team, floods: Floods, crossed: int, lower: Bridge, upper: Bridge, is_sure: bool,
    is_question: bool,
) -> tuple[bool, bool]:  # fmt: skip
    """Whether this thread's visit opens its bond in each bound. The whole team meets here."""
    in_lower, in_upper = lower.one_end == lower.other_end, upper.one_end == upper.other_end
    opens = answer(crossed, in_lower, in_upper) if is_question else (is_sure, is_sure)
    asks = is_question and not (in_lower and in_upper)
    if not team_any(asks):
        return opens

    fill(team, floods.asking, (WIDTH + 31) >> 5, 0)
    for place in range(PLACES):
        floods.clusters[place * WIDTH + team.thread] = 0
    barrier()
    if asks:
        team_or(floods.asking, team.thread >> 5, 1 << (team.thread & 31))
    _enter(floods.clusters, lower)
    _enter(floods.clusters, upper)
    barrier()
    lower, upper = _placed(floods.clusters, lower), _placed(floods.clusters, upper)
    n_earlier, n_waiting = _count_questions(floods.asking, team.thread)

    while n_waiting > 0:
        # The floods that come before this thread's visit, its own, and those after it.
        earlier = (1 << min(max(n_earlier, 0), _QUESTIONS_AT_ONCE)) - 1
        own = (earlier + 1) & LOW_32 if asks and n_earlier >= 0 else 0
        later, is_fresh = ~(earlier | own), True
        while True:
            if is_fresh:
                _start_floods(floods.reached, lower, upper, own)
            over_lower = (earlier if lower.was_open else 0) | (later if opens[0] else 0)
            over_upper = (earlier if upper.was_open else 0) | (later if opens[1] else 0)
            is_spreading = True
            while is_spreading:
                spreads_below = _cross(floods.reached, lower, over_lower)
                spreads_above = _cross(floods.reached, upper, over_upper)
                is_spreading = team_any(spreads_below or spreads_above)
            guess = opens
            if own:
                by_lower = in_lower or (floods.reached[lower.other_end] & own) != 0
                by_upper = in_upper or (floods.reached[upper.other_end] & own) != 0
                opens = answer(crossed, by_lower, by_upper)
            if not team_any(opens[0] != guess[0] or opens[1] != guess[1]):
                break
            # Unless the bounds are crossed, bridges only open, and the floods need only go on.
            is_fresh = crossed != 0
        n_earlier, n_waiting = n_earlier - _QUESTIONS_AT_ONCE, n_waiting - _QUESTIONS_AT_ONCE
    return opens


def _count_questions(asking: Integers, thread: int) -> tuple[int, int]:
    """Those of lower threads, and all."""
    earlier = count_bits(asking[thread >> 5] & ((1 << (thread & 31)) - 1))
    total = 0
    for word in range((WIDTH + 31) >> 5):
        count = count_bits(asking[word] & LOW_32)
        earlier, total = earlier + (count if word < thread >> 5 else 0), total + count
    return earlier, total


def _home(cluster: int) -> int:
    return (((cluster * 0x9E3779B1) & LOW_32) * (PLACES * WIDTH)) >> 32


def _next_place(place: int) -> int:
    return place + 1 if place + 1 < PLACES * WIDTH else 0


def _enter(clusters: Integers, bridge: Bridge) -> None:
    """A place keeps the greater of two names and the lesser moves on, whichever comes first."""
    if bridge.one_end == bridge.other_end:
        return
    for end in range(2):
        cluster = bridge.other_end if end else bridge.one_end
        place = _home(cluster)
        while cluster:
            there = team_max(clusters, place, cluster)
            cluster, place = 0 if there == cluster else min(there, cluster), _next_place(place)


def _placed(clusters: Integers, bridge: Bridge) -> Bridge:
    """With places in the table for its ends; for no bridge, a spare place past its end."""
    if bridge.one_end == bridge.other_end:
        return Bridge(PLACES * WIDTH, PLACES * WIDTH, False)
    one, other = _home(bridge.one_end), _home(bridge.other_end)
    while clusters[one] != bridge.one_end:
        one = _next_place(one)
    while clusters[other] != bridge.other_end:
        other = _next_place(other)
    return Bridge(one, other, bridge.was_open)


def _start_floods(reached: Integers, lower: Bridge, upper: Bridge, own: int) -> None:
    reached[lower.one_end] = reached[lower.other_end] = 0
    reached[upper.one_end] = reached[upper.other_end] = 0
    barrier()
    if own:
        team_or(reached, lower.one_end, own)
        team_or(reached, upper.one_end, own)
    barrier()


def _cross(reached: Integers, bridge: Bridge, floods: int) -> bool:
    """Let these floods over the bridge, either way. True if any is new on one side."""
    if bridge.one_end == bridge.other_end:
        return False
    crossing = (reached[bridge.one_end] ^ reached[bridge.other_end]) & floods & LOW_32
    if crossing:
        team_or(reached, bridge.one_end, crossing)
        team_or(reached, bridge.other_end, crossing)
    return crossing != 0
