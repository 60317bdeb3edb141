"""Progress reports."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from gpusw import pulse
from gpusw.errors import ArgumentTypeError

Report = Callable[[int, int], None]
#: A user's function hears again of an unchanged count after this long.
_SECONDS_BETWEEN_REPEATS = 1.0


@dataclass
class State:
    """How far a run has come. A display may read it at any time, from any thread."""

    done: int = 0
    total: int | None = None
    #: What a long attempt last said of itself.
    activity: str = ""

    def count(self, done: int, total: int) -> None:
        self.done, self.total, self.activity = done, total, ""

    def hear(self, activity: str) -> None:
        self.activity = activity


#: True for a bar on standard error, or a function of (done, total). A `State` is kept up to date.
Progress = bool | Report | State | None
_SILENCE: AbstractContextManager[Report] = nullcontext(lambda done, total: None)


def reporting(progress: Progress, what: str = "sampling") -> AbstractContextManager[Report]:
    if progress is None or progress is False:
        return _SILENCE
    if progress is True:
        return _showing(what)
    if isinstance(progress, State):
        return _updating(progress)
    if callable(progress):
        return _repeating(progress)
    raise ArgumentTypeError(f"progress must be True, None or a function, not {progress!r}")


@contextmanager
def bar(state: State, what: str) -> Iterator[None]:
    """Show the state on standard error, a few times a second."""
    from rich import progress as bars
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True)
    activity = bars.TextColumn("{task.fields[activity]}", markup=False)
    columns = (*bars.Progress.get_default_columns(), bars.MofNCompleteColumn(), activity)
    table = bars.Progress(*columns, console=console)
    task = table.add_task(what, total=None, activity="")

    def render() -> bars.Progress:
        table.update(task, completed=state.done, total=state.total, activity=state.activity)
        return table

    with Live(get_renderable=render, console=console):
        yield


@contextmanager
def _showing(what: str) -> Iterator[Report]:
    with bar(state := State(), what), _updating(state) as report:
        yield report


@contextmanager
def _updating(state: State) -> Iterator[Report]:
    with pulse.listening(state.hear):
        yield state.count


@contextmanager
def _repeating(function: Report) -> Iterator[Report]:
    """A long attempt repeats the last count, so that the function can tell life from a hang."""
    state, last_call = State(), time.monotonic()

    def report(done: int, total: int) -> None:
        nonlocal last_call
        state.count(done, total)
        last_call = time.monotonic()
        function(done, total)

    def repeat(activity: str) -> None:
        if state.total is not None and time.monotonic() > last_call + _SECONDS_BETWEEN_REPEATS:
            report(state.done, state.total)

    with pulse.listening(repeat):
        yield report
