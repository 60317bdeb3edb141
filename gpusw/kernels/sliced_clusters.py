"""Cluster steps for two colours, with a replica in each bit.

A step draws Swendsen and Wang's bonds, and flips the clusters that hold any of a few uniform sites.
Given the bonds, that choice does not depend on the spins, so the law is kept. With one site it is
Wolff's step. A flood ends the same in whatever order it spreads, so a team's threads may race.
"""

from typing import NamedTuple

from gpusw.kernels.bit_groups import GROUP, pack, unpack, wanted_bits
from gpusw.kernels.primitives import (
    LANES,
    WIDTH,
    Integers,
    Word,
    any_bit,
    barrier,
    lane_of,
    load_word,
    local_words,
    shifted,
    spread,
    store_word,
    team_any,
    team_or,
    with_lane,
)
from gpusw.kernels.randomness import (
    KEPT_BONDS,
    WOLFF_STEPS,
    Chances,
    Source,
    Thresholds,
    compare_uniforms,
    random_words,
    uniform_colour,
)
from gpusw.kernels.run import Rows, Run, source_by_lane
from gpusw.kernels.team import Team, fill, told_to_stop

DEGREE = 4
_ONE = 1


class Mesh(NamedTuple):
    n_seeds: int
    n_bonds: int
    ends: Integers
    slots: Integers  # for each site, `DEGREE` pairs (neighbour, bond), padded with (site, 0)


class Flood(NamedTuple):
    """Each has a word for every site or bond, except ``column``, which is one lane of the spins."""

    reached: Integers
    spins: Integers
    opened: Integers
    column: Integers


def sliced_cluster_steps(
    team: Team, job: int, run: Run, rows: Rows, mesh: Mesh, chances: Chances, flood: Flood
) -> None:
    """Each lane advances one group of 32 samples."""
    source, wanted = source_by_lane(team, job, run), spread(0)
    fill(team, flood.spins, rows.length * LANES, 0)
    barrier()
    for lane in range(min(LANES, team.jobs - job)):
        wanted = with_lane(wanted, lane, wanted_bits(run.units[job + lane], rows))
        pack(team, run.units[job + lane], rows, flood.column)
        for site in range(team.thread, rows.length, WIDTH):
            flood.spins[site * LANES + lane] = flood.column[site]
    for step in range(run.sweeps):
        fill(team, flood.reached, rows.length * LANES, 0)
        barrier()
        _open_bonds(team, source, step, wanted, mesh, chances, flood.spins, flood.opened)
        _plant_seeds(team, source, step, mesh.n_seeds, rows.length, flood.reached)
        barrier()
        backwards = False
        while team_any(_spread_once(team, rows.length, backwards, mesh.slots, flood)):
            backwards = not backwards
        for site in range(team.thread, rows.length, WIDTH):
            flips = load_word(flood.reached, site * LANES)
            store_word(flood.spins, site * LANES, load_word(flood.spins, site * LANES) ^ flips)
        if told_to_stop(team):
            return
    barrier()
    for lane in range(min(LANES, team.jobs - job)):
        for site in range(team.thread, rows.length, WIDTH):
            flood.column[site] = flood.spins[site * LANES + lane]
        unpack(team, run.units[job + lane], rows, flood.column)


def _open_bonds(
    team: Team, source: Source, step: int, wanted: Word, mesh: Mesh, chances: Chances,
    spins: Integers, opened: Integers,
) -> None:  # fmt: skip
    agree, below = local_words(_ONE), local_words(_ONE)
    for bond in range(team.thread, mesh.n_bonds, WIDTH):
        here = load_word(spins, mesh.ends[2 * bond] * LANES)
        there = load_word(spins, mesh.ends[2 * bond + 1] * LANES)
        agree[0] = wanted & ~(here ^ there)
        halves = shifted(chances.halves, bond & chances.index_mask)
        rows = Thresholds(halves, chances.row_length, True)
        compare_uniforms(source, KEPT_BONDS, spread(bond), step, rows, agree, below)
        store_word(opened, bond * LANES, below[0])


def _plant_seeds(
    team: Team, source: Source, step: int, n_seeds: int, n_sites: int, reached: Integers
) -> None:
    for draw in range(team.thread, n_seeds * GROUP, WIDTH):
        high, low, _, _ = random_words(source, WOLFF_STEPS, spread(draw), step, 0)
        sites, bit = uniform_colour(high, low, n_sites), 1 << (draw & GROUP - 1)
        for lane in range(LANES):
            team_or(reached, lane_of(sites, lane) * LANES + lane, bit)


def _spread_once(team: Team, n_sites: int, backwards: bool, slots: Integers, flood: Flood) -> bool:
    """Let each site catch the flood from its neighbours, and say whether any did."""
    grown = spread(0)
    for position in range(team.thread, n_sites, WIDTH):
        site = n_sites - 1 - position if backwards else position
        before = reached = load_word(flood.reached, site * LANES)
        for slot in range(DEGREE):
            place = 2 * (site * DEGREE + slot)
            beyond = load_word(flood.reached, slots[place] * LANES)
            reached |= beyond & load_word(flood.opened, slots[place + 1] * LANES)
        store_word(flood.reached, site * LANES, reached)
        grown |= reached ^ before
    return any_bit(grown)
