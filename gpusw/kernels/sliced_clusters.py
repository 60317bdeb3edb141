"""Cluster steps for two colours, with a replica in each bit.

A step draws Swendsen and Wang's bonds, and flips the clusters that hold any of a few uniform sites.
Given the bonds, that choice does not depend on the spins, so the law is kept. With one site it is
Wolff's step. A fair coin then flips every site.

Given the spins, each bond whose ends agree is open with chance p, whatever came before. So instead
of being drawn afresh the bonds may be *turned*. Of open and closed, call the less likely state
rare, with chance r. A bond in that state leaves it, and any other enters it with chance
r / (1 - r). That keeps the law too, and moves the number of open bonds, which is the slowest thing
near a transition, up to twice as fast.

A flood ends the same in whatever order it spreads, so a team's threads may race.
"""

from typing import NamedTuple

from gpusw.kernels.bit_groups import GROUP, pack, unpack, wanted_bits
from gpusw.kernels.cluster_steps import Steps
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
    sign_fill,
    spread,
    spread_long,
    store_word,
    team_add,
    team_any,
    team_or,
    with_lane,
)
from gpusw.kernels.randomness import (
    BOND_SWEEPS,
    CLUSTER_SEEDS,
    KEPT_BONDS,
    Chances,
    Source,
    Thresholds,
    compare_uniforms,
    random_words,
    uniform_colour,
)
from gpusw.kernels.run import Rows
from gpusw.kernels.team import Team, fill, told_to_stop

#: The most bonds that lead into one site, or out of one.
FAN = 2
#: Whether all the bonds open with the same chance.
ONE_CHANCE = True
#: So many bonds pool their later random digits.
POOL = 32
_ONE, _BYTE = 1, 8
#: The lowest bit of each byte of a word, and the most that a byte can count.
_BYTE_ONES, _FULL_BYTE = 0x01010101, 255


class Mesh(NamedTuple):
    n_seeds: int  # the uniform sites of one step
    n_bonds: int
    ends: Integers  # two sites for each bond
    #: Each site in turn catches the flood along the bonds that lead into it, and then in reverse
    #: order along those that lead out. A visit is the site, and `FAN` pairs (neighbour, bond).
    visits: Integers


class Renewal(NamedTuple):
    """How bonds with `ONE_CHANCE` are renewed."""

    period: int  # they are drawn afresh in every so many steps, from the first, and else turned
    closed_is_rare: int  # -1 if so, or 0
    #: For a fresh bond and for a turned one, the integer part of 16 times the chance of entering
    #: the rare state. `Chances` holds the two fractions.
    sixteenths: Integers


class Census(NamedTuple):
    """Counts taken after every ``stride`` steps. Both tables are 0 to begin with."""

    stride: int
    row_length: int  # a row for each round holds the launch's whole groups; 0 for no counts
    ones: Integers  # sites of colour 1
    cuts: Integers  # bonds whose ends differ


class Flood(NamedTuple):
    reached: Integers  # a word for each site: whether its cluster holds a seed
    spins: Integers  # a word for each site
    opened: Integers  # a word for each bond
    column: Integers  # one lane of the spins


def sliced_cluster_steps(
    team: Team, job: int, steps: Steps, rows: Rows, mesh: Mesh, renewal: Renewal, chances: Chances,
    census: Census, flood: Flood,
) -> None:  # fmt: skip
    """Each lane advances one group of 32 samples of the rows."""
    first_group = rows.first // GROUP + job
    low, high, wanted = spread(0), spread(0), spread(0)
    fill(team, flood.spins, rows.length * LANES, 0)
    barrier()
    for lane in range(min(LANES, team.jobs - job)):
        group = first_group + lane
        low, high = with_lane(low, lane, group), with_lane(high, lane, group >> 32)
        wanted = with_lane(wanted, lane, wanted_bits(group, rows))
        pack(team, group, rows, flood.column)
        for site in range(team.thread, rows.length, WIDTH):
            flood.spins[site * LANES + lane] = flood.column[site]
    source = Source(spread_long(steps.key), low, high)
    for step in range(steps.steps):
        fill(team, flood.reached, rows.length * LANES, 0)
        barrier()
        for first in range(team.thread * POOL, mesh.n_bonds, WIDTH * POOL):
            if ONE_CHANCE:
                _renew_bonds(source, step, wanted, first, mesh, renewal, chances, flood)
            else:
                _draw_bonds(source, step, wanted, first, mesh, chances, flood)
        _plant_seeds(team, source, step, mesh.n_seeds, rows.length, flood.reached)
        barrier()
        is_spreading = True
        while is_spreading:
            is_spreading = team_any(_spread_once(team, rows.length, mesh.visits, flood))
        # A cold model would otherwise turn over at every step, and never forget its sign.
        turned_over = random_words(source, CLUSTER_SEEDS, spread(0), step, 1)[0]
        for site in range(team.thread, rows.length, WIDTH):
            flips = load_word(flood.reached, site * LANES) ^ turned_over
            store_word(flood.spins, site * LANES, load_word(flood.spins, site * LANES) ^ flips)
        if told_to_stop(team):
            return
        if census.row_length and (step + 1) % census.stride == 0:
            place = (step // census.stride) * census.row_length + job * GROUP
            ones, cuts = shifted(census.ones, place), shifted(census.cuts, place)
            _count(team, job, rows.length, False, mesh, flood.spins, ones)
            _count(team, job, mesh.n_bonds, True, mesh, flood.spins, cuts)
    barrier()
    for lane in range(min(LANES, team.jobs - job)):
        for site in range(team.thread, rows.length, WIDTH):
            flood.column[site] = flood.spins[site * LANES + lane]
        unpack(team, first_group + lane, rows, flood.column)


def _differ(mesh: Mesh, spins: Integers, bond: int) -> Word:
    here = load_word(spins, mesh.ends[2 * bond] * LANES)
    return here ^ load_word(spins, mesh.ends[2 * bond + 1] * LANES)


def _draw_bonds(
    source: Source, step: int, wanted: Word, first: int, mesh: Mesh, chances: Chances, flood: Flood
) -> None:
    """Open those of `POOL` bonds whose ends agree and whose uniform is below their own chance."""
    for bond in range(first, min(first + POOL, mesh.n_bonds)):
        agree = wanted & ~_differ(mesh, flood.spins, bond)
        opened = _below(source, step, bond, shifted(chances.halves, bond), chances, agree)
        store_word(flood.opened, bond * LANES, opened)


def _renew_bonds(
    source: Source, step: int, wanted: Word, first: int, mesh: Mesh, renewal: Renewal,
    chances: Chances, flood: Flood,
) -> None:  # fmt: skip
    """Draw or turn `POOL` bonds that have one chance."""
    count, opened = min(POOL, mesh.n_bonds - first), shifted(flood.opened, first * LANES)
    is_turned = int(step % renewal.period != 0)
    usually_open = spread(renewal.closed_is_rare)
    tied, any_tied = local_words(POOL), spread(0)
    # One block of Philox gives four digits of each uniform, which settle 15 bonds in 16.
    digits = spread(renewal.sixteenths[is_turned] << 28)
    for k in range(count):
        planes = random_words(source, BOND_SWEEPS, spread(first + k), step, 0)
        agree = wanted & ~_differ(mesh, flood.spins, first + k)
        was_rare = (load_word(opened, k * LANES) ^ usually_open) & -is_turned
        equal, is_rare = agree & ~was_rare, spread(0)
        for plane in range(4):
            digit = sign_fill(digits << plane)
            is_rare |= equal & digit & ~planes[plane]
            equal &= ~(planes[plane] ^ digit)
        store_word(opened, k * LANES, agree & (is_rare ^ usually_open))
        tied[k] = equal
        any_tied |= equal
    # The rest are too sparse for a draw each. A draw settles each replica's first tied bond.
    draw, fraction = first, shifted(chances.halves, 2 * is_turned * chances.row_length)
    while any_bit(any_tied):
        unclaimed = _below(source, step, draw, fraction, chances, any_tied)
        served, any_tied = spread(0), spread(0)
        for k in range(count):
            store_word(opened, k * LANES, load_word(opened, k * LANES) ^ (tied[k] & unclaimed))
            unclaimed &= ~tied[k]
            waiting = tied[k] & served
            served |= tied[k]
            tied[k] = waiting
            any_tied |= waiting
        draw += 1


def _below(
    source: Source, step: int, draw: int, halves: Integers, chances: Chances, wanted: Word
) -> Word:
    """The wanted bits whose uniform is below the threshold that begins at ``halves``."""
    tied, below = local_words(_ONE), local_words(_ONE)
    tied[0] = wanted
    threshold = Thresholds(halves, chances.row_length, True)
    compare_uniforms(source, KEPT_BONDS, spread(draw), step, threshold, tied, below)
    return below[0]


def _plant_seeds(
    team: Team, source: Source, step: int, n_seeds: int, n_sites: int, reached: Integers
) -> None:
    for draw in range(team.thread, n_seeds * GROUP, WIDTH):
        high, low, _, _ = random_words(source, CLUSTER_SEEDS, spread(draw), step, 0)
        sites, bit = uniform_colour(high, low, n_sites), 1 << (draw & (GROUP - 1))
        for lane in range(LANES):
            team_or(reached, lane_of(sites, lane) * LANES + lane, bit)


def _spread_once(team: Team, n_sites: int, visits: Integers, flood: Flood) -> bool:
    """Let each site catch the flood from its neighbours, and say whether any did."""
    grown = spread(0)
    for turn in range(team.thread, 2 * n_sites, WIDTH):
        visit = shifted(visits, turn * (1 + 2 * FAN))
        caught = spread(0)
        for slot in range(FAN):
            beyond = load_word(flood.reached, visit[1 + 2 * slot] * LANES)
            caught |= beyond & load_word(flood.opened, visit[2 + 2 * slot] * LANES)
        before = load_word(flood.reached, visit[0] * LANES)
        store_word(flood.reached, visit[0] * LANES, before | caught)
        grown |= caught & ~before
    return any_bit(grown)


def _count(
    team: Team, job: int, n_items: int, of_bonds: bool, mesh: Mesh, spins: Integers,
    totals: Integers,
) -> None:  # fmt: skip
    """Add each replica's sites of colour 1, or its cut bonds, to its total."""
    # Byte b of sums[k] counts for the replica in bit 8 b + k.
    sums = local_words(_BYTE)
    for first in range(team.thread, n_items, WIDTH * _FULL_BYTE):
        for k in range(_BYTE):
            sums[k] = spread(0)
        for item in range(first, min(first + WIDTH * _FULL_BYTE, n_items), WIDTH):
            bits = _differ(mesh, spins, item) if of_bonds else load_word(spins, item * LANES)
            for k in range(_BYTE):
                sums[k] += (bits >> k) & _BYTE_ONES
        for replica in range(GROUP * min(LANES, team.jobs - job)):
            bit = replica % GROUP
            four_counts = lane_of(sums[bit % _BYTE], replica // GROUP)
            team_add(totals, replica, (four_counts >> (bit - bit % _BYTE)) & _FULL_BYTE)
