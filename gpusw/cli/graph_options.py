"""The options that give a graph or an instance, and the files of values on its nodes."""

import argparse
import logging
import re
from collections.abc import Hashable, Iterator
from pathlib import Path

from gpusw.arguments import whole_number
from gpusw.errors import ArgumentError
from gpusw.graphs import readers
from gpusw.graphs.graph import Graph
from gpusw.graphs.lattices import KINDS, complete_graph, lattice
from gpusw.graphs.pairs import SYMMETRISE_RULES
from gpusw.models.instances import read_instance
from gpusw.models.ising import Instance

Source = Graph | Instance

log = logging.getLogger("gpusw")
#: The options that only some kinds of source take.
_OWN_OPTIONS = {
    "lattice": ("kind", "boundary", "offsets", "weights"),
    "graph": ("format", "weight", "symmetrise", "header", "source", "target", "sheet"),
    "instance": ("symmetrise", "header"),
    "complete": (),
}


def add_graph_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("graph")
    source = group.add_mutually_exclusive_group(required=True)
    source.add_argument("-L", "--lattice", action="append", metavar="64x64", help="the sides")
    source.add_argument("--graph", action="append", metavar="FILE", help="an edge list or matrix")
    source.add_argument("--instance", action="append", metavar="FILE", help="energies: i j J rows")
    source.add_argument("--complete", action="append", type=int, metavar="N", help="its nodes")
    add = group.add_argument
    add("--kind", choices=KINDS, help="of the lattice (default: hypercubic)")
    add("--boundary", help="periodic (default), open, fixed or antiperiodic; or one each: a,b")
    add("--offsets", nargs="+", metavar="1,0", help="the steps to a lattice site's neighbours")
    add("--weights", nargs="+", metavar="1,0.5", help="one for each offset, or for each axis")
    add("--format", choices=readers.FORMATS, help="of the graph file")
    add("--weight", metavar="NAME", help="the column or attribute of the weights")
    add("--symmetrise", choices=SYMMETRISE_RULES, help="how unequal u v and v u combine")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row is no data")
    add("--source", metavar="COLUMN", help="of an edge's first node: a name, or a number from 1")
    add("--target", metavar="COLUMN", help="of its second node")
    add("--encoding", default="utf-8", help="of text files, such as cp1252 (default: utf-8)")
    add("--sheet", metavar="NAME", help="of a workbook; or the variable of a .mat file")


def sources(arguments: argparse.Namespace) -> Iterator[Source]:
    """The graphs or instances, in the order given."""
    chosen = next(name for name in _OWN_OPTIONS if getattr(arguments, name))
    for name, own in _OWN_OPTIONS.items():
        for option in own:
            if option not in _OWN_OPTIONS[chosen] and getattr(arguments, option) is not None:
                raise ArgumentError(f"--{option} needs --{name}")
    for given in getattr(arguments, chosen):
        if chosen == "complete":
            yield complete_graph(whole_number("--complete", given, 1))
        elif chosen == "lattice":
            yield _lattice(arguments, given)
        elif chosen == "instance":
            yield _instance(arguments, given)
        else:
            keywords = {name: getattr(arguments, name) for name in _OWN_OPTIONS["graph"]}
            graph = readers.read_graph(given, encoding=arguments.encoding, **keywords)
            log.info("%s", readers.describe(graph))
            yield graph


def node_values(
    arguments: argparse.Namespace, path: str, graph: Graph, partial: bool = False
) -> dict[Hashable, float | list[float]]:
    """A file of fields or clamps."""
    return readers.read_node_values(path, graph, partial=partial, encoding=arguments.encoding)


def clamps(arguments: argparse.Namespace, graph: Graph) -> dict[Hashable, float | list[float]]:
    held: dict[Hashable, float | list[float]] = {}
    for text in arguments.clamp or []:
        label, is_pair, value = text.rpartition("=")
        if is_pair and not Path(text).exists():
            numbers = _numbers(f"the clamp on {label!r}", value)
            found = {readers.find_label(graph, label): numbers[0] if len(numbers) == 1 else numbers}
        else:
            found = node_values(arguments, text, graph, partial=True)
        for node, wanted in found.items():
            if isinstance(wanted, list):
                raise ArgumentError(f"the clamp on {node!r} must be one value, not {len(wanted)}")
            if held.setdefault(node, wanted) != wanted:
                raise ArgumentError(f"node {node!r} is clamped to two different values")
    return held


def _instance(arguments: argparse.Namespace, path: str) -> Instance:
    if arguments.model != "ising":
        raise ArgumentError("--instance needs --model ising")
    values = arguments.values and tuple(map(int, arguments.values.split(",")))
    instance = read_instance(
        path, values, arguments.symmetrise, arguments.header, arguments.encoding
    )
    n_fields = int((instance.field != 0).sum())
    log.info(
        "instance: %s, with a field on %d; values %d and %d, and low energy is likely",
        instance.graph.description, n_fields, *instance.values,
    )  # fmt: skip
    return instance


def _lattice(arguments: argparse.Namespace, given: str) -> Graph:
    texts = re.split("[xX×,]", given)
    if not all(side.strip().isdecimal() for side in texts):
        raise ArgumentError(f"--lattice takes sides such as 64x64, not {given!r}")
    sides = [int(side) for side in texts]
    boundary = (arguments.boundary or "periodic").split(",")
    offsets = weights = None
    if arguments.offsets:
        # Brackets, semicolons and spaces all part one step from the next.
        steps = re.findall(r"[^()\[\];\s]+", re.sub(r",\s+", ",", " ".join(arguments.offsets)))
        offsets = [_numbers("--offsets", step) for step in steps if step != ","]
    if arguments.weights:
        weights = _numbers("--weights", ",".join(arguments.weights))
    return lattice(
        sides if len(sides) > 1 else sides[0],
        kind=arguments.kind or "hypercubic",
        boundary=boundary if len(boundary) > 1 else boundary[0],
        offsets=offsets,
        weights=weights,
    )


def _numbers(name: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace(",", " ").split() or [text]]
    except ValueError:
        raise ArgumentError(f"{name} takes numbers, not {text!r}") from None
