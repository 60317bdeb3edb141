"""How long the ranges of a run are: long enough to be efficient, and no longer."""

from gpusw.models import Family
from gpusw.sampling.request import Request
from gpusw.sizes import floor_power_of_two

_FIRST_SECONDS, _SECONDS = 0.05, 0.4
#: A range doubles past its time while that speeds it up so much, as when a GPU is not yet full.
_GAIN = 1.3
#: Restarts then fill calls of their own.
_CALLS_PER_CORE = 4
#: Each range sets a family's members up afresh, so it should be long.
_FAMILY_SAMPLES = 1 << 12


class Pace:
    """The length of the next range: a power of two, from ``least`` to ``most``.

    It is the most until `begin` sets it to follow the clock.
    """

    def __init__(self, least: int, most: int) -> None:
        self._least = least
        self._length = self._most = max(least, floor_power_of_two(most))
        self._best_rate: float | None = None

    def fill_vectors(self, request: Request, numbers: range, cores: int, most: int) -> None:
        """Allow ranges of up to ``most``, where shorter ones would leave lanes or cores idle."""
        full = _CALLS_PER_CORE * cores * _samples_per_call(request, numbers)
        self._length = self._most = max(self._most, floor_power_of_two(max(min(full, most), cores)))

    def begin(self, request: Request, numbers: range, cores: int, workers: int = 0) -> None:
        """Start short, and leave each worker a few ranges."""
        if workers:
            self._most = self._bounded(len(numbers) / (2 * workers))
        self._least = self._bounded(cores * _samples_per_call(request, numbers))
        seconds = request.demand(numbers.start, numbers.stop).nanoseconds / 1e9
        self._length = self._bounded(cores * len(numbers) * _FIRST_SECONDS / max(seconds, 1e-9))
        self._best_rate = 0

    def learn(self, count: int, seconds: float) -> None:
        if self._best_rate is not None and 2 * count > self._length:
            rate = count / max(seconds, 1e-6)
            growth = 2 if rate > _GAIN * self._best_rate else 1
            self._length = self._bounded(max(rate * _SECONDS, growth * self._length))
            self._best_rate = max(self._best_rate, rate)

    def next_length(self, numbers: range, counted_from: int) -> int:
        """Of the first range of these. It ends a whole number of full lengths from that number."""
        return min(self._length - (numbers.start - counted_from) % self._length, len(numbers))

    def _bounded(self, length: float) -> int:
        return min(max(floor_power_of_two(length), self._least), self._most)


def _samples_per_call(request: Request, numbers: range) -> int:
    if isinstance(request.model, Family):
        return _FAMILY_SAMPLES
    return request.method_at(max(numbers.stop - 1, 0)).samples_per_call
