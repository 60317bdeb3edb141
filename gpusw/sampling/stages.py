"""Which method ``auto`` gives each sample number.

A sample must not depend on how many are asked for, yet the method that is fastest in the end may
take long to set up. So early numbers take the method that starts soonest, and a faster one takes
over at the number by which it would have paid for itself. Likewise a method is studied only once
the run has cost as much as the study will. If the forecasts are right, no run then takes more than
about twice as long as it would with the best method for its length.

All of this is arithmetic on forecasts, which depend on the model alone.
"""

import itertools
import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpusw.methods.method import Forecast, Method, Study
from gpusw.models.reductions import Unsuited

#: A user does not notice this long.
_UNNOTICED_NANOSECONDS = 3e5
#: Another method is worth a change if its samples cost at most this share.
_GAIN = 0.75


class Stage(NamedTuple):
    """From sample number ``first`` until the next stage."""

    first: int
    method: Method
    forecast: Forecast


class Stages:
    """Worked out only as far as they are asked for, and the same however far that is."""

    def __init__(self, methods: Iterable[Method], patience: float = math.inf) -> None:
        #: No method is begun with whose first sample would take longer.
        self._patience = patience
        #: Why a method turned out not to serve, by its name.
        self.refusals: dict[str, str] = {}
        self._stages: list[Stage] = []
        self._known: dict[Method, Forecast] = {}
        self._pending: dict[Method, tuple[Study, Iterator[Study | Forecast]]] = {}
        #: What the studies have cost, and what the run had before the last stage, without them.
        self._studied = self._drawn = 0.0
        #: What each method's own studies have cost.
        self._spent: dict[Method, float] = defaultdict(float)
        #: The sample number at which the latest study or change was due.
        self._now = 0
        self._lock = threading.Lock()
        for method in methods:
            self._pending[method] = (Study(0, 0), method.forecasts())

    def until(self, end: int) -> list[Stage]:
        """The stages of the sample numbers below ``end``; none if no method serves."""
        with self._lock:
            if not self._stages:
                self._begin()
            while self._stages and self._go_on(end):
                pass
            stages = [stage for stage in self._stages if stage.first < max(end, 1)]
        # A method that has become cheaper goes on without a break.
        runs = (list(same) for _, same in itertools.groupby(stages, lambda stage: stage.method))
        return [same[-1]._replace(first=same[0].first) for same in runs]

    def _begin(self) -> None:
        for method, (study, _) in list(self._pending.items()):
            if study.nanoseconds == 0:
                self._study(method)
        while True:
            soonest = min([self._patience, *map(_first_sample, self._known.values())])
            prices = {
                method: study.nanoseconds
                for method, (study, _) in self._pending.items()
                if self._studied + study.nanoseconds <= _UNNOTICED_NANOSECONDS
                or study.nanoseconds == 0
                or 2 * (self._spent[method] + study.nanoseconds + study.best_sample) < soonest
            }
            if not prices:
                break
            self._study(min(prices, key=prices.__getitem__))
        prompt = [
            Stage(0, method, forecast)
            for method, forecast in self._known.items()
            if _first_sample(forecast) <= soonest / _GAIN + _UNNOTICED_NANOSECONDS
        ]
        if prompt:
            self._stages.append(min(prompt, key=lambda stage: stage.forecast.sample))
            self._drawn = self._stages[0].forecast.set_up

    def _go_on(self, end: int) -> bool:
        """Make the next study or change, if it is due before sample number ``end``."""
        first, _, current = self._stages[-1]
        if current.sample == math.inf:
            return False
        due: dict[Method, float] = {}
        for method, forecast in self._known.items():
            if forecast.sample <= _GAIN * current.sample:
                due[method] = first + forecast.set_up / (current.sample - forecast.sample)
        for method, (study, _) in self._pending.items():
            if study.best_sample <= _GAIN * current.sample:
                owed = self._studied + study.nanoseconds - self._drawn
                due[method] = first + owed / (current.sample - study.best_sample)
        if not due:
            return False
        method = min(due, key=due.__getitem__)
        number = max(self._now, math.ceil(due[method]), 1)
        if number >= end:
            return False
        self._now = number
        if method in self._pending:
            self._study(method)
            return True
        if number == first:
            self._stages.pop()  # it has drawn nothing
        forecast = self._known[method]
        self._drawn += (number - first) * current.sample + forecast.set_up
        self._stages.append(Stage(number, method, forecast))
        return True

    def _study(self, method: Method) -> None:
        study, steps = self._pending[method]
        try:
            found = next(steps, None)
        except Unsuited as reason:
            found, self.refusals[method.name] = None, str(reason)
        self._studied += study.nanoseconds
        self._spent[method] += study.nanoseconds
        del self._pending[method]
        if isinstance(found, Study):
            self._pending[method] = (found, steps)
        elif found is not None:
            self._known[method] = found
            if isinstance(further := next(steps, None), Study):
                self._pending[method] = (further, steps)


def _first_sample(forecast: Forecast) -> float:
    return forecast.set_up + forecast.sample
