"""How long the chains will take on a model, from its parameters or from a seeded trial.

The constants are fitted to one CPU core. No clock is read, so every machine forecasts alike.
"""

import math

import numpy as np

from gpusw.kernels.run import Rows, Run
from gpusw.methods import BondHeatBath, SpinHeatBath
from gpusw.methods.bond_heat_bath import opening_chances
from gpusw.models.critical import known_critical_coupling
from gpusw.models.forms import Floats, PottsForm
from gpusw.sampling.seeds import key_for
from gpusw.targets.cpu import Cpu

#: Below this `_most_influence`, or above this `spin_branching`, the spin bounds need no trial.
_SURELY_HOT, _SURELY_COLD = 0.8, 1.6
_TRIAL_NANOSECONDS, _TRIAL_SWEEPS = 2e8, (64, 1 << 14)


def bond_nanoseconds(bonds: BondHeatBath) -> float:
    """For one sample."""
    form, graph = bonds.form, bonds.form.graph
    surely, possibly = opening_chances(form.couplings, form.q)
    per_bond = 0.7 + 30 * float(np.mean(possibly - surely**2))
    return 100 + 3 * graph.n_nodes + bonds.first_guess * per_bond * graph.n_edges


def spin_branching(form: PottsForm) -> float:
    """How many sites one unknown site leaves unknown in a sweep, by the Bethe approximation."""
    passes = _influences(form)
    at_sites = form.graph.sums_at_nodes(passes)
    return float((at_sites @ at_sites - 2 * passes @ passes) / max(2 * passes.sum(), 1e-300))


def _most_influence(form: PottsForm) -> float:
    """Dobrushin's measure. Unlike an average, it cannot hide one strong bond or dense cluster."""
    return float(form.graph.sums_at_nodes(_influences(form)).max())


def _influences(form: PottsForm) -> Floats:
    return np.tanh(np.abs(form.bond_couplings) / 2)


def spin_sweeps(spins: SpinHeatBath, affordable: float) -> float:
    """About how many sweeps the spin bounds need; infinity for more than is affordable."""
    form = spins.form
    logarithm = math.log(form.graph.n_nodes * spins.unit) + 3
    if form.q == 2 and (closeness := closeness_to_critical(form)) is not None:
        return logarithm * relaxation_time(form, closeness)
    branching = spin_branching(form)
    if _most_influence(form) < _SURELY_HOT:
        return logarithm * (0.3 + 2 * branching / (1 - branching))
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
    """Run one call's units from a key that no sample uses. Every machine gets the same answer."""
    n_sites = spins.form.graph.n_nodes
    units = spins.units_per_call if n_sites < 1 << 16 else 1
    most = _TRIAL_NANOSECONDS / (spins.sweep_nanoseconds * spins.units_per_call)
    limit = int(min(affordable, np.clip(most, *_TRIAL_SWEEPS)))
    items = np.empty((units * spins.unit, n_sites), spins.problem.dtype)
    for sweeps in (limit // 64 + 1, limit // 8 + 1, limit + 1):
        run = Run(key_for(0, "trial"), np.arange(units), sweeps, np.zeros(units, np.int64), sweeps)
        spins.attempt(Cpu(1), run, Rows(items, 0, len(items), n_sites, 0, 1), units)
        if run.met.all():
            return 1.1 * run.met.max()
    return math.inf
