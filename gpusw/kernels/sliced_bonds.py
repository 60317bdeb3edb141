"""The bond sandwich with one sample in each bit: the same chain as `bond_sandwich`, but with its
questions answered by the bit logic of `sweep_program`, which never branches on a state."""

from typing import NamedTuple

from gpusw.kernels.bond_randomness import (
    GROUP,
    MIXED_MEMBERS,
    Openings,
    colour_digits,
    draw_colour_digits,
    draw_kinds,
    pick,
)
from gpusw.kernels.columns import (
    COLUMNS,
    bit_everywhere,
    helpers,
    meet_helpers,
    set_word,
    transpose,
    word_at,
    words_from,
)
from gpusw.kernels.primitives import (
    LOW_32,
    WIDTH,
    Integers,
    Word,
    barrier,
    gather,
    lane_of,
    shifted,
    spread,
    spread_long,
    widen,
)
from gpusw.kernels.randomness import Source
from gpusw.kernels.run import MEMBER_SHIFT, Rows, Run, note_sweep, row_of
from gpusw.kernels.sliced_labels import compare, has_name, join, label_rim
from gpusw.kernels.sweep_program import (
    COMPARE,
    COPY,
    GATES,
    JOIN,
    LABEL,
    LAST,
    LOAD,
    OLDEST,
    PAINT,
    PAINT_SEAM,
    STEP,
    STORE,
    SWEEP,
)
from gpusw.kernels.team import Team, told_to_stop

#: Whether q < 1, so that a joined pair closes its bond, and each bound asks the other.
CROSSED = False
#: The rows of `Words.bonds`. The digits of the nodes' colours follow them.
LOWER, UPPER, SURE, POSSIBLE, BOND_ROWS = range(5)


class Program(NamedTuple):
    """What `sweep_program` wrote."""

    n_steps: int
    steps: Integers
    lists: Integers
    gates: Integers


class Shape(NamedTuple):
    n_bonds: int
    bond_row: int  # the numbers of bonds and of nodes, rounded up to whole groups
    node_row: int
    q: int  # 0 to write bonds, or else the number of colours
    ghost_colour: int  # or -1 where there is no ghost
    ghost: int  # its rank, which is the highest
    sources: Integers  # for each item of a sample, its bond's position or its node's rank


class Words(NamedTuple):
    """A team's memory. All but the last are laid out in `columns`."""

    apart: Integers  # for each helper, the samples whose bounds it found to differ
    renamings: Integers  # see `sliced_labels.join`
    slots: Integers  # a patch's values, each in the lower bound and then in the upper
    units: Integers  # for each bit, the low and the high half of its unit
    labels: Integers
    bonds: Integers
    items: Integers  # one column of a sample's items, side by side


def sliced_bonds(
    team: Team, job: int, run: Run, rows: Rows, shape: Shape, program: Program, openings: Openings,
    memory: Words,
) -> None:  # fmt: skip
    """Job ``job + 32 c + b`` is bit b of column c."""
    n_jobs = min(GROUP * COLUMNS, team.jobs - job)
    for place in range(team.thread, GROUP * COLUMNS, WIDTH):
        # Bits past the last job repeat it, so that they need no care of their own.
        unit = run.units[job + min(place, n_jobs - 1)]
        at = 2 * (place & 31) * COLUMNS + (place >> 5)
        memory.units[at], memory.units[at + COLUMNS] = unit, unit >> 32
    helper, column = team.thread // COLUMNS, team.thread % COLUMNS
    own = Words(
        shifted(memory.apart, column),
        shifted(memory.renamings, column),
        shifted(memory.slots, column),
        shifted(memory.units, column),
        shifted(memory.labels, column),
        shifted(memory.bonds, column),
        memory.items,
    )
    for bound in range(helper, 2, helpers()):
        set_word(own.slots, bound, spread(0))
    barrier()

    # At age 0, after the last sweep, one more pass paints the clusters.
    for age in range(run.sweeps, -1 if shape.q else 0, -1):
        if age:
            _draw_sweep(helper, run, shape, openings, own, age)
            passes = (OLDEST if age == run.sweeps else SWEEP) | (LAST if age == 1 else 0)
        else:
            _draw_colours(helper, run, shape, own)
            passes = PAINT
        _run_steps(helper, shape, program, own, passes)
        if age:
            undetermined = _compare_bounds(helper, shape, own)
            _note_meetings(team, job, n_jobs, run, memory.apart, run.sweeps - age + 1)
            note_sweep(team, job, run, age, undetermined if column == 0 else 0)
        if told_to_stop(team):
            return
    _write_rows(team, job, n_jobs, run, rows, shape, memory)


def _source(run: Run, own: Words, bit: int) -> tuple[Source, Word]:
    """The randomness of the samples in this bit, and their members."""
    low, high = word_at(own.units, 2 * bit), word_at(own.units, 2 * bit + 1)
    if not MIXED_MEMBERS:
        return Source(spread_long(run.keys[0]), low, high), spread(0)
    members = high >> (MEMBER_SHIFT - 32)
    high &= (1 << (MEMBER_SHIFT - 32)) - 1
    return Source(gather(run.keys, widen(members)), low, high), members


def _bond_row(shape: Shape, own: Words, row: int, first: int) -> Integers:
    return words_from(own.bonds, row * shape.bond_row + first)


def _colours(shape: Shape, own: Words, digit: int) -> Integers:
    return _bond_row(shape, own, BOND_ROWS, digit * shape.node_row)


def _draw_sweep(
    helper: int, run: Run, shape: Shape, openings: Openings, own: Words, age: int
) -> None:
    """With nothing known, at the oldest sweep, the sure and possible openings are the bounds."""
    row = LOWER if age == run.sweeps else SURE
    for group in range(helper, shape.bond_row >> 5, helpers()):
        for bit in range(GROUP):
            source, members = _source(run, own, bit)
            offsets = members * openings.member_stride
            sure, possible = draw_kinds(source, spread(age), group, openings, offsets)
            set_word(_bond_row(shape, own, row, GROUP * group), bit, sure)
            set_word(_bond_row(shape, own, row + 1, GROUP * group), bit, possible)
        for k in range(2):
            transpose(_bond_row(shape, own, row + k, GROUP * group))
    meet_helpers()


def _draw_colours(helper: int, run: Run, shape: Shape, own: Words) -> None:
    for group in range(helper, shape.node_row >> 5, helpers()):
        for bit in range(GROUP):
            out = words_from(_colours(shape, own, 0), GROUP * group + bit)
            source, stride = _source(run, own, bit)[0], shape.node_row * COLUMNS
            draw_colour_digits(source, spread(group), shape.q, out, stride)
        for digit in range(colour_digits(shape.q)):
            colours = _colours(shape, own, digit)
            transpose(words_from(colours, GROUP * group))
            if shape.ghost_colour >= 0 and group == shape.ghost >> 5:
                set_word(colours, shape.ghost, bit_everywhere(shape.ghost_colour, digit))
    meet_helpers()


def _run_steps(helper: int, shape: Shape, program: Program, own: Words, passes: int) -> None:
    for number in range(program.n_steps):
        step = shifted(program.steps, STEP * number)
        if (step[1] & passes) == 0:
            continue
        kind, at, count, to, more = step[0], step[2], step[3], step[4], step[5]
        if kind == JOIN:
            join(helper, own.labels, own.renamings, shifted(program.lists, at), more, count)
        elif kind == LOAD:
            _load_patch(helper, shape, own, at, count, passes)
        elif kind == COMPARE:
            compare(helper, own.labels, at, count, words_from(own.slots, 2 * to))
        elif kind == GATES:
            _run_gates(helper, shifted(program.gates, 4 * at), count, own.slots, more)
        elif kind == LABEL:
            label_rim(helper, own.labels, to, shifted(program.lists, at), count, own.slots)
        elif kind == STORE:
            for index in range(helper, count, helpers()):
                for bound in range(2):
                    state = word_at(own.slots, 2 * (1 + count + index) + bound)
                    set_word(_bond_row(shape, own, bound, at), index, state)
        elif kind == PAINT_SEAM:
            _paint_seam(helper, shape, own, shifted(program.lists, at), count, more, to)
        else:
            _paint_patch(helper, shape, own, shifted(program.lists, at), count)
        meet_helpers()


def _load_patch(helper: int, shape: Shape, own: Words, first: int, count: int, passes: int) -> None:
    for index in range(helper, count, helpers()):
        for bound in range(2):
            state = word_at(_bond_row(shape, own, bound, first), index)
            set_word(own.slots, 2 * (1 + index) + bound, state)
        if passes & SWEEP:
            for k in range(2):
                opens = word_at(_bond_row(shape, own, SURE + k, first), index)
                for bound in range(2):
                    set_word(own.slots, 2 * (1 + (k + 1) * count + index) + bound, opens)


def _run_gates(helper: int, gates: Integers, count: int, slots: Integers, n_inputs: int) -> None:
    """The helpers run a round at a time. A gate that writes one of the inputs is a visit."""
    gate = shifted(gates, 4 * helper)
    following = gate[0], gate[1], gate[2], gate[3]
    while count > 0:
        # A GPU fetches the next gate while this one waits for its operands; the table has room.
        to, a, b, c = following if WIDTH > 1 else (gate[0], gate[1], gate[2], gate[3])
        gate, count = shifted(gate, 4 * helpers()), count - helpers()
        following = gate[0], gate[1], gate[2], gate[3]
        at_a, at_b, at_c = words_from(slots, a), words_from(slots, b), words_from(slots, c)
        a_lower, b_lower, c_lower = word_at(at_a, 0), word_at(at_b, 0), word_at(at_c, 0)
        a_upper, b_upper, c_upper = word_at(at_a, 1), word_at(at_b, 1), word_at(at_c, 1)
        if CROSSED and to < 2 * n_inputs:
            c_lower, c_upper = ~c_upper, ~c_lower
        lower, upper = b_lower & c_lower, b_upper & c_upper
        set_word(words_from(slots, to), 0, a_lower | lower)
        set_word(words_from(slots, to), 1, a_upper | upper)
        meet_helpers()


def _compare_bounds(helper: int, shape: Shape, own: Words) -> int:
    """Fill `Words.apart`, and count this helper's bonds that differ in the column's first bit."""
    apart, count = spread(0), 0
    lower, upper = _bond_row(shape, own, LOWER, 0), _bond_row(shape, own, UPPER, 0)
    for position in range(helper, shape.n_bonds, helpers()):
        differs = word_at(lower, position) ^ word_at(upper, position)
        apart, count = apart | differs, count + (lane_of(differs, 0) & 1)
    set_word(own.apart, helper, apart)
    barrier()
    return count


def _note_meetings(
    team: Team, job: int, n_jobs: int, run: Run, apart: Integers, swept: int
) -> None:
    for place in range(team.thread, n_jobs, WIDTH):
        differ = 0
        for helper in range(helpers()):
            differ |= apart[helper * COLUMNS + (place >> 5)]
        if ((differ >> (place & 31)) & 1) == 0 and run.met[job + place] == 0:
            run.met[job + place] = swept


def _take_colour(colours: Integers, node: int, other: int, where: Word) -> None:
    set_word(colours, node, pick(where, word_at(colours, other), word_at(colours, node)))


def _paint_seam(
    helper: int, shape: Shape, own: Words, front: Integers, n_seam: int, length: int, labels: int
) -> None:
    """A label names the highest node of its cluster on the front, whose colour is final."""
    for i in range(helper, n_seam, helpers()):
        for j in range(i + 1, length):
            where = has_name(own.labels, labels + i, front[2 * j + 1])
            for digit in range(colour_digits(shape.q)):
                _take_colour(_colours(shape, own, digit), front[2 * i], front[2 * j], where)


def _paint_patch(helper: int, shape: Shape, own: Words, copies: Integers, count: int) -> None:
    for digit in range(helper, colour_digits(shape.q), helpers()):
        for index in range(count):
            copy = shifted(copies, COPY * index)
            where = word_at(own.slots, 2 * copy[2])
            _take_colour(_colours(shape, own, digit), copy[0], copy[1], where)


def _write_rows(
    team: Team, job: int, n_jobs: int, run: Run, rows: Rows, shape: Shape, memory: Words
) -> None:
    """A column and a digit at a time. A thread touches only its own items of every row."""
    base, step = (rows.base, rows.step) if shape.q else (0, 1)
    for first in range(0, n_jobs, GROUP):
        for digit in range(colour_digits(shape.q)):
            words = _colours(shape, memory, digit) if shape.q else memory.bonds
            for item in range(team.thread, rows.length, WIDTH):
                memory.items[item] = words[shape.sources[item] * COLUMNS + (first >> 5)]
            for place in range(first, min(first + GROUP, n_jobs)):
                if run.met[job + place] == 0:
                    continue
                row, bit = row_of(rows, run.units[job + place]), 1 << (place & 31)
                for item in range(team.thread, rows.length, WIDTH):
                    before = row[item] if digit else base
                    row[item] = before + (step << digit if memory.items[item] & bit & LOW_32 else 0)
