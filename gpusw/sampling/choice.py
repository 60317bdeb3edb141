"""One model's methods: which serve it, and which draws each sample number."""

import itertools
import math
import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

from gpusw.arguments import one_of
from gpusw.errors import ArgumentError, ArgumentTypeError
from gpusw.kernels.randomness import MAX_SAMPLES
from gpusw.methods import METHODS, Method
from gpusw.methods.bond_drawer import BondDrawer
from gpusw.models import Family, Model
from gpusw.models.reductions import Problem, Unsuited
from gpusw.sampling.driver import Schedule
from gpusw.sampling.stages import Stage, Stages

AUTO = "auto"


@dataclass(frozen=True)
class Explanation:
    """The methods that ``method="auto"`` takes, and why.

    Attributes
    ----------
    method
        The one for large batches.
    reason
        Why it suits the model.
    earlier
        Those that start sooner and so draw the first samples, each with the number at which it
        hands over.
    """

    method: str
    reason: str
    earlier: tuple[tuple[str, int], ...] = ()

    def __str__(self) -> str:
        starts = [f"{name} below number {end:,}" for name, end in self.earlier]
        sooner = f". The first samples come sooner from {', then '.join(starts)}" if starts else ""
        return f"{self.method}: {self.reason}{sooner}"


class Prepared:
    """One model's methods, each prepared once."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.schedules: dict[Hashable, Schedule] = {}
        self._made: dict[str, Method | str] = {}
        self._ready: dict[str, Method | str] = {}
        self._stages: Stages | None = None
        #: The latest answer of `stages`, and its ``end``. One call of `sample` asks several times.
        self._latest_stages: tuple[int, list[Stage]] = (-1, [])

    def get(self, name: str) -> Method | str:
        """The method, prepared; or why it cannot serve."""
        if name not in self._ready:
            method = self._make(name)
            try:
                if isinstance(method, Method):
                    method.prepare()
            except Unsuited as reason:
                method = str(reason)
            self._ready[name] = method
        return self._ready[name]

    def serving(self) -> list[str]:
        return [name for name in METHODS if isinstance(self.get(name), Method)]

    def method(self, name: str, number: int = MAX_SAMPLES - 1) -> Method:
        """The one that draws this sample number; by default, that of a large batch."""
        one_of("method", name, [AUTO, *METHODS])
        if name == AUTO:
            return self.stages(number + 1)[-1].method
        if isinstance(method := self.get(name), str):
            raise ArgumentError(f"{name} cannot serve this model: {method}. {self.advice(name)}")
        return method

    def spans(self, name: str, first: int, end: int) -> list[tuple[Method, int, int]]:
        """The sample numbers from ``first`` to ``end``, cut where the method changes."""
        if name != AUTO:
            return [(self.method(name), first, end)]
        spans = []
        for stage in reversed(self.stages(max(end, first + 1))):
            spans.append((stage.method, max(first, stage.first), end))
            if (end := stage.first) <= first:
                break
        return spans[::-1]

    def stages(self, end: int) -> list[Stage]:
        """Those of ``auto``, for the sample numbers below ``end``."""
        latest_end, stages = self._latest_stages
        if end != latest_end:
            if not (stages := self._stages_if_any(end)):
                raise ArgumentError(f"no method can serve this model. {self.refusals()}")
            self._latest_stages = end, stages
        return stages

    def explanation(self) -> Explanation:
        stages = self.stages(MAX_SAMPLES)
        earlier = [(stage.method.name, then.first) for stage, then in itertools.pairwise(stages)]
        return Explanation(stages[-1].method.name, stages[-1].forecast.reason, tuple(earlier))

    def better_than(self, failed: str) -> str | None:
        """Another method that is expected to serve."""
        stages = [it for it in self._stages_if_any(MAX_SAMPLES) if it.forecast.sample < math.inf]
        others = [stage.method.name for stage in stages if stage.method.name != failed]
        return others[-1] if others else None

    def advice(self, failed: str) -> str:
        if better := self.better_than(failed):
            return f"Use method {better}."
        return f"No other method is likely to serve it. {self.refusals(failed)}"

    def refusals(self, without: str = "") -> str:
        """Why each method cannot serve, or is not expected to."""
        names_by_reason: dict[str, list[str]] = {}
        for name in METHODS:
            if name != without:
                method = self.get(name)
                reason = method if isinstance(method, str) else "its bounds are unlikely to meet"
                names_by_reason.setdefault(reason, []).append(name)
        return " ".join(f"{', '.join(names)}: {why}." for why, names in names_by_reason.items())

    def with_log_z(self, nanoseconds: float = math.inf) -> Method | None:
        """Of the methods that give ln Z, the one that is set up soonest, if within that time."""
        makers = (self._make(name) for name, kind in METHODS.items() if kind.gives_log_z)
        stages = Stages((it for it in makers if isinstance(it, Method)), nanoseconds).until(1)
        return stages[0].method if stages else None

    @cached_property
    def bond_drawer(self) -> BondDrawer:
        return BondDrawer(self.problem.whole)

    def _make(self, name: str) -> Method | str:
        if name not in self._made:
            try:
                self._made.setdefault(name, METHODS[name](self.problem))
            except Unsuited as reason:
                self._made[name] = str(reason)
        return self._made[name]

    def _stages_if_any(self, end: int) -> list[Stage]:
        stages = self._stages = self._stages or Stages(
            method for method in map(self._make, METHODS) if isinstance(method, Method)
        )
        try:
            found = stages.until(end)
        except BaseException:
            # A study that was interrupted must not pass for one that found nothing.
            self._stages = None
            raise
        self._ready |= stages.refusals
        return found


_prepared: "weakref.WeakKeyDictionary[Model, Prepared]" = weakref.WeakKeyDictionary()


def prepared(model: Model | Family) -> Prepared:
    if isinstance(model, Model):
        return _prepared.get(model) or _prepared.setdefault(model, Prepared(Problem(model)))
    if isinstance(model, Family):
        raise ArgumentTypeError(
            "only sample and scan take a family; give one of its members, such as family[0]"
        )
    raise ArgumentTypeError(
        f"the model must be an Ising, Potts or RandomCluster, not a {type(model).__name__}"
    )


def explain(model: Model) -> Explanation:
    """Which method ``method="auto"`` takes for this model, and why.

    Parameters
    ----------
    model
        An `Ising`, `Potts` or `RandomCluster`.

    Returns
    -------
    Explanation
        Its ``method`` serves large batches. It prints as a sentence.

    Examples
    --------
    >>> import gpusw
    >>> gpusw.explain(gpusw.Ising(gpusw.lattice((64, 64)), "critical")).method
    'bond-heat-bath'
    """
    return prepared(model).explanation()
