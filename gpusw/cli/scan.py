"""Estimate over temperatures and sizes."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from gpusw import plots
from gpusw.analysis.estimates import Estimate
from gpusw.api.scan import MAX_POINTS, scan
from gpusw.arguments import one_of, whole_number
from gpusw.cli import options
from gpusw.cli.printing import as_json
from gpusw.errors import ArgumentError
from gpusw.files import replacing

_HIDDEN = ("magnetisation", "magnetisation_squared")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_options(parser, "FIRST:LAST:COUNT, or a list a,b,critical")
    run = options.add_run_options(parser)
    options.add_estimate_options(run)
    run.add_argument("--out", metavar="FILE", help="write the table: .csv or .json")
    run.add_argument("--log-z", action="store_true", help="add ln Z, which takes further samples")


def run(arguments: argparse.Namespace) -> None:
    options.check_outputs(arguments.out, arguments.plot)
    kind = arguments.out and one_of("table format", Path(arguments.out).suffix[1:], ("csv", "json"))
    if arguments.plot:
        plots.check_path(arguments.plot)
    values = _values(options.temperature_text(arguments))
    keywords = options.run_keywords(arguments)
    keywords["p" if arguments.model == "random-cluster" else "beta"] = values
    table = scan(
        options.models(arguments, values[0]),
        n=options.size_of(arguments),
        error=arguments.error,
        observables=arguments.observables,
        **keywords,
    )
    if arguments.log_z:
        table[["log_z", "log_z_error"]] = table.log_z()[["log_z", "log_z_error"]]
    crossings = table.binder_crossings().to_dict("records") if len(table.series) > 1 else []
    points = table.to_dict("records")
    whole = as_json({"seed": points[0]["seed"], "points": points, "binder_crossings": crossings})
    print(whole if arguments.json else _as_text(table, crossings, arguments.observables))
    if arguments.out:
        with replacing(arguments.out) as file:
            file.write((whole if kind == "json" else _as_csv(table)).encode())
    if arguments.plot:
        plots.save(plots.scan(table), arguments.plot)


def _values(text: str) -> list[Any]:
    if ":" not in text:
        return [options.number_or_word(part) for part in text.split(",")]
    try:
        first, last, points = text.split(":")
        ends, number = (float(first), float(last)), int(points)
    except ValueError:
        raise ArgumentError(f"a range is FIRST:LAST:COUNT, as in 0.3:0.6:31, not {text}") from None
    grid = np.linspace(*ends, whole_number("a range's COUNT", number, 1, MAX_POINTS))
    # So that 0.31 in a range is the point that 0.31 in a list is.
    return [float(f"{value:.14g}") for value in grid]


def _as_csv(table: Any) -> str:
    arrays = [name for name in table.columns if np.ndim(table[name].iloc[0])]
    return table.assign(**{name: table[name].map(as_json) for name in arrays}).to_csv(index=False)


def _as_text(table: Any, crossings: list[dict[str, Any]], named: list[str] | None) -> str:
    shown = table[["graph", table.columns[2]]].copy()
    for name in table.columns:
        if f"{name}_error" in table and (named or name not in _HIDDEN):
            shown[name] = list(map(str, map(Estimate, table[name], table[f"{name}_error"])))
    shown["method"] = table["method"]
    lines = [shown.to_string(index=False)]
    for row in crossings:
        beta = Estimate(row["beta"], row["beta_error"])
        lines.append(f"Binder crossing of {row['smaller']} and {row['larger']}: beta {beta}")
    return "\n".join([*lines, f"device {table['device'].iloc[0]}, seed {table['seed'].iloc[0]}"])
