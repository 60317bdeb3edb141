"""The bond sweep over a dissection, flattened into a list of steps for `sliced_bonds`.

For a tile X, In(X) says which nodes of its rim are joined by bonds inside it, and Out(X) by bonds
outside it. With `join` combining two such partitions onto a rim, a sweep is visit(root)::

    visit(X):  if X is one bond:  state = sure | (possible & Out(X))
               Out(first)  = join(Out(X), In(second));  visit(first)
               Out(second) = join(Out(X), In(first));   visit(second)
               In(X) = join(In(first), In(second))

In(second) lasts from the sweep before; all else is on a stack. A small tile, a *patch*, is compiled
to gates by `circuits`. Above the patches a partition gives each rim node a *label*: the least
*name* in its cluster. A node's name is its place in the list of seams from the root down, so that
names need few bits.
"""

from typing import NamedTuple

from gpusw.kernels.circuits import (
    PATCH_BONDS,
    PIVOTS,
    Draft,
    Tiles,
    draft_circuit,
    place_gates,
    second_child,
    sibling,
    triangle,
)
from gpusw.kernels.primitives import Integers, shifted
from gpusw.kernels.team import Team

#: A step is its kind, the passes that run it, and the numbers ``at``, ``count``, ``to``, ``more``.
STEP = 6
(
    JOIN,  # list at: `count` labels, of which `more` pairs come first; then where each goes
    LOAD,  # `count` bonds from position `at` into the slots
    STORE,  # the same bonds' new states back
    COMPARE,  # `count` labels from `at`, pair by pair, into the slots from `to`
    GATES,  # `count` gates from `at`, whose inputs fill `more` slots
    LABEL,  # list at: `count` names for the labels from `to`, then a matrix of slots
    PAINT_SEAM,  # list at: `more` nodes and their names; the first `count` have labels from `to`
    PAINT_PATCH,  # list at: `count` copies among the nodes' colours
) = range(8)
#: A copy is three items of a list: to, from, and the slot that says in which samples.
COPY = 3
#: The passes, as bits. The oldest sweep only finds every In. The last also labels the seams.
OLDEST, SWEEP, LAST, PAINT = 1, 2, 4, 8
#: Places in `ProgramBuffers.totals`.
N_STEPS, N_LISTED, N_GATES, N_LABELS, N_NAMES, N_RENAMINGS, N_SWEEP_GATES = range(7)


class ProgramBuffers(NamedTuple):
    steps: Integers
    lists: Integers
    gates: Integers
    totals: Integers
    most_listed: int  # the total passes this if the program does not fit, and so for gates
    most_gates: int
    gates_per_round: int
    patch_rim: int


class Places(NamedTuple):
    """For each node, and then for each tile."""

    heights: Integers  # see `dissection.TileTree`; they rise with the rank
    names: Integers
    ends: Integers  # two ranks for each bond, in the order of the sweep
    widest: Integers  # the longest rim from this tile down
    depth: Integers  # how many labels its visit puts on the stack
    inside: Integers  # where the labels of In are
    outside: Integers  # those of Out, after which the stack is free
    named: Integers  # how many names this tile and those above it have taken


def write_program(
    team: Team, job: int, tiles: Tiles, places: Places, draft: Draft, program: ProgramBuffers
) -> None:
    longest_rim = _find_fronts(tiles, places)
    # The labels begin with room for the pairs of any one join.
    places.inside[0], places.outside[0] = 2 * longest_rim, 2 * longest_rim + 1
    program.totals[N_LABELS] = places.outside[0] + 1 + places.depth[0]
    # Only the top node is on the root's rim. Its name is 0, and outside it is joined to nothing.
    _step(program, LABEL, OLDEST, 0, 1, places.outside[0], 0)
    _list(program, 0)
    tile = 0
    while tile < 2 * tiles.sizes[0] - 1:
        if tile:
            _enter(tiles, places, program, tile)
        if tiles.sizes[tile] > PATCH_BONDS or places.widest[tile] > program.patch_rim:
            _place_children(tiles, places, program, tile)
            _name_seam(tiles, places, program, tile)
            tile += 1
            continue
        _write_patch(tiles, places, draft, program, tile)
        done, tile = tile, tile + 2 * tiles.sizes[tile] - 1
        while done and done != tiles.parents[done] + 1:
            done = tiles.parents[done]
            _leave(tiles, places, program, done)


def _find_fronts(tiles: Tiles, places: Places) -> int:
    """From the leaves up, and give the length of the longest rim."""
    used = longest = 0
    for tile in range(2 * tiles.sizes[0] - 2, -1, -1):
        front = shifted(tiles.fronts, used)
        if tiles.sizes[tile] == 1:
            u, v = places.ends[2 * tiles.begins[tile]], places.ends[2 * tiles.begins[tile] + 1]
            front[0], front[1], length = min(u, v), max(u, v), 2
            places.widest[tile], places.depth[tile] = 2, 0
        else:
            first, second = tile + 1, second_child(tiles, tile)
            length = _merge_rims(tiles, first, second, front)
            places.widest[tile] = max(places.widest[first], places.widest[second])
            below = max(
                tiles.n_rim[first] + places.depth[first], tiles.n_rim[second] + places.depth[second]
            )
            places.depth[tile] = tiles.n_rim[first] + below
            longest = max(longest, tiles.n_rim[first], tiles.n_rim[second])
        n_seam = 0
        while n_seam < length and places.heights[front[n_seam]] <= tiles.sizes[tile]:
            n_seam += 1
        tiles.rim_at[tile] = used + n_seam
        tiles.n_seam[tile], tiles.n_rim[tile] = n_seam, length - n_seam
        places.widest[tile] = max(places.widest[tile], length - n_seam)
        used += length
    return longest


def _merge_rims(tiles: Tiles, first: int, second: int, front: Integers) -> int:
    i, j, length = tiles.rim_at[first], tiles.rim_at[second], 0
    end_i, end_j = i + tiles.n_rim[first], j + tiles.n_rim[second]
    while i < end_i or j < end_j:
        u = tiles.fronts[i] if i < end_i else 1 << 40
        v = tiles.fronts[j] if j < end_j else 1 << 40
        front[length] = min(u, v)
        i, j, length = i + (u <= v), j + (v <= u), length + 1
    return length


def _name_seam(tiles: Tiles, places: Places, program: ProgramBuffers, tile: int) -> None:
    """Higher ranks take lesser names. Each seam node will take the colour of its label."""
    n_seam, taken = tiles.n_seam[tile], places.named[tiles.parents[tile]] if tile else 1
    front = shifted(tiles.fronts, tiles.rim_at[tile] - n_seam)
    for index in range(n_seam):
        places.names[front[index]] = taken + n_seam - 1 - index
    places.named[tile] = taken + n_seam
    program.totals[N_NAMES] = max(program.totals[N_NAMES], taken + n_seam)

    length, at = n_seam + tiles.n_rim[tile], program.totals[N_LISTED]
    _step(program, PAINT_SEAM, PAINT, at, n_seam, places.inside[second_child(tiles, tile)], length)
    for index in range(length):
        _list(program, front[index])
        _list(program, places.names[front[index]])


def _place_children(tiles: Tiles, places: Places, program: ProgramBuffers, tile: int) -> None:
    first, second = tile + 1, second_child(tiles, tile)
    places.inside[first] = places.outside[tile] + tiles.n_rim[tile]
    places.outside[first] = places.outside[second] = places.inside[first] + tiles.n_rim[first]
    places.inside[second] = program.totals[N_LABELS]
    program.totals[N_LABELS] += tiles.n_rim[second]


def _enter(tiles: Tiles, places: Places, program: ProgramBuffers, tile: int) -> None:
    parent, other, to = tiles.parents[tile], sibling(tiles, tile), places.outside[tile]
    inputs = (parent, places.outside[parent], other, places.inside[other])
    _join(tiles, program, SWEEP, inputs, tiles.rim_at[tile], tiles.n_rim[tile], to)


def _leave(tiles: Tiles, places: Places, program: ProgramBuffers, tile: int) -> None:
    first, second, n_seam = tile + 1, second_child(tiles, tile), tiles.n_seam[tile]
    inputs = (first, places.inside[first], second, places.inside[second])
    if tile:
        rim_at, n_rim = tiles.rim_at[tile], tiles.n_rim[tile]
        _join(tiles, program, OLDEST | SWEEP, inputs, rim_at, n_rim, places.inside[tile])
    # The seam's labels go by way of the stack to In(second), which no further sweep will read.
    stack = places.outside[first]
    _join(tiles, program, LAST, inputs, tiles.rim_at[tile] - n_seam, n_seam, stack)
    at = program.totals[N_LISTED]
    for index in range(n_seam):
        _list(program, stack + index)
    _end_join(program, LAST, at, 0, n_seam, places.inside[second])


def _join(
    tiles: Tiles, program: ProgramBuffers, passes: int, inputs: tuple[int, int, int, int],
    wanted_at: int, n_wanted: int, to: int,
) -> None:  # fmt: skip
    """``inputs`` are two tiles, each with where the labels of its rim are."""
    x, x_labels, y, y_labels = inputs
    at, n_shared = program.totals[N_LISTED], 0
    for index in range(tiles.n_rim[x]):
        on_y = _place_on_rim(tiles, y, tiles.fronts[tiles.rim_at[x] + index])
        if on_y >= 0:
            _list(program, x_labels + index)
            _list(program, y_labels + on_y)
            n_shared += 1
    for index in range(wanted_at, wanted_at + n_wanted):
        on_x = _place_on_rim(tiles, x, tiles.fronts[index])
        on_y = _place_on_rim(tiles, y, tiles.fronts[index])
        _list(program, x_labels + on_x if on_x >= 0 else y_labels + on_y)
    _end_join(program, passes, at, n_shared, n_wanted, to)


def _end_join(
    program: ProgramBuffers, passes: int, at: int, n_shared: int, n_wanted: int, to: int
) -> None:
    """Pairs that wait for a later pass do so at the start of the labels."""
    if n_wanted == 0:
        program.totals[N_LISTED] = at
        return
    # The last label may come twice, so that they can all be taken two at a time.
    padded = n_wanted + (n_wanted & 1)
    if padded > n_wanted:
        _list(program, program.lists[min(program.totals[N_LISTED] - 1, program.most_listed)])
    for index in range(2 * n_shared):
        _list(program, index)
    for index in range(padded):
        _list(program, to + min(index, n_wanted - 1))
    _step(program, JOIN, passes, at, 2 * n_shared + n_wanted, 0, n_shared)
    program.totals[N_RENAMINGS] += n_shared * (n_shared + n_wanted) if passes & SWEEP else 0


def _place_on_rim(tiles: Tiles, tile: int, node: int) -> int:
    """Or -1."""
    rim, low, high = shifted(tiles.fronts, tiles.rim_at[tile]), 0, tiles.n_rim[tile]
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rim[middle] < node else (low, middle)
    return low if low < tiles.n_rim[tile] and rim[low] == node else -1


def _write_patch(
    tiles: Tiles, places: Places, draft: Draft, program: ProgramBuffers, patch: int
) -> None:
    begin, size, n_rim = tiles.begins[patch], tiles.sizes[patch], tiles.n_rim[patch]
    totals = program.totals
    _step(program, LOAD, OLDEST | SWEEP | PAINT, begin, size, 0, 0)
    _step(program, COMPARE, SWEEP, places.outside[patch], n_rim, 1 + 3 * size, 0)
    for sweeps in range(2):
        n_inner = draft_circuit(tiles, draft, patch, sweeps == 1)
        gates, room = shifted(program.gates, 4 * totals[N_GATES]), program.most_gates
        n_inputs = 1 + 3 * size + triangle(n_rim)
        count = place_gates(draft, n_inputs, program.gates_per_round, gates, room - totals[N_GATES])
        passes = SWEEP if sweeps else OLDEST | PAINT
        _step(program, GATES, passes, totals[N_GATES], count, 0, n_inputs)
        totals[N_GATES] += count if count >= 0 else room + 1
        totals[N_SWEEP_GATES] += sweeps * count

        _write_rim(tiles, places, draft, program, patch, SWEEP if sweeps else OLDEST, n_inner)
        if not sweeps:
            # Going back through the pivots, each node copies from the nodes that outlasted it.
            _step(program, PAINT_PATCH, PAINT, totals[N_LISTED], n_inner, 0, 0)
            for pivot in range(n_inner - 1, -1, -1):
                for k in range(COPY):
                    _list(program, draft.pivots[COPY * pivot + k])
    _step(program, STORE, SWEEP, begin, size, 0, 0)


def _write_rim(
    tiles: Tiles, places: Places, draft: Draft, program: ProgramBuffers, patch: int, passes: int,
    first_pivot: int,
) -> None:  # fmt: skip
    """The step that turns the pivots of the patch's rim into labels."""
    n_rim = tiles.n_rim[patch]
    _step(program, LABEL, passes, program.totals[N_LISTED], n_rim, places.inside[patch], 0)
    for index in range(n_rim):
        _list(program, places.names[tiles.fronts[tiles.rim_at[patch] + index]])
    links = draft.matrix
    for pair in range(triangle(n_rim)):
        links[pair] = 0
    for number in range(first_pivot, draft.counts[PIVOTS]):
        pivot = shifted(draft.pivots, COPY * number)
        turn, earlier = n_rim - 1 - draft.places[pivot[0]], n_rim - 1 - draft.places[pivot[1]]
        links[triangle(turn) + earlier] = pivot[2]
    for pair in range(triangle(n_rim)):
        _list(program, links[pair])


def _step(
    program: ProgramBuffers, kind: int, passes: int, at: int, count: int, to: int, more: int
) -> None:
    step = shifted(program.steps, STEP * program.totals[N_STEPS])
    step[0], step[1], step[2], step[3], step[4], step[5] = kind, passes, at, count, to, more
    program.totals[N_STEPS] += 1


def _list(program: ProgramBuffers, item: int) -> None:
    program.lists[min(program.totals[N_LISTED], program.most_listed)] = item
    program.totals[N_LISTED] += 1
