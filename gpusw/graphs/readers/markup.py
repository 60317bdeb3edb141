"""GML and GraphML, through NetworkX.

NetworkX is told that every graph is directed, so that ``u v`` and ``v u`` can be told from two
parallel edges.
"""

import io
import re
import warnings
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from gpusw.errors import ArgumentError
from gpusw.graphs.columns import Weight
from gpusw.graphs.convert import graph_from_networkx
from gpusw.graphs.graph import Graph
from gpusw.graphs.readers.files import open_binary, open_text, read_whole
from gpusw.graphs.readers.labels import declared_labels

MAX_MARKUP = 1 << 28
# NetworkX lets these escape from a file that is well formed but makes no sense.
_PARSER_ERRORS = (
    AttributeError, IndexError, LookupError, RecursionError, SyntaxError, TypeError, ValueError,
)  # fmt: skip
GML_START = re.compile(r"^(?:[^#\n\"]|\"[^\"\n]*\")*?\bgraph\s*\[", re.MULTILINE)
# NetworkX splits 1e-05 into a number and an attribute e, unless it has a decimal point.
_BARE_EXPONENT = re.compile(r'("[^"]*")|(?<=\s)([+-]?\d+)([eE][+-]?\d+)\b')


def read_gml(path: Path, weight: Weight, symmetrise: str | None) -> Graph:
    import networkx as nx

    with open_text(path) as file:
        text = read_whole(file, MAX_MARKUP)
    parallel = bool(re.search(r"\bmultigraph\s+1\b", text))
    text = _BARE_EXPONENT.sub(lambda found: found[1] or f"{found[2]}.0{found[3]}", text)
    try:
        parsed = nx.parse_gml(GML_START.sub(r"\g<0> directed 1 multigraph 1 ", text, 1), label=None)
    except (nx.NetworkXError, *_PARSER_ERRORS) as error:
        reason = re.sub(r"at \((\d+), \d+\)", r"at line \1", str(error))
        raise ArgumentError(f"the GML is truncated or not valid: {reason:.200}") from None
    labels = _names(parsed) or declared_labels(list(parsed))
    return graph_from_networkx(
        parsed, weight, symmetrise, labels=labels, parallel=parallel, doubt_other_numbers=True
    )


def read_graphml(path: Path, weight: Weight, symmetrise: str | None) -> Graph:
    from xml.etree import ElementTree

    import networkx as nx

    with open_binary(path) as file:
        content = read_whole(file, MAX_MARKUP)
    try:
        root = ElementTree.fromstring(content.lstrip())
        _mark_directed(root)
        with warnings.catch_warnings(action="ignore"):  # about ports and untyped keys
            parsed = nx.read_graphml(io.BytesIO(ElementTree.tostring(root)), force_multigraph=True)
    except ArgumentError:
        raise
    except (nx.NetworkXError, *_PARSER_ERRORS) as error:
        raise ArgumentError(f"the GraphML is truncated or not valid: {error!s:.200}") from None
    # igraph numbers the nodes n0, n1 and so on, and keeps their names in an attribute.
    numbered = all(node == f"n{number}" for number, node in enumerate(parsed))
    labels = (numbered and _names(parsed)) or declared_labels(list(parsed))
    return graph_from_networkx(parsed, weight, symmetrise, labels=labels, doubt_other_numbers=True)


def _mark_directed(root: Any) -> None:
    """Also refuse what NetworkX would pass over: more graphs, and edges to undeclared nodes."""
    if len(graphs := root.findall("{*}graph")) != 1:
        raise ArgumentError(f"the file has {len(graphs)} graphs, not one")
    root.tag = "graphml"
    for element in root.iter():
        element.tag = "{http://graphml.graphdrawing.org/xmlns}" + element.tag.rpartition("}")[2]
    graphs[0].set("edgedefault", "directed")
    nodes = {node.get("id") for node in root.iterfind(".//{*}node")}
    for edge in root.iterfind(".//{*}edge"):
        edge.attrib.pop("directed", None)
        edge.attrib.pop("id", None)  # edges that share an id would replace each other
        for end in ("source", "target"):
            if edge.get(end) not in nodes:
                raise ArgumentError(f"an edge has the {end} {edge.get(end)!r}, which is no node")


def _names(parsed: Any) -> Sequence[Hashable] | None:
    """The nodes' labels or names, if every node has one of its own."""
    for attribute in ("label", "name"):
        names = [name for _, name in parsed.nodes(data=attribute)]
        if None not in names and len(set(labels := declared_labels(names))) == len(names):
            return labels
    return None
