"""What a model's parameters tell of its phases."""

import numpy as np

from gpusw.methods.relaxation import SURELY_HOT, most_influence
from gpusw.models.critical import known_critical_coupling
from gpusw.models.forms import ClusterForm, PottsForm
from gpusw.models.reductions import Problem, Unsuited

#: With more colours, a plane lattice's transition is of first order.
MOST_CONTINUOUS_COLOURS = 4
#: A longer lattice can hold a pair of domain walls across it.
_MOST_ELONGATION = 2


def clusters_of(problem: Problem) -> ClusterForm | None:
    """None unless the model is a ferromagnet whose fields pull one way, or can be made one."""
    try:
        return problem.clusters
    except Unsuited:
        return None


def has_one_phase(problem: Problem) -> bool:
    """Whether it is hot by Dobrushin's condition, or a lattice that has not ordered."""
    closeness = closeness_to_continuous_transition(problem)
    return (closeness is not None and closeness <= 1 + 1e-9) or (
        most_influence(problem.whole) < SURELY_HOT
    )


def has_plain_phases(problem: Problem) -> bool:
    """Whether it has one phase, or one for each colour and no others."""
    if closeness_to_continuous_transition(problem) is not None and is_compact(problem.whole):
        return True
    return has_one_phase(problem)


def is_compact(form: PottsForm) -> bool:
    assert form.graph.geometry is not None
    sides = [side for side in form.graph.geometry.sides if side > 1]
    return max(sides) <= _MOST_ELONGATION * min(sides)


def closeness_to_continuous_transition(problem: Problem) -> float | None:
    """The coupling as a share of the critical one, on a lattice where that is known."""
    form = problem.whole
    if form.q > MOST_CONTINUOUS_COLOURS or form.couplings.ndim:
        return None
    critical = known_critical_coupling(form.graph, form.q)
    if critical is None or clusters_of(problem) is None:
        return None
    return float(np.abs(form.couplings)) / critical
