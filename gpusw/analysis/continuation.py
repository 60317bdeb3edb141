"""Which Markov steps continue an exact sample, and how many. The model alone decides."""

from dataclasses import dataclass

from gpusw.analysis.batch import spin_gauge
from gpusw.methods import Elimination, SpinHeatBath, Tree
from gpusw.methods.plain_steps import HeatBathStepper, Stepper, SwendsenWangStepper, WolffStepper
from gpusw.models import Model, SpinModel
from gpusw.models.reductions import Unsuited
from gpusw.sampling.choice import closeness_to_critical, options, relaxation_time

STEPPERS: dict[str, type[Stepper]] = {
    kind.name: kind for kind in (HeatBathStepper, SwendsenWangStepper, WolffStepper)
}
#: A chain's steps may cost this many times its exact start.
_STEPS_PER_START = 12
_FEWEST_ROUNDS, _MOST_ROUNDS = 16, 4096
#: Single-site steps beat cluster steps while they relax within this many sweeps.
_SLOWEST_HEAT_BATH = 60


@dataclass(frozen=True)
class Continuation:
    """Each chain is measured ``rounds`` times, ``stride`` steps apart, beginning at its start."""

    kind: str
    stride: int
    rounds: int

    @property
    def steps(self) -> int:
        return self.stride * (self.rounds - 1)


def continuation_for(model: Model, method_name: str) -> Continuation | None:
    if not isinstance(model, SpinModel) or method_name in (Elimination.name, Tree.name):
        return None
    method = options(model).method(method_name)
    for kind, stride in _candidates(model):
        try:
            stepper = options(model).stepper(kind)
        except Unsuited:
            continue
        start = method.cost(2 * method.first_guess) / method.unit
        rounds = (
            _STEPS_PER_START
            * start
            / (stride * stepper.step_nanoseconds + spin_gauge(model).nanoseconds)
        )
        return Continuation(kind.name, stride, int(min(max(rounds, _FEWEST_ROUNDS), _MOST_ROUNDS)))
    return None


def _candidates(model: SpinModel) -> list[tuple[type[Stepper], int]]:
    """Kinds of step, best first, with about the number that decorrelates the magnetisation."""
    form = options(model).problem.whole
    candidates: list[tuple[type[Stepper], int]] = [(SwendsenWangStepper, 1), (HeatBathStepper, 8)]
    closeness = closeness_to_critical(form)
    if closeness is None:
        return candidates[:: -1 if options(model).choice().method == SpinHeatBath.name else 1]
    if closeness > 0.95:
        axes = sum(side > 1 for side in form.graph.shape[:3]) if form.graph.geometry else 2
        exponent = 0.3 if axes == 3 and form.graph.n_edges > 2 * form.graph.n_nodes else 0.1
        candidates.insert(0, (WolffStepper, round(form.graph.n_nodes**exponent)))
    # The ordered phase relaxes like the disordered one at twice the distance from the point.
    sweeps = relaxation_time(form, min(closeness, max(0, 1 - 2 * (closeness - 1))))
    if sweeps < _SLOWEST_HEAT_BATH:
        candidates.insert(0, (HeatBathStepper, max(4, round(sweeps))))
    return candidates
