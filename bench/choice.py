"""How close ``method="auto"`` comes to the fastest method, for large batches on one thread.

Run ``python -m bench.choice``. A dash marks a method that cannot serve or did not coalesce.
"""

import argparse

import gpusw
from bench import timing
from bench import workloads as w
from gpusw.methods import METHODS
from gpusw.sampling.choice import options

GRID = [
    *(w.torus(64, 64, beta=beta) for beta in (0.05, 0.2, 0.35, 0.39, 0.41, 0.43, 0.5, 1)),
    *(w.torus(16, 16, beta=beta) for beta in (0.2, 0.38, 0.42, "critical", 0.5)),
    *(w.torus(8, 8, beta=beta) for beta in (0.1, 0.3, "critical", 0.55)),
    *(w.torus(4, 4, beta=beta) for beta in (0.1, 0.6)),
    *(w.torus(16, 16, 16, beta=beta) for beta in (0.1, 0.2, 0.215, 0.25)),
    *(w.torus(2000, beta=beta) for beta in (0.2, 2)), w.torus(200, 4, beta=0.4),
    *(w.square("triangular", 32, beta, kind="triangular") for beta in (0.2, 0.26)),
    *(w.square("fixed boundary", 32, beta, boundary="fixed") for beta in (0.4, 0.45, 0.6)),
    *(w.square("field 0.2", 32, beta, 0.2) for beta in (0.3, 0.45, 0.7)),
    *(w.potts(3, 32, beta) for beta in (0.1, 0.3, 0.6, "critical", 1.5)),
    *(w.potts(10, 32, beta) for beta in (0.2, 1)), w.potts(3, 32, 0.5, -1), w.potts(3, 6, 1),
    *(w.random_bonds((32, 32), beta, "positive") for beta in (0.1, 0.3, 0.45, 0.7)),
    *(w.random_bonds((100, 8), beta, "±J") for beta in (0.2, 0.4, 2)),
    *(w.scale_free(2000, beta) for beta in (0.02, 0.08, 0.5)),
    w.dense(14, 0.5), w.dense(22, 0.02), w.dense(100, 0.01), w.bonds(2, 8), w.bonds(3, 3),
]  # fmt: skip


def rate(model: gpusw.models.Model, method: str, seconds: float) -> float:
    prepared = options(model).get(method)
    if isinstance(prepared, str):
        return 0
    # A hundredth of the default limit is still far slower than any method that competes.
    limit = max(prepared.default_max_sweeps // 100, 1000)
    try:
        return timing.sampling_rate(model, seconds, method=method, max_sweeps=limit)
    except gpusw.NotCoalescedError:
        return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the models whose names hold this text")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each rate")
    arguments = parser.parse_args()
    timing.header("Samples/s", *METHODS, "auto takes", "Best over auto")
    worst = 1.0
    for workload in GRID:
        if arguments.only in workload.name:
            model = workload.make()
            rates = {method: rate(model, method, arguments.seconds) for method in METHODS}
            chosen = gpusw.explain(model).method
            gap = max(rates.values()) / (rates[chosen] or float("nan"))
            timing.row(workload.name, *(each or "-" for each in rates.values()), chosen, gap)
            worst = max(gap, worst)
    print(f"\nAt worst, the best method is {worst:.2f} times as fast as auto's.")


if __name__ == "__main__":
    main()
