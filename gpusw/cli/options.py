"""Options that several commands share, and the models that they describe."""

import argparse
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from gpusw import plots
from gpusw.arguments import finite_array, import_extra, whole_number
from gpusw.cli import graph_options, messages
from gpusw.errors import ArgumentError, ClusterError
from gpusw.files import check_writable
from gpusw.methods import METHODS
from gpusw.models import Family, Ising, Model, Potts, RandomCluster
from gpusw.models.ising import Instance
from gpusw.sampling.request import COMPONENTS
from gpusw.targets.devices import why_no_cuda

log = logging.getLogger("gpusw")
_CONNECT_SECONDS = 10
_LONGEST_RANGE = 100_000
_RANGE = re.compile(r"[-+.\deE]*:[^/\\]*")
#: Options, and the only models that take them.
_ONLY_FOR = {
    "values": ("ising",), "diagonal": ("ising",), "q": ("potts", "random-cluster"),
    "beta": ("ising", "potts"), "coupling": ("ising", "potts"), "field": ("ising", "potts"),
    "clamp": ("ising", "potts"), "temperature": ("ising", "potts"), "p": ("random-cluster",),
}  # fmt: skip


def add_model_options(parser: argparse.ArgumentParser, temperature: str) -> None:
    graph_options.add_graph_options(parser)
    model = parser.add_argument_group("model")
    model.add_argument("--model", choices=("ising", "potts", "random-cluster"), default="ising")
    heat = model.add_mutually_exclusive_group()
    heat.add_argument("--beta", help=f"inverse temperature: {temperature}")
    heat.add_argument("-T", "--temperature", help="1 / beta; as --beta")
    model.add_argument("-p", "--p", help="for random-cluster, the bond probability; as --beta")
    model.add_argument("-q", "--q", type=float, help="the number of colours, or the cluster weight")
    model.add_argument("-J", "--coupling", type=float, help="default 1; positive favours agreement")
    model.add_argument("--field", metavar="H|FILE", help="a number; q of them, a,b,c; or a file")
    model.add_argument(
        "--clamp", action="append", metavar="LABEL=VALUE|FILE", help="hold nodes; may be repeated"
    )
    model.add_argument("--values", choices=("-1,1", "0,1"), metavar="0,1", help="if not -1,1")
    model.add_argument("--diagonal", choices=("ignore", "field"), help="what self loops mean")


def add_run_options(parser: argparse.ArgumentParser, method: str = "auto") -> Any:
    run = parser.add_argument_group("run")
    run.add_argument("--seed", type=int, help="default: a fresh one, which is printed")
    run.add_argument("--method", choices=("auto", *METHODS), default=method)
    run.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    run.add_argument("--threads", type=int, help="CPU threads (default: all)")
    run.add_argument("--max-sweeps", type=count, help="how far back a sample may start")
    run.add_argument("--json", action="store_true", help="print one JSON object")
    run.add_argument("--plot", metavar="FILE", help="draw a picture: .png, .pdf or .svg")
    return run


def add_estimate_options(run: Any) -> None:
    size = run.add_mutually_exclusive_group()
    size.add_argument("-n", "--samples", dest="n", type=count, help="default: 1000")
    size.add_argument("--error", type=float, help="standard error wanted on the first observable")
    run.add_argument("--observables", metavar="A,B", type=names, help="default: the standard ones")
    run.add_argument(
        "--components",
        choices=COMPONENTS,
        default=COMPONENTS[0],
        help="how swendsen-wang labels clusters",
    )
    run.add_argument("--scheduler", metavar="ADDRESS", help="share the work over a Dask cluster")
    run.add_argument("--quiet", action="store_true", help="show no progress")


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def count(text: str) -> int:
    """A whole number, which may be written like 1e6."""
    if not float(text).is_integer():
        raise ValueError(text)
    return int(text) if text.isdigit() else int(float(text))


def run_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    shared = ("method", "device", "threads", "max_sweeps", "components")
    keywords = {name: getattr(arguments, name) for name in shared if name in arguments}
    return keywords | {"rng": arguments.seed}


def size_of(arguments: argparse.Namespace) -> int | None:
    return 1000 if arguments.n is None and arguments.error is None else arguments.n


@contextmanager
def running(arguments: argparse.Namespace, what: str) -> Iterator[dict[str, Any]]:
    """`run_keywords`, with a report of progress and a client for as long as they are needed."""
    shown = nullcontext() if arguments.quiet else messages.progress(what)
    with _cluster(arguments) as client, shown as progress:
        yield run_keywords(arguments) | {"client": client, "progress": progress}


@contextmanager
def _cluster(arguments: argparse.Namespace) -> Iterator[Any]:
    """A client of the scheduler, if one is named."""
    if arguments.scheduler is None:
        # The image sets this: there, running on the CPU usually means a forgotten --gpus.
        if os.environ.get("GPUSW_EXPECT_GPU") and arguments.device == "auto" and why_no_cuda():
            log.info("running on the CPU: %s", why_no_cuda())
        yield None
        return
    distributed = import_extra("distributed", "dask")
    # It would log a lost scheduler with tracebacks, before the one error that says so.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(arguments.scheduler, timeout=_CONNECT_SECONDS)
    except OSError as error:
        raise ClusterError(f"no Dask scheduler answers at {arguments.scheduler}") from error
    except ValueError as error:
        raise ArgumentError(f"--scheduler takes tcp://HOST:PORT or the like ({error})") from None
    with client:
        yield client


def check_plot(path: str | None) -> None:
    if path is not None:
        plots.check_path(path)
        check_writable(path)


def temperature_name(arguments: argparse.Namespace) -> str:
    """``beta``, ``temperature`` or ``p``, whichever sets this model's."""
    if arguments.model == "random-cluster":
        return "p"
    return "beta" if arguments.temperature is None else "temperature"


def temperatures(arguments: argparse.Namespace) -> list[float | str]:
    """The one value of `temperature_name`, or those of a list or a range."""
    name = temperature_name(arguments)
    if (text := getattr(arguments, name)) is None:
        wanted = "--p" if name == "p" else "--beta or -T"
        raise ArgumentError(f"--model {arguments.model} needs {wanted}")
    return [*_range(text)] if ":" in text else [_temperature(part) for part in text.split(",")]


def field_range(arguments: argparse.Namespace) -> list[float] | None:
    """The values of ``--field``, if it is a range."""
    if arguments.field is None or not _RANGE.fullmatch(arguments.field):
        return None
    if arguments.model != "ising":
        raise ArgumentError("a range of fields needs --model ising")
    return _range(arguments.field)


def _range(text: str) -> list[float]:
    try:
        first, last, points = text.split(":")
        ends, number = finite_array("the ends", [float(first), float(last)]), int(points)
    except ValueError:
        raise ArgumentError(f"a range is FIRST:LAST:COUNT, as in 0.3:0.6:31, not {text}") from None
    grid = np.linspace(ends[0], ends[1], whole_number("a range's COUNT", number, 1, _LONGEST_RANGE))
    # So that 0.31 in a range is the point that 0.31 in a list is, and its middle is 0.
    grid[np.abs(grid) < 1e-14 * np.abs(ends).max()] = 0
    return [float(f"{value:.14g}") for value in grid]


def number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.strip().lower()


def _temperature(text: str) -> float | str:
    value = number_or_word(text)
    if isinstance(value, str) and value != "critical":
        raise ArgumentError(f"{text!r} is neither a number nor the word critical")
    return value


def one_model(arguments: argparse.Namespace) -> Model:
    model = model_or_family(arguments)
    if isinstance(model, Family):
        raise ArgumentError("this command takes one model, and no list or range")
    return model


def model_or_family(arguments: argparse.Namespace) -> Model | Family:
    values, fields = temperatures(arguments), field_range(arguments)
    first, *others = models(arguments, values[0])
    if others:
        raise ArgumentError("this command takes one graph; gpusw scan takes several")
    if fields is not None and len(values) > 1:
        raise ArgumentError("give several temperatures or several fields, but not both")
    if fields is not None:
        return first.vary(field=fields)
    return first.vary(**{temperature_name(arguments): values}) if len(values) > 1 else first


def models(arguments: argparse.Namespace, temperature: float | str) -> list[Model]:
    for option, takers in _ONLY_FOR.items():
        if getattr(arguments, option) is not None and arguments.model not in takers:
            raise ArgumentError(f"--{option} needs --model {' or '.join(takers)}")
    if arguments.model != "ising" and arguments.q is None:
        raise ArgumentError(f"--model {arguments.model} needs -q")
    return [_model(arguments, source, temperature) for source in graph_options.sources(arguments)]


def _model(
    arguments: argparse.Namespace, source: graph_options.Source, temperature: float | str
) -> Model:
    graph = source.graph if isinstance(source, Instance) else source
    q = arguments.q
    if arguments.model == "random-cluster":
        return RandomCluster(graph, q, temperature)
    keywords: dict[str, Any] = {"clamp": graph_options.clamps(arguments, graph)}
    keywords[temperature_name(arguments)] = temperature
    if arguments.coupling is not None:
        keywords["coupling"] = arguments.coupling
    if arguments.field is not None and field_range(arguments) is None:
        numbers = [number_or_word(part) for part in arguments.field.split(",")]
        if any(isinstance(number, str) for number in numbers):
            keywords["field"] = graph_options.node_values(arguments, arguments.field, graph)
        else:
            keywords["field"] = numbers if len(numbers) > 1 else numbers[0]
    if arguments.model == "potts":
        return Potts(graph, int(q) if q.is_integer() else q, **keywords)
    if arguments.values is not None:
        keywords["values"] = tuple(map(int, arguments.values.split(",")))
    return Ising(source, diagonal=arguments.diagonal, **keywords)
