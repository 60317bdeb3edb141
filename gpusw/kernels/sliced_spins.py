"""The single-site heat bath for two colours and couplings of one size, with a replica in each bit.

A neighbour *favours* colour 1 if it has colour 1 across a positive coupling, or colour 0 across a
negative one. The chance of colour 1 rises with their number, which the two bounds bracket.
"""

from typing import NamedTuple

from gpusw.kernels.primitives import (
    LANES,
    LOW_32,
    WIDTH,
    Integers,
    Word,
    barrier,
    lane_of,
    load_word,
    local_words,
    spread,
    store_word,
    team_any,
    with_lane,
)
from gpusw.kernels.randomness import SPIN_DIGITS, THRESHOLDS, Source, compare_uniforms
from gpusw.kernels.run import Rows, Run, lane_job, row_of, source_by_lane
from gpusw.kernels.team import Team, fill, told_to_stop

GROUP = 32

#: Twice `THRESHOLDS`, which is one more than the largest degree.
HALVES = 2
SIGNED = False


class Sites(NamedTuple):
    """Arrays follow the order of a sweep."""

    n_classes: int
    class_starts: Integers  # sites of one class have no bond among them
    order: Integers
    neighbours: Integers  # 2 site + (1 if negative), padded with a site that stays 0
    kinds: Integers  # which row of thresholds
    halves: Integers  # a row has one threshold for each number of favouring neighbours


class Slices(NamedTuple):
    bounds: Integers  # each site's lower word, then its upper word
    column: Integers  # one lane of the lower words


def sliced_sandwich(team: Team, job: int, run: Run, rows: Rows, sites: Sites, work: Slices) -> None:
    source, wanted = source_by_lane(team, job, run), _wanted(team, job, run, rows)
    fill(team, work.bounds, 2 * (rows.length + 1) * LANES, 0)
    barrier()
    for site in range(team.thread, rows.length, WIDTH):
        store_word(work.bounds, (2 * site + 1) * LANES, wanted)
    met = spread(0)
    for age in range(run.sweeps, 0, -1):
        apart = _sweep(team, source, age, wanted, sites, work.bounds)
        for lane in range(LANES):
            if not team_any(lane_of(apart, lane) != 0) and lane_of(met, lane) == 0:
                met = with_lane(met, lane, run.sweeps - age + 1)
        if told_to_stop(team):
            return
    for lane in range(min(LANES, team.jobs - job)):
        if lane_of(met, lane):
            run.met[job + lane] = lane_of(met, lane)
            _unpack(team, run.units[job + lane], lane, rows, work)


def sliced_steps(team: Team, job: int, run: Run, rows: Rows, sites: Sites, work: Slices) -> None:
    """Advance the states in ``rows`` by the plain chain."""
    source, wanted = source_by_lane(team, job, run), _wanted(team, job, run, rows)
    fill(team, work.bounds, 2 * (rows.length + 1) * LANES, 0)
    barrier()
    for lane in range(min(LANES, team.jobs - job)):
        _pack(team, run.units[job + lane], lane, rows, work)
    for age in range(run.sweeps, 0, -1):
        _sweep(team, source, age, wanted, sites, work.bounds)
    barrier()
    for lane in range(min(LANES, team.jobs - job)):
        _unpack(team, run.units[job + lane], lane, rows, work)


def _samples(group: int, rows: Rows) -> tuple[int, int]:
    return max(group * GROUP, rows.first), min((group + 1) * GROUP, rows.first + rows.n_rows)


def _wanted(team: Team, job: int, run: Run, rows: Rows) -> Word:
    """The bits that were asked for. The others stay 0 in both bounds, and delay nothing."""
    wanted = spread(0)
    for lane in range(LANES):
        first, end = _samples(run.units[lane_job(team, job, lane)], rows)
        wanted = with_lane(wanted, lane, LOW_32 >> GROUP - (end - first) << (first & GROUP - 1))
    return wanted


def _sweep(
    team: Team, source: Source, age: int, wanted: Word, sites: Sites, bounds: Integers
) -> Word:
    """Return the bits in which the bounds still differ."""
    fewest, most = local_words(THRESHOLDS), local_words(THRESHOLDS)
    halves, tied, below = local_words(HALVES), local_words(THRESHOLDS), local_words(THRESHOLDS)
    apart = spread(0)
    for group in range(sites.n_classes):
        barrier()
        first, end = sites.class_starts[group], sites.class_starts[group + 1]
        for position in range(first + team.thread, end, WIDTH):
            _count(sites, bounds, position, 0, wanted, fewest)
            _count(sites, bounds, position, 1, wanted, most)
            for k in range(HALVES):
                halves[k] = spread(sites.halves[sites.kinds[position] * HALVES + k])
            for k in range(THRESHOLDS):
                tied[k] = fewest[k] | most[k]
            site = sites.order[position]
            compare_uniforms(source, SPIN_DIGITS, spread(site), age, halves, tied, below)
            lower, upper = spread(0), spread(0)
            for k in range(THRESHOLDS):
                lower |= fewest[k] & below[k]
                upper |= most[k] & below[k]
            store_word(bounds, 2 * site * LANES, lower)
            store_word(bounds, (2 * site + 1) * LANES, upper)
            apart |= lower ^ upper
    return apart


def _count(
    sites: Sites, bounds: Integers, position: int, bound: int, wanted: Word, exactly: Integers
) -> None:
    """Set ``exactly[k]`` in the bits where this bound has k favouring neighbours."""
    exactly[0] = wanted
    for k in range(1, THRESHOLDS):
        exactly[k] = spread(0)
    for slot in range(THRESHOLDS - 1):
        neighbour = sites.neighbours[position * (THRESHOLDS - 1) + slot]
        favours = load_word(bounds, (neighbour ^ bound) * LANES)
        if SIGNED:
            favours ^= spread(-(neighbour & 1))
        for k in range(THRESHOLDS - 1, 0, -1):
            exactly[k] ^= favours & (exactly[k] ^ exactly[k - 1])
        exactly[0] &= ~favours


def _unpack(team: Team, group: int, lane: int, rows: Rows, work: Slices) -> None:
    for site in range(team.thread, rows.length, WIDTH):
        work.column[site] = work.bounds[2 * site * LANES + lane]
    first, end = _samples(group, rows)
    for sample in range(first, end):
        row, bit = row_of(rows, sample), 1 << (sample & GROUP - 1)
        for site in range(team.thread, rows.length, WIDTH):
            row[site] = rows.base + rows.step * (work.column[site] & bit & LOW_32 != 0)


def _pack(team: Team, group: int, lane: int, rows: Rows, work: Slices) -> None:
    fill(team, work.column, rows.length, 0)
    first, end = _samples(group, rows)
    for sample in range(first, end):
        row, bit = row_of(rows, sample), 1 << (sample & GROUP - 1)
        for site in range(team.thread, rows.length, WIDTH):
            work.column[site] |= bit if row[site] != rows.base else 0
    for site in range(team.thread, rows.length, WIDTH):
        work.bounds[2 * site * LANES + lane] = work.column[site]
        work.bounds[(2 * site + 1) * LANES + lane] = work.column[site]
