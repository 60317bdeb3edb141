"""What the driver asks of every sampling kernel, and where the samples go."""

from typing import NamedTuple

from gpusw.kernels.primitives import LANES, WIDTH, Integers, shifted, spread, with_lane
from gpusw.kernels.randomness import EPOCH, Source
from gpusw.kernels.team import Team


class Run(NamedTuple):
    """Job j runs unit ``units[j]`` from ``sweeps`` sweeps before time 0.

    If its bounds meet, it writes its samples, and in ``met[j]`` the number of sweeps that took.
    Otherwise it leaves ``met[j]`` at 0.
    """

    key: int
    units: Integers
    sweeps: int
    met: Integers
    #: For coupling times: stop on meeting, or after this many sweeps. No exact sample results.
    forward_limit: int = 0


def ages(run: Run) -> range:
    """How long before time 0 each sweep starts."""
    return range(run.sweeps, run.sweeps - run.forward_limit if run.forward_limit else 0, -1)


class Rows(NamedTuple):
    """Row r holds sample ``first + r``. Colour c is stored as ``base + step c``."""

    items: Integers
    first: int
    n_rows: int
    length: int
    base: int
    step: int


def row_of(rows: Rows, sample: int) -> Integers:
    return shifted(rows.items, (sample - rows.first) * rows.length)


def lane_job(team: Team, job: int, lane: int) -> int:
    """Lanes past the last job repeat it, so that they need no care of their own."""
    return min(job + lane, team.jobs - 1)


def source_by_lane(team: Team, job: int, run: Run) -> Source:
    """For kernels that run one job in each lane."""
    low, high = spread(0), spread(0)
    for lane in range(LANES):
        unit = run.units[lane_job(team, job, lane)]
        low, high = with_lane(low, lane, unit), with_lane(high, lane, unit >> 32)
    return Source(run.key, low, high)


def write_lanes(team: Team, job: int, run: Run, rows: Rows, colours: Integers) -> None:
    """Write each lane's sample from a word of colours for each site."""
    for lane in range(min(LANES, team.jobs - job)):
        row = row_of(rows, run.units[job + lane])
        for site in range(team.thread, rows.length, WIDTH):
            row[site] = rows.base + rows.step * colours[site * LANES + lane]


def all_lanes() -> int:
    return (1 << LANES) - 1


def epoch_and_bit(age: int) -> tuple[int, int]:
    """Where the sweep that starts ``age`` sweeps before time 0 keeps its random bits."""
    return (age - 1) >> 5, -age & EPOCH - 1
