"""Refit the table of what Markov steps cost, which is `COSTS` in gpusw/steps/costs.py.

Run ``python -m bench.step_costs``. Times are one thread's CPU time, with the kernels compiled.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import nnls

import gpusw
from gpusw.analysis.batch import Batch
from gpusw.analysis.continued import CountedBatch
from gpusw.analysis.observables import resolve
from gpusw.analysis.tally import Tally
from gpusw.kernels.run import Rows
from gpusw.steps.costs import COSTS, Costs
from gpusw.steps.routes import exact_prices
from gpusw.steps.steppers import MultiClusterStepper, stepper_for
from gpusw.targets.cpu import Cpu

LATTICES = [
    ((16, 16), "critical"),
    ((32, 32), 0.2),
    ((64, 64), 0.3),
    ((64, 64), "critical"),
    ((64, 64), 0.7),
    ((128, 128), "critical"),
    ((12, 12, 12), 0.25),
    ((16, 16, 16), "critical"),
]
STATES, STEPS = 512, 8
CPU = Cpu(1)


def nanoseconds(call: Callable[[], object]) -> float:
    """The least of three runs."""
    times = []
    for _ in range(3):
        began = time.process_time_ns()
        call()
        times.append(time.process_time_ns() - began)
    return min(times)


def states_of(model: gpusw.Ising, count: int) -> Rows:
    spins = gpusw.sample(model, 4, rng=1, device="cpu", threads=1).spins.reshape(4, -1)
    return Rows(np.repeat(spins, count // 4, axis=0), 0, count, spins.shape[1], 1, -2)


def pause_and_step(model: gpusw.Ising, kind: str, count: int) -> tuple[float, float]:
    """For each state: a launch of no steps, and each step."""
    stepper, rows = stepper_for(model, kind), states_of(model, count)
    pause = nanoseconds(lambda: stepper.advance(CPU, 1, rows, 0))
    whole = nanoseconds(lambda: stepper.advance(CPU, 1, rows, STEPS))
    return pause / count, (whole - pause) / (count * STEPS)


def fit(terms: list[list[float]], times: list[float]) -> list[float]:
    """By least squares in the relative error."""
    return list(nnls(np.array(terms) / np.array(times)[:, None], np.ones(len(times)))[0])


def per_element(models: list[gpusw.Ising], kind: str, count: int) -> float:
    sizes = [[model.graph.n_nodes + model.graph.n_edges] for model in models]
    return fit(sizes, [pause_and_step(model, kind, count)[1] for model in models])[0]


def flood_terms(model: gpusw.Ising) -> list[float]:
    stepper = stepper_for(model, MultiClusterStepper.name)
    assert isinstance(stepper, MultiClusterStepper)
    slots = stepper.fan * model.graph.n_nodes
    return [model.graph.n_edges, stepper.scaling.seeds, slots * stepper.scaling.passes]


def counted_state(model: gpusw.Ising) -> float:
    rounds, tally = 64, Tally(model, resolve(model, None), STATES)
    counts = np.ones((STATES, rounds), np.int32)

    def measure() -> None:
        tally.measure(CountedBatch(model, counts, counts), 0, STATES, rounds=rounds)

    return nanoseconds(measure) / counts.size


def labelling_bond(model: gpusw.Ising) -> float:
    samples = gpusw.sample(model, 64, rng=1, bonds=True, device="cpu", threads=1)
    return nanoseconds(lambda: samples.estimate("largest_cluster")) / (64 * model.graph.n_edges)


def empty_round() -> float:
    model = gpusw.Ising(gpusw.lattice((2, 2)), 0.1)
    stepper, rows = stepper_for(model, "heat-bath"), states_of(model, 128)
    tally = Tally(model, resolve(model, None), rows.n_rows)

    def one_round() -> None:
        stepper.advance(CPU, 1, rows, 1)
        tally.measure(Batch(model, CPU, rows.items, None), 0, rows.n_rows)

    return nanoseconds(one_round)


def forecast_unit() -> float:
    ratios, n = [], 2048
    for beta in (0.3, "critical", 0.6):
        model = gpusw.Ising(gpusw.lattice((32, 32)), beta)
        spent = nanoseconds(partial(gpusw.sample, model, n, rng=1, device="cpu", threads=1))
        ratios.append(spent * COSTS.forecast_unit / exact_prices(model, "auto", 0).late / n)
    return float(np.median(ratios))


def main() -> None:
    models = [gpusw.Ising(gpusw.lattice(shape), beta) for shape, beta in LATTICES]
    pauses, floods = zip(
        *(pause_and_step(model, MultiClusterStepper.name, STATES) for model in models), strict=True
    )
    flood_bond, flood_seed, flood_pass = fit([flood_terms(it) for it in models], list(floods))
    fitted = Costs(
        flood_bond=flood_bond,
        flood_seed=flood_seed,
        flood_pass=flood_pass,
        heat_bath_element=per_element(models, "heat-bath", 64),
        swendsen_wang_element=per_element(models, "swendsen-wang", 16),
        packing_site=fit([[it.graph.n_nodes] for it in models], list(pauses))[0],
        counted_state=counted_state(models[0]),
        labelling_bond=labelling_bond(models[3]),
        round=empty_round(),
        forecast_unit=forecast_unit(),
    )
    print("| Cost | In the table, ns | Measured, ns |\n|---|---|---|")
    for name, old, new in zip(Costs._fields, COSTS, fitted, strict=True):
        print(f"| {name} | {old:.2g} | {new:.2g} |")


if __name__ == "__main__":
    main()
