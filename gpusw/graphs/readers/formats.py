"""`read_graph`: the choice of reader, and the report on what it read."""

import re
from dataclasses import replace

from gpusw.arguments import one_of
from gpusw.errors import ArgumentError, ArgumentTypeError
from gpusw.files import FilePath
from gpusw.graphs.columns import Weight, choose_weight, may_be_weights
from gpusw.graphs.convert import noted
from gpusw.graphs.graph import Graph, Reading, counted
from gpusw.graphs.readers import arrays, markup
from gpusw.graphs.readers.adjacency import read_adjacency
from gpusw.graphs.readers.edge_lists import edge_rows
from gpusw.graphs.readers.files import Input, reading
from gpusw.graphs.readers.layout import find_layout, is_matrix, without_counts
from gpusw.graphs.readers.matrix_market import read_matrix_market
from gpusw.graphs.readers.neighbour_lists import is_metis, read_gal
from gpusw.graphs.readers.table import Table

_ARRAYS = {"npy": arrays.read_numpy, "npz": arrays.read_numpy, "mat": arrays.read_mat}
_READERS = {
    "mtx": read_matrix_market, "gml": markup.read_gml, "graphml": markup.read_graphml,
    "pajek": markup.read_pajek, "gal": read_gal, **_ARRAYS,
}  # fmt: skip
FORMATS = ("edgelist", "matrix", "gset", *_READERS)
_SIGNATURES = {
    "mtx": r"\A\s*%%?MatrixMarket",
    "graphml": r"\A\s*<(\?xml|graphml)",
    "gml": r"^\s*graph\s*\[",
    "gal": r"\A0 \d+ [^\d\s]\S* \S+\s*\n\S+ \d+\s*$",
    "pajek": r"^\s*\*(?i:vertices)\s+\d",
}
VARTYPE = r"^[ \t]*#.*?vartype\s*[:=]\s*(\S+)"
QUBO = r"^[ \t]*p[ \t]+qubo[ \t]+\S+[ \t]+\d+[ \t]+(\d+)[ \t]+(\d+).*"
UAI = r"\A\s*(MARKOV|BAYES)\s+\d+\s"
_CONVERT = "which is not read; save an edge list or GraphML"
_UNREAD = {
    f"{VARTYPE}|{QUBO}|{UAI}": "an instance of a model, with fields "
    "and signs of its own, and not a graph; use read_model",
    r"\A\s*% *bip\b": "a two-mode network, as the line '% bip' says; give its two sides different "
    "labels, and remove that line",
    r"^p[ \t]+[a-z]+[ \t]+\d+[ \t]+\d|\A(c .*\n)*(e \d+ \d+\n){2}": f"DIMACS, {_CONVERT}",
    r"\A0 \d+ [^\d\s]\S* \S+\s*\n\S+ \S+ \S+$": f"GWT, {_CONVERT}",
    r"\A\s*(?i:<!DOCTYPE html|<html|[\[{]\s*[\[{\"]|dl\s+n\s*=)": f"HTML, JSON or DL, {_CONVERT}",
}
_OPENING = 1 << 16
_ATTRIBUTES = re.compile(r"[ \t,;]\{(?:'.*)?\}[ \t]*$", re.MULTILINE)
_BRACKETED_ROW = re.compile(r"(?m)^[\[(]([^()\[\]\n]*)[\])],?$")
_TUPLE = r"\([^()\n]*,[^()\n]*\)"


def read_graph(
    path: FilePath,
    *,
    format: str | None = None,
    weight: Weight = None,
    symmetrise: str | None = None,
    header: bool | None = None,
    source: str | int | None = None,
    target: str | int | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> Graph:
    """The graph in a file, which may be gzipped. An error names the option that a file needs.

    Parameters
    ----------
    path
        An edge list or a matrix, as text or ``.xlsx``; or a file in one of the formats below.
    format
        ``"edgelist"``, ``"matrix"``, ``"gset"``, ``"mtx"``, ``"gml"``, ``"graphml"``, ``"pajek"``,
        ``"gal"``, ``"npy"``, ``"npz"`` or ``"mat"``. By default the extension and content decide.
    weight
        The column or attribute of the weights, or ``"none"`` for weights of 1. The default is the
        one called ``weight`` or the like, or the third of three unnamed columns.
    symmetrise
        How to combine a pair's unequal weights: ``"mean"``, ``"sum"``, ``"max"`` or ``"min"``.
    header
        Whether a table's first row is a header or a line of counts, rather than data.
    source, target
        The columns of an edge's nodes. Columns go by name, or by number from 1.
    encoding
        Of a text file, such as ``"cp1252"`` or ``"utf-16"``.
    sheet
        The name of a workbook's sheet, or of an array in a ``.mat`` or ``.npz`` file.

    Returns
    -------
    Graph
        Rows that name one pair with one weight, in either order, are one bond. Nodes keep their
        declared order; otherwise integer ids are sorted, and names come as they first appear.
    """
    if format is not None:
        one_of("format", format, FORMATS)
    if weight is True or not isinstance(weight, str | int | None):
        raise ArgumentTypeError(f'weight must be a name, a column number or "none", not {weight!r}')
    if not isinstance(header, bool | None):
        raise ArgumentTypeError(f"header must be True or False, not {header!r}")
    with reading(path) as file:
        request = Input(file, format, weight, symmetrise, header, source, target, encoding, sheet)
        if request.suffix in (_READERS if format is None else _ARRAYS):
            format = request.suffix
        if sheet is not None and request.suffix not in ("xlsx", "mat", "npz"):
            raise ArgumentError("sheet= is for .xlsx, .mat and .npz files")
        if format not in _READERS:
            text = request.text()
            signed = (n for n, sign in _SIGNATURES.items() if re.search(sign, text[:4096], re.M))
            if (format := next(signed, None)) is None:
                return _read_table(text, request)
        if (header, source, target) != (None, None, None):
            raise ArgumentError(f"header=, source= and target= are for tables, not {format} files")
        return noted(_READERS[format](request), format=format)


def describe(graph: Graph) -> str:
    """One line on a graph: its size, its weights, and what reading it dropped or merged."""
    parts = [counted(graph.n_nodes, "node"), counted(graph.n_edges, "bond")]
    facts = graph.reading or Reading()
    weighted = "unweighted" if (graph.weights == 1).all() else "weighted"
    parts.append(f"weights from {facts.weights_from}" if facts.weights_from else weighted)
    if graph.reading is not None:
        rule = f" by their {facts.symmetrise}" if facts.symmetrise else ""
        fate = "set aside" if facts.weights_from and facts.self_loops else "dropped"
        parts.append(f"{counted(facts.self_loops, 'self loop')} {fate}")
        parts.append(f"{counted(facts.reversed_pairs, 'reversed pair')} merged{rule}")
        if facts.repeated_pairs:
            parts.append(f"{counted(facts.repeated_pairs, 'repeated row')} merged{rule}")
        parts += [f"{counted(facts.title_lines, 'title line')} skipped"] * bool(facts.title_lines)
    return (f"{facts.format}: " if facts.format else "") + ", ".join(parts)


def _read_table(text: str, request: Input) -> Graph:
    for sign, what in _UNREAD.items():
        if re.search(sign, text[:_OPENING], re.MULTILINE):
            raise ArgumentError(f"this is {what}")
    if request.format is None and is_metis(text):
        raise ArgumentError(f"this is METIS, {_CONVERT}")
    if has_attributes := _ATTRIBUTES.search(text[:_OPENING]):
        text, attribute = _attribute_as_column(text, request.weight)
        request = replace(request, format="edgelist", weight=None, header=False)
    if re.search(rf"^{_TUPLE}[ \t,;]+{_TUPLE}", text[:_OPENING], re.MULTILINE):  # NetworkX's grids
        text = re.sub(_TUPLE, r'"\g<0>"', text)
    text = _BRACKETED_ROW.sub(r"\1", text) if _BRACKETED_ROW.match(text) else text
    layout = without_counts(find_layout(Table(text), request.header), request.format == "gset")
    if is_matrix(layout, request):
        graph = noted(read_adjacency(layout, request), format="matrix")
    else:
        format = "gset" if layout.counts else "edgelist"
        graph = noted(edge_rows(layout, request).graph(request.symmetrise), format=format)
    if has_attributes:
        noted(graph, weights_from=attribute and f"attribute {attribute!r}")
    return noted(graph, title_lines=len(layout.title))


def _attribute_as_column(text: str, weight: Weight) -> tuple[str, object]:
    """NetworkX's ``u v {'weight': 2}`` as ``u v 2``, and the attribute's name."""
    entry = r"'({})': (?:np\.\w+\()?'?([^,)}}']*)"
    examples = dict(re.findall(entry.format("[^']+"), text))
    doubtful = [name for name, value in examples.items() if may_be_weights(name, [value])]
    name = choose_weight(list(examples), weight, doubtful)
    value = re.compile(entry.format(re.escape(str(name))))

    def column(attributes: re.Match[str]) -> str:
        found = value.search(attributes[0])
        return attributes[0][0] + (found[2] if found else "1")

    return _ATTRIBUTES.sub(column, text), name
