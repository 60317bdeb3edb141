"""Edge lists, and the Gset files that put the counts above one."""

import re
import unicodedata
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusw.errors import ArgumentError
from gpusw.graphs.columns import (
    Weight,
    choose_weight,
    is_weight_name,
    named_ends,
    paired_ends,
    plain_name,
    wants_no_weights,
)
from gpusw.graphs.convert import noted
from gpusw.graphs.graph import Graph, check_size
from gpusw.graphs.matrices import are_automatic
from gpusw.graphs.pairs import Labels, graph_from_pairs, number_ids
from gpusw.graphs.readers.dialect import is_number, is_word
from gpusw.graphs.readers.labels import clean_label, integer_ids, whole_number_in
from gpusw.graphs.readers.layout import Layout, edge_header

_ROW_NUMBER_NAMES = ("", "id", "edge", "edgeid", "index", "unnamed0")
_SAY_EDGE_LIST = 'say format="edgelist" if it is an edge'
ATTRIBUTE_DICT = re.compile(r"[ \t,;]\{(?:'.*)?\}[ \t]*$", re.MULTILINE)


def read_edge_list(layout: Layout, weight: Weight, symmetrise: str | None, certain: bool) -> Graph:
    """``certain`` says that the user named the format, which settles doubts about the table."""
    table = layout.table
    names, start = edge_header(layout)
    width = table.width if names is None else len(names)
    if width < 2:
        raise ArgumentError(
            f"line {start} has one column, but an edge needs two nodes, separated by spaces, "
            "a tab, a comma or a semicolon"
        )
    end_columns = (0, 1) if names is None else _end_columns(names)
    weight_column = _weight_column(layout, names, width, end_columns, weight)
    cells, numbers = table.read(
        start, width, end_columns, [] if weight_column is None else [weight_column],
        advice='; if that column holds no weights, say weight="none"',
    )  # fmt: skip
    ends, labels = _number_nodes(*cells.take())
    if not certain and names is None:
        _refuse_doubtful_first_row(layout, ends, labels)
    if not certain and isinstance(labels, list) and all(map(is_number, labels)):
        _refuse_fractional_ids(labels)

    graph = graph_from_pairs(
        ends, None if weight_column is None else numbers[:, 0], labels, symmetrise,
        place=lambda row: f"line {table.row(start, row).line}",
    )  # fmt: skip
    if weight_column is None:
        return graph
    column = weight_column + 1 if names is None else repr(names[weight_column])
    return noted(graph, weights_from=f"column {column}")


def read_gset(layout: Layout, weight: Weight, symmetrise: str | None) -> Graph:
    """The numbers of nodes and edges, then one edge a line, with nodes counted from 1."""
    table, counts = layout.table, layout.rows[0]
    if len(counts.cells) != 2 or not all(re.fullmatch("[0-9]{1,30}", c) for c in counts.cells):
        raise ArgumentError(f"line {counts.line} should give the numbers of nodes and edges")
    n_nodes, n_edges = map(int, counts.cells)
    check_size(n_nodes, n_edges)
    start = layout.line_below_header()
    width = 2 if table.width == 2 and len(layout.rows[1].cells) == 2 else 3
    weighted = _weight_column(layout, None, width, (0, 1), weight) is not None
    label_cells, numbers = table.read(start, width, (0, 1), [2] if weighted else [])
    cells, spellings = label_cells.take()
    if len(cells) != n_edges:
        raise ArgumentError(
            f"line {counts.line} declares {n_nodes:,} nodes and {n_edges:,} edges, as a Gset file "
            f"does, but {len(cells):,} edges follow"
            + "; it may be truncated"
            * (len(cells) < n_edges)
        )

    def place(row: int) -> str:
        return f"line {table.row(start, row).line}"

    if spellings:
        cells = np.array([whole_number_in(text.strip()) or 0 for text in spellings])[cells]
    if (outside := ((cells < 1) | (cells > n_nodes)).any(axis=1)).any():
        raise ArgumentError(f"{place(int(outside.argmax()))} names a node outside 1 to {n_nodes}")
    weights = numbers[:, 0] if weighted else None
    graph = graph_from_pairs(cells - 1, weights, range(1, n_nodes + 1), symmetrise, place=place)
    return noted(graph, weights_from="column 3" if weighted else None)


def attribute_as_column(first_lines: str, weight: Weight) -> tuple[Callable[[str], str], Any]:
    """For NetworkX's ``u v {'weight': 2}``: a rewriting to ``u v 2``, and the attribute's name."""
    pairs = re.findall(r"'([^']+)': (['\"])?", first_lines)
    numeric = list(dict.fromkeys(name for name, quote in pairs if not quote))
    name = choose_weight(list(dict(pairs)), weight, numeric)
    value = re.compile(rf"'{re.escape(str(name or 'weight'))}': (?:np\.\w+\()?([^,)}}]+)")

    def column(attributes: re.Match[str]) -> str:
        found = None if wants_no_weights(weight) else value.search(attributes[0])
        return attributes[0][0] + (found[1] if found else "1")

    return lambda text: ATTRIBUTE_DICT.sub(column, text), name


def _end_columns(names: list[str]) -> tuple[int, int]:
    if ends := named_ends(names) or paired_ends(names):
        return ends
    others = [at for at, name in enumerate(names) if not is_weight_name(name)]
    if len(others) > 2 and plain_name(names[others[0]]) in _ROW_NUMBER_NAMES:
        others = others[1:]
    lone_end = named_ends([*names, "source"]) or named_ends([*names, "target"])
    if len(others) < 2 or (lone_end and len(others) > 2) or (lone_end and others[1] > 1):
        raise ArgumentError(
            f"the columns {', '.join(map(repr, names))} do not show an edge's two nodes; "
            "call those columns 'source' and 'target'"
        )
    return others[0], others[1]


def _weight_column(
    layout: Layout, names: list[str] | None, width: int, ends: tuple[int, int], weight: Weight
) -> int | None:
    others = [column for column in range(width) if column not in ends]
    if wants_no_weights(weight) or (weight is None and not others):
        return None
    if str(weight).isdecimal() and str(weight) not in (names or []):
        if int(str(weight)) - 1 not in others:
            raise ArgumentError(
                f"weight={weight!r} must count, from 1, to one of the {width} columns that holds "
                "no nodes"
            )
        return int(str(weight)) - 1
    if names is not None and weight is None and are_automatic(names[-3:]) and ends[1] == width - 2:
        return width - 1
    if names is not None:
        doubtful = [
            names[column]
            for column in others
            if layout.holds_numbers(column) and plain_name(names[column]) not in _ROW_NUMBER_NAMES
        ]
        name = choose_weight([names[column] for column in others], weight, doubtful)
        return next((column for column in others if names[column] == name), None)
    if weight is not None:
        raise ArgumentError(f"there is no header to find {weight!r} in; give a column number")
    if width > 3:
        raise ArgumentError(
            f"the table is no square matrix of numbers; for an edge list of {width} columns, "
            'say which column holds the weights, such as weight=3, or weight="none"'
        )
    return 2


def _number_nodes(
    cells: NDArray[np.integer], spellings: list[str]
) -> tuple[NDArray[np.integer], Labels]:
    """Positions and labels: in order of first appearance, unless all spell integers."""
    if not spellings:
        return number_ids(cells)
    names = list(map(clean_label, spellings))
    if (ids := integer_ids(names)) is not None:
        return number_ids(np.array(ids)[cells])
    if names != spellings:
        position_of = {name: position for position, name in enumerate(dict.fromkeys(names))}
        cells = np.array([position_of[name] for name in names], np.int32)[cells]
        names = list(position_of)
    _warn_of_lookalikes(names)
    return cells, names


def _warn_of_lookalikes(labels: list[str]) -> None:
    """A slip of typing splits a node in two; but such labels may be meant, so they are kept."""
    joined = "\0".join([*labels, ""])
    plain = unicodedata.normalize("NFKC", joined).casefold().replace(".\0", "\0")
    if plain == joined:
        return
    seen: dict[str, str] = {}
    for key, label in zip(plain.split("\0"), labels, strict=False):
        if (other := seen.setdefault(key, label)) != label:
            warnings.warn(f"{other!r} and {label!r} are read as two different nodes", stacklevel=6)
            return


def _refuse_doubtful_first_row(layout: Layout, ends: NDArray[np.integer], labels: Labels) -> None:
    """A header in unknown words, or a line of counts, must not become an edge."""
    first = layout.rows[0]
    if len(ends) < 3:
        return
    if not isinstance(labels, list):
        counts = list(map(whole_number_in, first.cells))
        if counts == [labels[-1], len(ends) - 1] and len(labels) > 4:
            raise ArgumentError(
                f"line {first.line} could give the numbers of nodes and edges; "
                f'say format="gset" if it does, or {_SAY_EDGE_LIST}'
            )
        return
    appears_once = np.bincount(ends.ravel()) == 1
    word_above_ids = is_word(labels[0]) and all(map(is_number, labels[2:])) and len(labels) > 3
    lone_pairs = appears_once[ends].all(axis=1)
    words = len(first.cells) == 2 and (
        paired_ends(first.cells) or all(re.fullmatch(r"\D{3,}", cell) for cell in first.cells)
    )
    if (word_above_ids and appears_once[0]) or (words and lone_pairs[0] and not lone_pairs.all()):
        raise ArgumentError(
            f"line {first.line} could be a header or a title, since {labels[0]!r} appears nowhere "
            f"else; begin it with # if it is, or {_SAY_EDGE_LIST}"
        )


def _refuse_fractional_ids(labels: list[Any]) -> None:
    if fractions := [label for label in labels if re.search(r"[.,]\d*[1-9]", label)]:
        raise ArgumentError(
            f"{fractions[0]} would be a node's label, as the table is not square; a matrix may be "
            'truncated, or else say format="edgelist"'
        )
