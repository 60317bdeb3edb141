"""Draw exact samples, and print estimates with standard errors."""

import argparse
import dataclasses

import numpy as np

from gpusw import plots
from gpusw.analysis.estimates import Estimates
from gpusw.analysis.observables import resolve
from gpusw.api.estimate import checked_size, estimate
from gpusw.api.sample import sample
from gpusw.api.samples import check_measurable
from gpusw.cli import options
from gpusw.errors import ArgumentError
from gpusw.models import Ising, Model, RandomCluster
from gpusw.runs.json_text import as_json

#: A picture shows a run's first samples: at most this many, or bytes.
_DRAWN_SAMPLES, _DRAWN_BYTES = 100_000, 1 << 26


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_options(parser, "a number, or critical")
    run = options.add_run_options(parser)
    options.add_estimate_options(run)
    run.add_argument("--bonds", action="store_true", help="keep a spin model's bonds too")
    run.add_argument("--out", metavar="FILE", help="keep the samples: .zarr, .npz, .npy or .csv")


def run(arguments: argparse.Namespace) -> None:
    options.check_plot(arguments.plot)
    if arguments.bonds and arguments.out is None and arguments.plot is None:
        raise ArgumentError("--bonds needs --out or --plot")
    model, n = options.one_model(arguments), options.size_of(arguments)
    checked_size(n, arguments.error)
    wanted = resolve(model, arguments.observables)
    if arguments.out is not None:
        if n is None:
            raise ArgumentError("--error keeps no samples; with --out, give -n")
        check_measurable(wanted, arguments.bonds or isinstance(model, RandomCluster))
    sample_bytes = model.graph.n_nodes + model.graph.n_edges
    drawn = max(1, min(_DRAWN_SAMPLES, _DRAWN_BYTES // sample_bytes))

    with options.running(arguments, "sampling") as keywords:
        if n is not None and arguments.out is not None:
            samples = sample(model, n, bonds=arguments.bonds, out=arguments.out, **keywords)
            estimates = samples.estimates(arguments.observables)
        elif n is not None and arguments.plot and n <= drawn and arguments.observables is None:
            samples = sample(model, n, bonds=arguments.bonds, **keywords)
            estimates = samples.estimates()
        else:
            estimates = estimate(
                model, n, error=arguments.error, observables=arguments.observables, **keywords
            )
            if arguments.plot:
                keywords |= {"rng": estimates.seed, "progress": None, "bonds": arguments.bonds}
                samples = sample(model, min(estimates.n, drawn), **keywords)
    _print(estimates, model, arguments.json)
    if arguments.plot:
        plots.save(plots.overview(samples[:drawn]), arguments.plot)


def _print(estimates: Estimates, model: Model, in_json: bool) -> None:
    found = dict(estimates)
    if isinstance(model, Ising) and model.values[0] == 0 and "magnetisation" in found:
        # What users of 0/1 networks ask for first.
        m, sites = found["magnetisation"], model.graph.n_nodes
        found = {
            "sum": dataclasses.replace(m, value=m.value * sites, error=m.error * sites)
        } | found
    if not in_json:
        with np.printoptions(precision=4, suppress=True):
            return print(dataclasses.replace(estimates, estimates=found))
    how = ("method", "device", "seed", "n", "steps", "step_kind")
    values = {name: dataclasses.asdict(estimate) for name, estimate in found.items()}
    print(as_json({key: getattr(estimates, key) for key in how} | {"estimates": values}))
