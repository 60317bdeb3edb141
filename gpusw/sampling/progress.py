"""Progress reports."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpusw.errors import ArgumentTypeError

Report = Callable[[int, int], None]
#: True for a bar on standard error, or a function of (done, total).
Progress = bool | Report | None


@contextmanager
def reporting(progress: Progress, what: str = "sampling") -> Iterator[Report]:
    if callable(progress):
        yield progress
    elif progress is None or progress is False:
        yield lambda done, total: None
    elif progress is True:
        from rich import progress as bars
        from rich.console import Console

        columns = (*bars.Progress.get_default_columns(), bars.MofNCompleteColumn())
        with bars.Progress(*columns, console=Console(stderr=True)) as bar:
            task = bar.add_task(what, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
    else:
        raise ArgumentTypeError(f"progress must be True, None or a function, not {progress!r}")
