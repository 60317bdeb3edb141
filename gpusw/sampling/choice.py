"""Which method serves a model, and which is fastest. The choice depends on the model alone."""

import math
import weakref
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpusw.arguments import one_of
from gpusw.errors import ArgumentError, ArgumentTypeError
from gpusw.kernels.run import Rows, Run
from gpusw.methods import METHODS, BondHeatBath, Elimination, Method, SpinHeatBath, Tree
from gpusw.methods import elimination_order as orders
from gpusw.methods.plain_steps import BondDrawer, Stepper
from gpusw.models import Model
from gpusw.models.critical import known_critical_coupling
from gpusw.models.forms import PottsForm
from gpusw.models.reductions import Problem, Unsuited
from gpusw.sampling.driver import Schedule
from gpusw.sampling.seeds import key_for
from gpusw.targets.cpu import Cpu

#: Elimination competes on speed if its tables are built in about a tenth of a second.
_QUICK_ENTRIES, _QUICK_SITES, _SEARCHED_SITES = 6_000_000, 5000, 300
#: Outside this range of `_branching`, the spin bounds' fate is clear without a trial.
_SURELY_HOT, _SURELY_COLD = 0.6, 1.6
_TRIAL_NANOSECONDS = 1e9
_MAX_TRIAL_SITES = 1 << 16


@dataclass(frozen=True)
class Explanation:
    """The method that ``method="auto"`` takes, and why."""

    method: str
    reason: str

    def __str__(self) -> str:
        return f"{self.method}: {self.reason}"


class Options:
    """One model's methods, each prepared once."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.schedules: dict[Hashable, Schedule] = {}
        self._methods: dict[str, Method | str] = {}
        self._steppers: dict[type[Stepper], Stepper] = {}
        self._choice: Explanation | None = None

    def get(self, name: str) -> Method | str:
        """The method, or why it cannot serve."""
        if name not in self._methods:
            try:
                self._methods[name] = METHODS[name](self.problem)
            except Unsuited as reason:
                self._methods[name] = str(reason)
        return self._methods[name]

    @cached_property
    def bond_drawer(self) -> BondDrawer:
        return BondDrawer(self.problem.whole)

    def stepper(self, kind: type[Stepper]) -> Stepper:
        """Raises `Unsuited` if this kind of step cannot serve."""
        if kind not in self._steppers:
            self._steppers[kind] = kind(self.problem)
        return self._steppers[kind]

    def serving(self) -> list[str]:
        return [name for name in METHODS if isinstance(self.get(name), Method)]

    def method(self, name: str) -> Method:
        one_of("method", name, ["auto", *METHODS])
        method = self.get(self.choice().method if name == "auto" else name)
        if isinstance(method, str):
            others = ", ".join(self.serving()) or "none"
            raise ArgumentError(
                f"{name} cannot serve this model: {method}. Those that can: {others}"
            )
        return method

    def choice(self) -> Explanation:
        self._choice = self._choice or self._choose()
        return self._choice

    def _choose(self) -> Explanation:
        spins = self.get(SpinHeatBath.name)
        rivals = sorted(self._rivals(), key=lambda rival: rival[0])
        if isinstance(spins, SpinHeatBath):
            affordable = rivals[0][0] * spins.unit / spins.sweep_nanoseconds if rivals else math.inf
            sweeps = _spin_sweeps(spins, affordable)
            if sweeps < affordable:
                manner = ", 32 replicas to a word" if spins.is_sliced else ""
                reason = f"the model is hot enough for single-site bounds to meet soon{manner}"
                return Explanation(spins.name, reason)
        if rivals:
            return rivals[0][1]
        if isinstance(self.get(Elimination.name), Method):
            reason = "no coupling is likely to coalesce, but the tables of a direct sampler fit"
            return Explanation(Elimination.name, reason)
        if isinstance(spins, Method):
            return Explanation(spins.name, "it is the only method that applies, and it may stall")
        reasons = "; ".join(f"{name}: {self.get(name)}" for name in METHODS)
        raise ArgumentError(f"no method can serve this model. {reasons}")

    def _rivals(self) -> Iterator[tuple[float, Explanation]]:
        """Methods that work at any temperature, with their nanoseconds for a sample."""
        if isinstance(bonds := self.get(BondHeatBath.name), Method):
            reason = "the model has a random-cluster form, whose bounds meet at any temperature"
            yield bonds.cost(bonds.first_guess) * 0.7, Explanation(bonds.name, reason)
        if isinstance(tree := self.get(Tree.name), Method):
            yield tree.cost(1), Explanation(tree.name, "no component has more than one cycle")
        if self.has_quick_tables() and isinstance(direct := self.get(Elimination.name), Method):
            reason = "the graph is small or narrow enough to be sampled directly from tables"
            yield direct.cost(1), Explanation(direct.name, reason)

    def has_quick_tables(self) -> bool:
        try:
            form = self.problem.free
        except Unsuited:
            return False
        graph = form.graph
        if graph.n_nodes > _QUICK_SITES:
            return False
        is_sparse = graph.n_edges < 1.25 * graph.n_nodes
        search = is_sparse or (graph.n_nodes <= _SEARCHED_SITES and graph.geometry is None)
        order = graph.derived(orders.best_order if search else orders.plain_order)
        return order is not None and orders.entries(order, form.q) * (form.q - 1) <= _QUICK_ENTRIES


_options: "weakref.WeakKeyDictionary[Any, Options]" = weakref.WeakKeyDictionary()


def options(model: Model) -> Options:
    if not isinstance(model, Model):
        raise ArgumentTypeError(
            f"the model must be an Ising, Potts or RandomCluster, not a {type(model).__name__}"
        )
    return _options.get(model) or _options.setdefault(model, Options(Problem(model)))


def explain(model: Model) -> Explanation:
    """Which method ``method="auto"`` takes for this model, and why.

    Examples
    --------
    >>> import gpusw
    >>> gpusw.explain(gpusw.Ising(gpusw.lattice((64, 64)), "critical")).method
    'bond-heat-bath'
    """
    return options(model).choice()


def _branching(form: PottsForm) -> float:
    """How many sites one unknown site leaves unknown in a sweep, by the Bethe approximation."""
    passes = np.repeat(np.tanh(np.abs(form.bond_couplings) / 2), 2)
    at_sites = np.bincount(form.graph.edges.ravel(), passes)
    return float((at_sites @ at_sites - passes @ passes) / max(passes.sum(), 1e-300))


def _spin_sweeps(spins: SpinHeatBath, affordable: float) -> float:
    """About how many sweeps the spin bounds need; infinity for more than is affordable."""
    form = spins.form
    logarithm = math.log(form.graph.n_nodes * spins.unit) + 3
    if form.q == 2 and (closeness := closeness_to_critical(form)) is not None:
        return logarithm * relaxation_time(form, closeness)
    branching = _branching(form)
    if branching < _SURELY_HOT or form.graph.n_nodes > _MAX_TRIAL_SITES:
        return logarithm * (0.3 + 2 * branching / (1 - branching)) if branching < 0.9 else math.inf
    if (branching > _SURELY_COLD and form.fields is None) or affordable < logarithm / 2:
        return math.inf
    return _trial(spins, affordable)


def closeness_to_critical(form: PottsForm) -> float | None:
    """Beta as a share of the critical beta, for a plain ferromagnet where that is known."""
    if form.fields is not None or form.clamps or form.couplings.ndim or form.couplings < 0:
        return None
    critical = known_critical_coupling(form.graph, form.q)
    return None if critical is None else float(form.couplings) / critical


def relaxation_time(form: PottsForm, closeness: float) -> float:
    """The heat bath's relaxation time on an Ising lattice, at this share of the critical beta."""
    if closeness > 1:
        return math.inf
    assert form.graph.geometry is not None
    sides = [side for side in form.graph.geometry.sides if side > 1]
    exponent = 2.0 if len(sides) == 2 else 1.3
    bulk = 0.3 + 0.7 * closeness / max(1 - closeness, 1e-9) ** exponent
    return 1 / (1 / bulk + 1 / (1.5 * min(sides) ** 2.1))


def _trial(spins: SpinHeatBath, affordable: float) -> float:
    """Run a few units from a key that no sample uses. Every machine gets the same answer."""
    most = _TRIAL_NANOSECONDS / (spins.sweep_nanoseconds * spins.units_per_call)
    limit, units, n_sites = int(min(affordable, most, 1 << 14)), 4, spins.form.graph.n_nodes
    items = np.empty((units * spins.unit, n_sites), spins.problem.dtype)
    for sweeps in (limit // 64 + 1, limit // 8 + 1, limit + 1):
        run = Run(key_for(0, "trial"), np.arange(units), sweeps, np.zeros(units, np.int64), sweeps)
        spins.attempt(Cpu(1), run, Rows(items, 0, len(items), n_sites, 0, 1), units)
        if run.met.all():
            return 1.1 * run.met.max()
    return math.inf
