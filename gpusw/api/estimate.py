"""`estimate`: means and standard errors, without keeping the samples."""

import dataclasses
import functools
import warnings
from typing import TYPE_CHECKING

import numpy as np

from gpusw.analysis.continued import COUNTED_BYTES, ways_for
from gpusw.analysis.estimates import Estimates
from gpusw.analysis.observables import Wanted, resolve
from gpusw.analysis.rare_phases import RarePhases
from gpusw.analysis.spectrum import Spectrum
from gpusw.analysis.streaming import Recipe, measure_range
from gpusw.analysis.tally import Tally
from gpusw.arguments import finite_number, whole_number
from gpusw.errors import ArgumentError
from gpusw.kernels.randomness import MAX_SAMPLES
from gpusw.models import Model
from gpusw.models.forms import Floats
from gpusw.runs.ranges import Cuts, map_ranges
from gpusw.sampling.progress import Progress, Report, reporting
from gpusw.sampling.request import COMPONENTS, Origin, Request
from gpusw.sampling.seeds import Rng, seed_from
from gpusw.steps.planning import Spread, plan_for
from gpusw.steps.routes import Plan
from gpusw.steps.steppers import stepper_for
from gpusw.targets.devices import target_for

if TYPE_CHECKING:
    from distributed import Client

#: An error this many times the one that was asked for is no chance misjudgement by the pilot.
_FAR_ABOVE = 2
#: A range of chains fills a vector of states, unless that takes more memory than this.
_VECTOR_BYTES = 1 << 28


def estimate(
    model: Model,
    n: int | None = None,
    *,
    error: float | None = None,
    observables: Wanted = None,
    rng: Rng = None,
    method: str = "auto",
    device: str = "auto",
    threads: int | None = None,
    max_sweeps: int | None = None,
    on_device: bool = False,
    components: str = COMPONENTS[0],
    progress: Progress = None,
    client: "Client | None" = None,
) -> Estimates:
    """Estimate observables from exact samples, in memory that does not grow with their number.

    Parameters
    ----------
    model
        An `Ising`, `Potts` or `RandomCluster`.
    n
        The number of independent samples. They are those that `sample` gives for the same seed.
    error
        In place of ``n``: the standard error wanted on the first observable. A pilot sets the
        size of the run. Exact samples may then be continued by Markov steps, whose every state has
        the exact law; the errors come from whole chains, which are independent. Unless the model
        rules out a rare phase, the run is long enough that one cannot hide from it.
    observables
        Names, functions that map a batch of samples to a number or an array for each, or a
        mapping from names to either.
    on_device
        Whether those functions get CuPy arrays on a GPU.
    rng, method, device, threads, max_sweeps, components, progress, client
        As in `sample`.

    Returns
    -------
    Estimates
        A mapping from each observable's name to its value and standard error.

    Warns
    -----
    RuntimeWarning
        If the run ends with more than twice the ``error`` that was asked for.

    Examples
    --------
    >>> import gpusw
    >>> model = gpusw.Ising(gpusw.lattice((16, 16)), "critical")
    >>> energy = gpusw.estimate(model, 1000, rng=1)["energy"]
    >>> abs(energy.value - -1.45306) < 4 * energy.error
    True
    """
    request = Request(model, seed_from(rng), method, device, threads, max_sweeps, components)
    recipe = Recipe(resolve(model, observables), checked_size(n, error), on_device=on_device)
    with reporting(progress) as report:
        return run_recipe(request, recipe, error, client, report)[0]


def checked_size(n: int | None, error: float | None) -> int:
    if (n is None) == (error is None):
        raise ArgumentError("give either n, the number of samples, or the error that is wanted")
    if error is not None and finite_number("error", error) <= 0:
        raise ArgumentError(f"error must be above 0, not {error}")
    return 1 if n is None else whole_number("the number of samples (n)", n, 1, MAX_SAMPLES)


def run_recipe(
    request: Request, recipe: Recipe, error: float | None, client: "Client | None", report: Report
) -> tuple[Estimates, Spectrum | None]:
    """With an ``error``, pilots replace the recipe's size."""
    model, device = request.single_model, None
    if recipe.on_device:
        # Only a cluster's workers need have the device that is named.
        device = target_for(request.device if client is None else "auto", request.threads)
    rare_phases = RarePhases(model, thorough=error is not None, device=device)
    plan = Plan(recipe.n, recipe.continuation)
    if error is not None:
        pilot = functools.partial(_pilot, request, recipe, rare_phases, client)
        exact, route = ways_for(request, recipe.observables)
        plan = plan_for(error, exact, route, pilot)
        recipe = dataclasses.replace(recipe, n=plan.n, continuation=plan.continuation)
    tally, origin = _tally(request, recipe, client, report)
    going_on = plan.continuation
    found = Estimates(
        tally.estimates(model, rare_phases, plan.draws),
        n=plan.n,
        seed=request.seed,
        method=origin.method,
        device=origin.device,
        steps=going_on.steps if going_on else 0,
        step_kind=going_on.kind if going_on else None,
        model=str(model),
    )
    if error is not None:
        _warn_if_far_above(found, error)
    return found, tally.spectrum


def _pilot(
    request: Request, recipe: Recipe, rare_phases: RarePhases, client: "Client | None", plan: Plan
) -> Spread:
    """Measure the first observable on samples that are no part of the run."""
    name, first = next(iter(recipe.observables.items()))
    aside = dataclasses.replace(request, purpose=(*request.purpose, "pilot"))
    trial = Recipe({name: first}, plan.n, plan.continuation, on_device=recipe.on_device)
    tally, _ = _tally(aside, trial, client, lambda done, total: None)
    error = _worst(tally.jackknifed(request.single_model, first).error)
    return Spread(error, rare_phases.reach(first, tally.means(first)))


def _warn_if_far_above(found: Estimates, error: float) -> None:
    """Running on would be a remedy that only the runs with rare values get, and so would bias."""
    name, first = next(iter(found.items()))
    if (ratio := _worst(first.error) / error) > _FAR_ABOVE:
        warnings.warn(
            f"the error on {name} is {ratio:.1f} times the {error:g} that was asked for: the run "
            "met rare values that its pilot had not. Ask for a smaller error to lengthen both",
            RuntimeWarning,
            stacklevel=4,
        )


def _worst(errors: Floats | float) -> float:
    """NaN only if all are."""
    return float(np.fmax.reduce(np.ravel(errors), initial=np.nan))


def _tally(
    request: Request, recipe: Recipe, client: "Client | None", report: Report
) -> tuple[Tally, Origin]:
    tally, origin = recipe.tally(request), Origin()
    work, cuts = functools.partial(measure_range, recipe), _cuts(request, recipe, tally)
    report(0, recipe.n)
    for finished in map_ranges(
        request, work, range(recipe.n), cuts, client, lambda done: report(done, recipe.n)
    ):
        for chunks in finished.result:
            tally.add(chunks)
        origin = origin.merged(finished.origin)
    return tally, origin


def _cuts(request: Request, recipe: Recipe, tally: Tally) -> Cuts:
    if (going_on := recipe.continuation) is None:
        return Cuts(tally.row_bytes, tally.chunk)
    stepper = stepper_for(request.single_model, going_on.kind)
    row_bytes = tally.row_bytes + going_on.branches * COUNTED_BYTES
    vector = max(stepper.together // going_on.branches, tally.chunk)
    stepping = going_on.steps * stepper.step_nanoseconds
    return Cuts(
        row_bytes,
        step=vector if vector * row_bytes <= _VECTOR_BYTES else tally.chunk,
        effort=1 + stepping / request.method_at(recipe.n - 1).rough_nanoseconds,
    )
