"""Fields and clamps from a file."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from gpusw.arguments import finite_array
from gpusw.errors import ArgumentError
from gpusw.files import FilePath
from gpusw.graphs.columns import plain_name
from gpusw.graphs.convert import as_graph
from gpusw.graphs.graph import Graph
from gpusw.graphs.pairs import Floats
from gpusw.graphs.readers.arrays import load_arrays
from gpusw.graphs.readers.cells import find_label, is_number, is_word
from gpusw.graphs.readers.files import Input, reading
from gpusw.graphs.readers.layout import TableLayout, find_layout
from gpusw.graphs.readers.table import Table

_LABEL_NAMES = ("label", "node", "name", "var", "variable", "vertex", "site", "nodeid", "id")
_VALUE_NAMES = ("field", "threshold", "thresholds", "h", "clamp", "spin", "value")


def read_node_values(
    path: FilePath, graph: object, *, partial: bool = False, encoding: str = "utf-8"
) -> dict[Hashable, float | list[float]]:
    """The values in a file, for ``field=`` or ``clamp=``.

    Parameters
    ----------
    path
        A table in which each row holds a label and a number, or several (a Potts field); or a row
        of labels above a row of numbers. Numbers with no labels, as in ``.npy``, go in node order.
    graph
        The graph whose nodes these are.
    partial
        Allow the file to leave out nodes, as clamps do.
    encoding
        Of a text file.

    Returns
    -------
    dict
        From the graph's labels to numbers, or to lists of them.
    """
    graph = as_graph(graph)
    with reading(path) as file:
        request = Input(file, encoding=encoding)
        if request.suffix == "npy":
            array = finite_array("the array", load_arrays(request)[""], or_infinite=True)
            labels, values = graph.labels, np.atleast_1d(array)
        else:
            labels, values = _read_table(find_layout(Table(request.text())), graph)
        fault = f"there are {len(values)} values for {graph.n_nodes} nodes"
        if len(labels) != len(values):
            raise ArgumentError(f"{fault}, and no labels to match them by")
        if len(labels) < graph.n_nodes and not partial:
            missing = min(set(graph.labels) - set(labels), key=graph.index)
            raise ArgumentError(f"{fault}; {missing!r} has none")
    values = values[:, 0] if values.shape[1:] == (1,) else values
    return dict(zip(labels, values.tolist(), strict=True))


def _read_table(layout: TableLayout, graph: Graph) -> tuple[Sequence[Hashable], Floats]:
    table, top, first_line = layout.table, layout.top, layout.rows[0].line
    read = partial(table.read, excuse=lambda numbers, _: np.isinf(numbers))
    if not isinstance(graph.labels, range):
        table.refuse_rows_among_comments(set(graph.labels), len(top))
    if len(top) == 1:
        start = layout.line_below_header() if is_word(top[0]) else first_line
        return graph.labels, read(start, 1, [], [0])[1]
    if len(layout.rows) == 1 and graph.n_nodes == len(top) > 2 and not any(map(is_word, top)):
        return graph.labels, read(first_line, len(top), [], range(len(top)))[1].T
    named = [column for column, name in enumerate(top) if name]
    has_labels_on_top = any(is_word(top[at]) and _is_label(graph, top[at]) for at in named)
    if len(layout.rows) == 2 and has_labels_on_top and all(map(layout.holds_numbers, named)):
        values = read(layout.line_below_header(), len(top), [], named)[1].T
        return _matched(graph, [top[at] for at in named], lambda _: first_line), values

    is_wordy = not top[0] or plain_name(top[0]) in _LABEL_NAMES or any(map(is_word, top[1:]))
    has_header = is_wordy and not _is_label(graph, top[0])
    start = layout.line_below_header() if has_header else first_line
    label_column, value_columns = _columns(layout, graph) if has_header else (0, range(1, len(top)))
    cells, values = read(start, len(top), [label_column], value_columns)
    texts = list(map(str, cells.ravel()))
    is_split = table.separator == "," and all(is_number(",".join(r.cells)) for r in layout.rows[1:])
    hint = ". If these are numbers with a decimal comma, write them with a point" * is_split
    # R numbers the rows of a vector without names; those numbers are labels only if all match.
    is_numbered = not top[label_column] and texts == [str(row + 1) for row in range(graph.n_nodes)]
    if is_numbered and not all(_is_label(graph, text) for text in texts):
        return graph.labels, values
    return _matched(graph, texts, lambda row: table.row(start, row).line, hint), values


def _columns(layout: TableLayout, graph: Graph) -> tuple[int, Sequence[int]]:
    """In a table with a header: the column of labels, and those of values."""
    names = [plain_name(name) for name in layout.top]
    columns = range(len(names))
    candidates = [at for at in columns if names[at] in _LABEL_NAMES or not layout.holds_numbers(at)]
    matches = {at: sum(_is_label(graph, cell) for cell in layout.column(at)) for at in candidates}
    label_column = max(matches, key=matches.__getitem__, default=0)
    others = [at for at in columns if at != label_column and names[at] not in ("", *_LABEL_NAMES)]
    named = [at for at in others if names[at] in _VALUE_NAMES]
    values = named or [at for at in others if layout.holds_numbers(at)] or others[:1]
    if not values or names[label_column] in _VALUE_NAMES:
        raise ArgumentError("the table needs a column of labels and a column of numbers")
    return label_column, values


def _matched(
    graph: Graph, texts: list[str], line_of: Callable[[int], int], hint: str = ""
) -> list[Hashable]:
    row_of: dict[Hashable, int] = {}
    for row, text in enumerate(texts):
        try:
            label = find_label(graph, text)
            if row_of.setdefault(label, row) != row:
                earlier = line_of(row_of[label])
                raise ArgumentError(f"{label!r} already has a value, on line {earlier}")
        except ArgumentError as error:
            raise ArgumentError(f"line {line_of(row)}: {error}{hint}") from None
    return list(row_of)


def _is_label(graph: Graph, text: str) -> bool:
    try:
        find_label(graph, text)
    except ArgumentError:
        return False
    return True
