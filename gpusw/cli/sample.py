"""Draw exact samples, and print estimates with standard errors."""

import argparse
import dataclasses

import numpy as np

from gpusw import plots
from gpusw.analysis.estimates import Estimates
from gpusw.api.estimate import estimate
from gpusw.api.sample import sample
from gpusw.cli import options
from gpusw.cli.printing import as_json
from gpusw.errors import ArgumentError
from gpusw.models import Ising, Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_options(parser, "a number, or critical")
    run = options.add_run_options(parser)
    options.add_estimate_options(run)
    run.add_argument("--bonds", action="store_true", help="keep a spin model's bonds too")


def run(arguments: argparse.Namespace) -> None:
    options.check_outputs(arguments.plot)
    if arguments.plot:
        plots.check_path(arguments.plot)
    model, n = options.one_model(arguments), options.size_of(arguments)
    keywords = options.run_keywords(arguments)
    if not arguments.plot:
        wanted = {"error": arguments.error, "observables": arguments.observables}
        return _print(estimate(model, n, **wanted, **keywords), model, arguments.json)
    if n is None:
        raise ArgumentError("--error keeps no samples; give -n")
    samples = sample(model, n, bonds=arguments.bonds, **keywords)
    _print(samples.estimates(arguments.observables), model, arguments.json)
    plots.save(plots.overview(samples), arguments.plot)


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
