"""The single-bond heat bath on a lower and an upper bound, from the past.

This kernel runs one sample on a `forest`. A visit that possibly, but not surely, opens its bond is
a *question*. The kinds of visit (see `bond_randomness`) are drawn an epoch of 32 sweeps at a time,
so a bond that opens knows its expiry: its next visit that is not a sure opening.
"""

from typing import NamedTuple

from gpusw.kernels.bond_randomness import (
    GROUP,
    Openings,
    colour_digits,
    draw_colour_digits,
    draw_kinds,
)
from gpusw.kernels.forest import NODE_BITS, insert, insert_in_both, moment, top, tops
from gpusw.kernels.primitives import (
    LANES,
    LOW_32,
    WIDTH,
    Integers,
    Word,
    barrier,
    count_bits,
    lane_numbers,
    load_word,
    prefetch,
    shifted,
    sign_bits,
    spread,
    team_any,
    trailing_zeros,
)
from gpusw.kernels.randomness import EPOCH, Source, padded, span
from gpusw.kernels.run import (
    Rows,
    Run,
    ages,
    epoch_and_bit,
    member_of,
    note_sweep,
    row_of,
    source_of_job,
)
from gpusw.kernels.slice_questions import Bridge, Floods, answer, answer_slice
from gpusw.kernels.team import Team, fill, told_to_stop

_NODES_IN_CACHE = 1 << 17


class Bonds(NamedTuple):
    n_nodes: int
    n_bonds: int
    crossed: int  # q < 1: a joined pair closes its bond, so each bound asks the other
    q: int  # 0 to write bonds, or else the number of colours
    ghost_colour: int  # of the node of highest rank, or -1 where there is no ghost
    ends: Integers  # two ranks for each bond, in the order of a sweep
    sources: Integers  # for each item of a sample, its bond's position or its node's rank


class Later(NamedTuple):
    """The jobs from ``first`` on sweep in another order, with these tables."""

    first: int
    ends: Integers
    sources: Integers
    digits: Integers


class Work(NamedTuple):
    """A team's memory."""

    lower: Integers  # the two bounds' forests
    upper: Integers
    kinds: Integers  # for each bond, a bit for each sweep: a row of sure openings, then of possible
    colours: Integers  # a row for each binary digit, with a bit for each node


class Sweep(NamedTuple):
    bit: int  # its place in the epoch
    #: No bond needs to last past time 0, and ties in expiry make the forests shallower.
    latest_expiry: int


def bond_sandwich(
    team: Team, job: int, run: Run, rows: Rows, bonds: Bonds, openings: Openings, later: Later,
    floods: Floods, work: Work,
) -> None:  # fmt: skip
    is_later = job >= later.first
    bonds = Bonds(
        bonds.n_nodes, bonds.n_bonds, bonds.crossed, bonds.q, bonds.ghost_colour,
        later.ends if is_later else bonds.ends, bonds.sources,
    )  # fmt: skip
    met, bit = 0, 0
    for age in ages(run):
        epoch, bit = epoch_and_bit(age)
        sweep = Sweep(bit, EPOCH * bonds.n_bonds + 1 + min(epoch, 1) * bonds.n_bonds)
        if age == run.sweeps or bit == 0:
            offset = member_of(run.units[job]) * openings.member_stride
            digits = shifted(later.digits if is_later else openings.digits, offset)
            own = Openings(digits, openings.group_stride, 0)
            _draw_epoch(team, source_of_job(run, job), epoch, bit, own, bonds.n_bonds, work.kinds)
        if age == run.sweeps:
            differ = _first_sweep(team, bonds, work, sweep)
        else:
            if bit == 0:
                _turn_back_clock(team, bonds, work)
            if WIDTH > 1:
                differ = _sweep_together(team, bonds, floods, work, sweep, met == 0)
            elif met == 0:
                differ = _sweep_alone(bonds, work, sweep, True)
            else:
                differ = _sweep_alone(bonds, work, sweep, False)
        note_sweep(team, job, run, age, differ)
        if not team_any(differ != 0) and met == 0:
            met = run.sweeps - age + 1
            if run.forward_limit:
                break
        if told_to_stop(team):
            return
    if met == 0:
        return
    run.met[job] = met
    row, sources = row_of(rows, run.units[job]), later.sources if is_later else bonds.sources
    if bonds.q == 0:
        for item in range(team.thread, rows.length, WIDTH):
            row[item] = (work.kinds[sources[item]] >> bit) & 1
    else:
        now = moment((bit + 1) * bonds.n_bonds)
        _paint(team, source_of_job(run, job), rows, row, sources, bonds, work, now)


def _draw_epoch(
    team: Team, source: Source, epoch: int, first_bit: int, openings: Openings, n_bonds: int,
    kinds: Integers,
) -> None:  # fmt: skip
    """Each lane draws one sweep of a group. The bits before ``first_bit`` are left 0."""
    for group in range(team.thread, (n_bonds + GROUP - 1) >> 5, WIDTH):
        sure_row = shifted(kinds, GROUP * group)
        possible_row = shifted(sure_row, padded(n_bonds))
        for bit in range(first_bit & -LANES, EPOCH, LANES):
            age = spread(EPOCH * (epoch + 1) - bit) - lane_numbers()
            sure, possible = draw_kinds(source, age, group, openings, spread(0))
            wanted = -1 << first_bit
            for bond in range(GROUP):
                had_sure = sure_row[bond] if bit > first_bit else 0
                had_possible = possible_row[bond] if bit > first_bit else 0
                sure_row[bond] = had_sure | ((sign_bits(sure << (31 - bond)) << bit) & wanted)
                possible_row[bond] = had_possible | (
                    (sign_bits(possible << (31 - bond)) << bit) & wanted
                )
    barrier()


def _paint(
    team: Team, source: Source, rows: Rows, row: Integers, ranks: Integers, bonds: Bonds,
    work: Work, now: int,
) -> None:  # fmt: skip
    """Every node draws a colour, and a cluster takes that of its top."""
    n_groups = (bonds.n_nodes + GROUP - 1) >> 5
    for first in range(team.thread * LANES, n_groups, WIDTH * LANES):
        out, group = shifted(work.colours, first), spread(first) + lane_numbers()
        draw_colour_digits(source, group, bonds.q, out, padded(n_groups))
    barrier()
    for site in range(team.thread, rows.length, WIDTH):
        node, colour = top(work.lower, ranks[site], now), 0
        for digit in range(colour_digits(bonds.q)):
            word = work.colours[digit * padded(n_groups) + (node >> 5)]
            colour |= ((word >> (node & 31)) & 1) << digit
        if bonds.ghost_colour >= 0 and node == bonds.n_nodes - 1:
            colour = bonds.ghost_colour
        row[site] = rows.base + rows.step * colour


def _now(bonds: Bonds, position: int, sweep: Sweep) -> int:
    return moment(sweep.bit * bonds.n_bonds + position + 1)


def _expiry(bonds: Bonds, work: Work, position: int, sweep: Sweep) -> int:
    """Of a bond that opens now: its next visit that is not a sure opening."""
    sure_openings = trailing_zeros(~((work.kinds[position] & LOW_32) >> (sweep.bit + 1)))
    return min((sweep.bit + 1 + sure_openings) * bonds.n_bonds + position + 1, sweep.latest_expiry)


def _ends(bonds: Bonds, position: int) -> tuple[int, int]:
    return bonds.ends[2 * position], bonds.ends[2 * position + 1]


def _first_sweep(team: Team, bonds: Bonds, work: Work, sweep: Sweep) -> int:
    """With nothing known, every question closes in the lower bound and opens in the upper."""
    now = moment((sweep.bit + 1) * bonds.n_bonds)
    fill(team, work.lower, bonds.n_nodes, 0)
    differ = 0
    for upper in range(2):
        barrier()
        links = work.upper if upper else work.lower
        for first in range(team.thread * span(), bonds.n_bonds, WIDTH * span()):
            events, sure = _events(bonds, work, first, sweep)
            _look_ahead(bonds, work, first, upper == 1)
            events &= ~sure if upper else sure
            differ += upper * count_bits(events)
            while events:
                position = first + trailing_zeros(events)
                u, v = _ends(bonds, position)
                insert(links, u, v, _expiry(bonds, work, position, sweep), now, WIDTH == 1)
                events &= events - 1
        barrier()
        if not upper:
            for node in range(team.thread, bonds.n_nodes, WIDTH):
                work.upper[node] = work.lower[node]
    return differ


def _turn_back_clock(team: Team, bonds: Bonds, work: Work) -> None:
    elapsed = (EPOCH * bonds.n_bonds) << NODE_BITS
    for node in range(team.thread, bonds.n_nodes, WIDTH):
        work.lower[node] = max(work.lower[node] - elapsed, 0)
        work.upper[node] = max(work.upper[node] - elapsed, 0)
    barrier()


def _events(bonds: Bonds, work: Work, first: int, sweep: Sweep) -> tuple[int, int]:
    """Over one `span`, the visits that need work, and the sure openings."""
    events, sure = 0, 0
    for offset in range(0, span(), LANES):
        surely = load_word(work.kinds, first + offset)
        possibly = load_word(work.kinds, padded(bonds.n_bonds) + first + offset)
        events |= sign_bits(_need_work(surely, possibly) << (31 - sweep.bit)) << offset
        sure |= sign_bits(surely << (31 - sweep.bit)) << offset
    count = min(span(), bonds.n_bonds - first)
    return events & ((1 << count) - 1), sure


def _need_work(surely: Word, possibly: Word) -> Word:
    """A sure opening needs none if the bond's last opening already looked ahead to it."""
    return possibly & ~(surely & (surely << 1))


def _has_bit(value: int, place: int) -> bool:
    return ((value >> place) & 1) != 0


def _look_ahead(bonds: Bonds, work: Work, first: int, both: bool) -> None:
    """Fetch the next span's links, whose shuffled order the processor cannot foresee."""
    if LANES > 1 and bonds.n_nodes > _NODES_IN_CACHE:
        for position in range(first + span(), min(first + 2 * span(), bonds.n_bonds)):
            prefetch(work.lower, bonds.ends[2 * position])
            prefetch(work.lower, bonds.ends[2 * position + 1])
            if both:
                prefetch(work.upper, bonds.ends[2 * position])
                prefetch(work.upper, bonds.ends[2 * position + 1])


def _settle(
    bonds: Bonds, work: Work, position: int, sweep: Sweep, now: int, opens: tuple[bool, bool]
) -> None:
    """Open the bond in the lower bound, the upper, or both."""
    u, v = _ends(bonds, position)
    expiry, (lower, upper) = _expiry(bonds, work, position, sweep), opens
    if lower:
        # The visit now counts as a sure opening, which also records the bond's state.
        work.kinds[position] |= 1 << sweep.bit
    if WIDTH > 1 or (lower and upper):
        expiries = expiry if lower else 0, expiry if upper else 0
        insert_in_both(work.lower, work.upper, u, v, expiries, now, WIDTH == 1)
    elif lower or upper:
        insert(work.lower if lower else work.upper, u, v, expiry, now, True)


def _visit(bonds: Bonds, work: Work, position: int, sweep: Sweep, sure: bool, both: bool) -> bool:
    """One step of the chain, by one thread. True if it leaves the bounds apart on this bond."""
    now, lower, upper = _now(bonds, position, sweep), True, True
    if not sure:
        u, v = _ends(bonds, position)
        a, b, c, d = tops(work.lower, work.upper, (u, v, u, v), now, both)
        lower, upper = answer(bonds.crossed, a == b, c == d)
    _settle(bonds, work, position, sweep, now, (lower, upper and both))
    return lower != upper


def _sweep_alone(bonds: Bonds, work: Work, sweep: Sweep, both: bool) -> int:
    differ = 0
    for first in range(0, bonds.n_bonds, span()):
        events, sure = _events(bonds, work, first, sweep)
        _look_ahead(bonds, work, first, both)
        while events:
            offset = trailing_zeros(events)
            differ += _visit(bonds, work, first + offset, sweep, _has_bit(sure, offset), both)
            events &= events - 1
    return differ


def _sweep_together(
    team: Team, bonds: Bonds, floods: Floods, work: Work, sweep: Sweep, both: bool
) -> int:
    """The same sweep, a slice of `WIDTH` bonds at a time. See `slice_questions`."""
    differ = 0
    for first in range(0, bonds.n_bonds, WIDTH):
        position = min(first + team.thread, bonds.n_bonds - 1)
        now = _now(bonds, min(first + WIDTH, bonds.n_bonds) - 1, sweep)
        surely, possibly = work.kinds[position], work.kinds[padded(bonds.n_bonds) + position]
        is_mine = position == first + team.thread
        is_event = is_mine and _has_bit(_need_work(surely, possibly), sweep.bit)
        may_close = is_mine and _has_bit(~possibly & ((possibly << 1) | 1), sweep.bit)
        lower = upper = Bridge(0, 0, False)
        if is_event or may_close:
            lower, upper = _bridges(bonds, work, position, sweep, now, both)
        is_sure = is_event and _has_bit(surely, sweep.bit)
        opens_lower, opens_upper = answer_slice(
            team, floods, bonds.crossed, lower, upper, is_sure, is_event and not is_sure
        )
        if opens_lower or opens_upper:
            _settle(bonds, work, position, sweep, now, (opens_lower, opens_upper and both))
        differ += opens_lower != opens_upper
        barrier()
    return differ


def _bridges(
    bonds: Bonds, work: Work, position: int, sweep: Sweep, slice_end: int, both: bool
) -> tuple[Bridge, Bridge]:
    """A bond counts as having been open if old links join its ends until its visit."""
    u, v = _ends(bonds, position)
    a, b, c, d = tops(work.lower, work.upper, (u, v, u, v), slice_end, both)
    until = tops(work.lower, work.upper, (a, b, c, d), _now(bonds, position - 1, sweep), both)
    lower = Bridge(2 * a + 1, 2 * b + 1, until[0] == until[1])
    upper = Bridge(2 * c + 2, 2 * d + 2, until[2] == until[3])
    return lower, upper if both else lower
