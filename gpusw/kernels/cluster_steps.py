"""Plain cluster moves on given states: Edwards-Sokal bonds, Swendsen-Wang steps and Wolff steps."""

from typing import NamedTuple

from gpusw.kernels.bounding_sw import Network
from gpusw.kernels.labelling import label_components
from gpusw.kernels.primitives import (
    LOW_32,
    WIDTH,
    Integers,
    barrier,
    choose,
    lane_of,
    spread,
    trailing_zeros,
)
from gpusw.kernels.randomness import (
    EPOCH,
    KEPT_BONDS,
    SPINS_TO_BONDS,
    WOLFF_STEPS,
    Chances,
    draw_bits,
    draw_colours,
    random_words,
    set_among,
    source_of,
    span,
    uniform_colour,
)
from gpusw.kernels.run import Rows, row_of
from gpusw.kernels.team import Team, append, clear_board, list_length, told_to_stop

#: A Wolff step's slots for each site's neighbours, and the random bits set aside for them.
DEGREE, BITS_PER_SITE = 4, 4
WOLFF_WORDS = 16


class Steps(NamedTuple):
    """Job j advances row j, which is sample ``rows.first + j``."""

    key: int
    steps: int


class Satisfied(NamedTuple):
    ends: Integers
    negative: Integers  # 1 for a bond that is satisfied where its ends differ


class Kept(NamedTuple):
    bits: Integers


class Clusters(NamedTuple):
    roots: Integers
    values: Integers
    colours: Integers
    kept: Integers
    opened: Integers


class Adjacent(NamedTuple):
    q: int
    neighbours: Integers  # `DEGREE` for each site, padded with the site itself


class Growth(NamedTuple):
    bits: Integers
    queue: Integers


def spins_to_bonds(
    team: Team, job: int, steps: Steps, rows: Rows, out: Rows, bonds: Satisfied,
    chances: Chances, kept: Kept,
) -> None:  # fmt: skip
    sample = rows.first + job
    spins, opened = row_of(rows, sample), row_of(out, sample)
    source = source_of(steps.key, sample)
    draw_bits(team, source, SPINS_TO_BONDS, 0, chances, out.length, 1, kept.bits)
    barrier()
    for bond in range(team.thread, out.length, WIDTH):
        agree = spins[bonds.ends[2 * bond]] == spins[bonds.ends[2 * bond + 1]]
        opened[bond] = kept.bits[bond] & (agree ^ bonds.negative[bond])


def swendsen_wang_steps(
    team: Team, job: int, steps: Steps, rows: Rows, net: Network, chances: Chances, work: Clusters
) -> None:
    source, row = source_of(steps.key, rows.first + job), row_of(rows, rows.first + job)
    ghosts = net.n_nodes - rows.length
    for node in range(team.thread, net.n_nodes, WIDTH):
        is_ghost = node < ghosts
        work.values[node] = (
            rows.base + rows.step * net.ghost_colour if is_ghost else row[node - ghosts]
        )
    for step in range(steps.steps):
        bit = step & EPOCH - 1
        if bit == 0:
            wanted = LOW_32 >> EPOCH - min(steps.steps - step, EPOCH)
            draw_bits(team, source, KEPT_BONDS, step >> 5, chances, net.n_bonds, wanted, work.kept)
        clear_board(team)
        count = 0
        for first in range(team.thread * span(), net.n_bonds, WIDTH * span()):
            kept = set_among(work.kept, first, net.n_bonds, bit)
            while kept:
                bond = first + trailing_zeros(kept)
                kept &= kept - 1
                agree = work.values[net.ends[2 * bond]] == work.values[net.ends[2 * bond + 1]]
                count = append(team, 0, work.opened, count, bond, agree)
        draw_colours(team, source, step, net.q, net.n_nodes, work.colours)
        if team.thread == 0 and ghosts:
            work.colours[0] = net.ghost_colour
        count = list_length(team, 0, count)
        label_components(team, net.n_nodes, net.ends, work.opened, count, work.roots)
        for node in range(team.thread, net.n_nodes, WIDTH):
            work.values[node] = rows.base + rows.step * work.colours[work.roots[node]]
        if told_to_stop(team):
            return
    barrier()
    for site in range(team.thread, rows.length, WIDTH):
        row[site] = work.values[site + ghosts]


def wolff_steps(
    team: Team, job: int, steps: Steps, rows: Rows, net: Adjacent, chances: Chances, work: Growth
) -> None:
    """For a team of one. Each step recolours one cluster, grown from a uniform site."""
    source, row = source_of(steps.key, rows.first + job), row_of(rows, rows.first + job)
    used, refills = 32 * WOLFF_WORDS, 0
    for step in range(steps.steps):
        a, b, c, d = random_words(source, WOLFF_STEPS, spread(0), step, 0)
        seed = lane_of(uniform_colour(a, b, rows.length), 0)
        old = row[seed]
        colour = (old - rows.base) // rows.step + 1 + lane_of(uniform_colour(c, d, net.q - 1), 0)
        new = rows.base + rows.step * (colour % net.q)
        row[seed], work.queue[0] = new, seed
        head, tail = 0, 1
        while head < tail:
            if used == 32 * WOLFF_WORDS:
                draw_bits(team, source, KEPT_BONDS, refills, chances, WOLFF_WORDS, -1, work.bits)
                used, refills = 0, refills + 1
            kept, site = work.bits[used >> 5] >> (used & 31), work.queue[head]
            used, head = used + BITS_PER_SITE, head + 1
            for slot in range(DEGREE):
                neighbour = net.neighbours[site * DEGREE + slot]
                value = row[neighbour]
                joins = (value == old) & kept >> slot
                row[neighbour], work.queue[tail] = choose(joins != 0, new, value), neighbour
                tail += joins
