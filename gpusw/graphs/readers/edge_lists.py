"""Edge lists, with or without a header or a line of counts."""

import re
import unicodedata
import warnings
from dataclasses import replace

import numpy as np

from gpusw.errors import ArgumentError
from gpusw.graphs.columns import paired_ends, plain_name
from gpusw.graphs.graph import check_size
from gpusw.graphs.pairs import Integers, Pairs
from gpusw.graphs.readers.cells import integer_ids, is_blank, is_number, is_word, number_labels
from gpusw.graphs.readers.edge_columns import end_columns, weight_column
from gpusw.graphs.readers.files import Input
from gpusw.graphs.readers.layout import TableLayout, edge_header
from gpusw.graphs.readers.table import SHEET_ERROR, TableRow

_TWO_MODES = re.compile(r"(user|actor|author|person)(id)? (item|movie|film|paper|event|group)(id)?")


def edge_rows(layout: TableLayout, request: Input) -> Pairs:
    table, first = layout.table, layout.rows[0]
    is_named = isinstance(request.source, str) and not request.source.isdecimal()
    is_in_top = is_named and plain_name(request.source) in map(plain_name, first.cells)
    names, start = edge_header(layout, True if is_in_top else request.header)
    width = len(names) or table.width
    if width < 2:
        raise ArgumentError(f"line {start} has one column, but an edge needs two nodes")
    ends = end_columns(layout, names, request)
    column = weight_column(layout, names, ends, request)
    has_no_numbers = column and not names and not re.search(r"\d", "".join(layout.column(column)))
    advice = '; if that column holds no weights, say weight="none"' if has_no_numbers else ""
    cells, numbers = table.read(start, width, ends, [] if column is None else [column], advice)
    positions, labels = number_labels(cells)
    pairs = Pairs(positions, None, labels, lambda row: f"line {table.row(start, row).line}")
    if column is not None:
        origin = f"column {repr(names[column]) if names else column + 1}"
        pairs = replace(pairs, weights=numbers[:, 0], weights_from=origin)

    if layout.counts:
        return _with_counted_nodes(pairs, layout.counts)
    if request.header is not False and (counts := _counts_in(first, pairs, start > first.line)):
        counted = replace(layout, counts=first._replace(cells=counts), rows=layout.rows[1:])
        return edge_rows(counted, replace(request, header=None))
    end_names = [names[at] for at in ends] if names else []
    is_two_mode = bool(_TWO_MODES.fullmatch(" ".join(map(plain_name, end_names))))
    if request.format != "instance" and not isinstance(labels, list):
        is_two_mode = is_two_mode or _are_numbered_apart(*positions.T)
    if is_two_mode and request.source is None and np.intersect1d(*positions.T).size:
        raise ArgumentError(
            "this seems to be a two-mode network whose sides share ids; give them different labels."
            f" If an id is one node in both columns, say source={ends[0] + 1} target={ends[1] + 1}"
        )
    if isinstance(labels, list):
        table.refuse_rows_among_comments(set(labels), width)
        if request.header is None and not names:
            _refuse_doubtful_first_row(first, pairs)
        _refuse_strays(pairs, end_names, request)
        _warn_of_lookalikes(labels)
    return pairs


def _are_numbered_apart(left: Integers, right: Integers) -> bool:
    """Each column has every id up to a last of its own, and rows have ids equal or either way."""
    in_left, in_right = np.bincount(left), np.bincount(right)
    are_two_ranges = in_left.all() and in_right.all() and abs(len(in_left) - len(in_right)) > 1
    return bool(are_two_ranges and len(np.unique(np.sign(left - right))) == 3)


def _counts_the_rows(count: int, ends: Integers) -> bool:
    """A count of edges may leave out the self loops, or each edge's second direction."""
    if count in (len(ends), np.count_nonzero(ends[:, 0] != ends[:, 1])):
        return True
    return 2 * count == len(ends) and bool((np.sort(ends[:, 0]) == np.sort(ends[:, 1])).all())


def _counts_in(first: TableRow, pairs: Pairs, is_header: bool) -> list[str]:
    """The numbers of nodes and edges, if a row that is as wide as an edge gives them."""
    numbers, ends = integer_ids(first.cells) or [], pairs.ends[0 if is_header else 1 :]
    if len(numbers) not in (2, 3) or len(ends) < 2:
        return []
    n_nodes, n_edges = numbers[0], numbers[-1 if numbers[0] == numbers[1] else 1]
    if not _counts_the_rows(n_edges, ends):
        return []
    below = [pairs.labels[node] for node in np.unique(ends)]
    ids = integer_ids(list(map(str, below))) or []
    if n_nodes != len(below) and not (ids and 0 <= ids[0] <= ids[-1] <= n_nodes):
        return []
    is_no_edge = not {n_nodes, n_edges} & set(ids) or (len(numbers) == 2 and n_edges > n_nodes + 1)
    if is_header or (n_nodes == len(below) and is_no_edge):
        return [str(n_nodes), str(n_edges)]
    raise ArgumentError(
        f"line {first.line} could give the numbers of nodes and edges; say header=True if it "
        "does, or header=False if it is an edge"
    )


def _with_counted_nodes(pairs: Pairs, row: TableRow) -> Pairs:
    """With all the nodes that a line of counts declares, numbered from 0 or from 1."""
    n_nodes, n_edges, labels = int(row.cells[0]), int(row.cells[-1]), pairs.labels
    check_size(n_nodes, n_edges)
    if len(row.cells) > 1 and not _counts_the_rows(n_edges, pairs.ends):
        declared = f"line {row.line} declares {n_nodes:,} nodes and {n_edges:,} edges"
        cause = "; it may be truncated" * (len(pairs.ends) < n_edges)
        raise ArgumentError(f"{declared}, but {len(pairs.ends):,} edges follow{cause}")
    if n_nodes == len(labels):
        return pairs
    ids = np.asarray(labels if not isinstance(labels, list) else [-1] * len(labels))
    base = int(ids[0] != 0)
    if len(row.cells) == 1 and ids[-1] + 1 - base != n_nodes:
        if n_edges == len(pairs.ends):
            return pairs
        raise ArgumentError(f"line {row.line} counts neither the nodes nor the edges below it")
    ends = ids[pairs.ends] - base
    if (outside := ((ends < 0) | (ends >= n_nodes)).any(axis=1)).any():
        where = pairs.place(int(outside.argmax()))
        raise ArgumentError(f"{where} names a node outside {base} to {n_nodes - 1 + base}")
    return replace(pairs, ends=ends, labels=range(base, n_nodes + base))


def _refuse_doubtful_first_row(first: TableRow, pairs: Pairs) -> None:
    """A header in unknown words must not become an edge, nor an edge a header."""

    def form(label: object) -> str:
        """What n1 has in common with n2, A with B, and one word with another."""
        stem, n_numbers = re.subn(r"\d+", "", str(label))
        return stem if n_numbers else "word" if stem[2:] else f"short {len(stem)} {stem.isupper()}"

    labels, appears_once = pairs.labels, np.bincount(pairs.ends.ravel()) == 1
    is_lone = appears_once[pairs.ends].all(axis=1)
    is_wordy = paired_ends(first.cells) or not re.search(r"\d", "".join(first.cells))
    is_doubtful = is_wordy and is_lone[0] and len(is_lone) > 1 and not is_number(first.cells[-1])
    if is_doubtful and any(form(label) == form(labels[0]) for label in labels[2:]):
        is_doubtful = not form(labels[0]).startswith("short") and not is_lone.all()
    is_above_ids = len(labels) > 3 and all(is_number(str(label)) for label in labels[2:])
    if is_doubtful or (is_above_ids and appears_once[0] and not is_number(first.cells[0])):
        raise ArgumentError(
            f"line {first.line} could be a header or a title, since {labels[0]!r} appears nowhere "
            "else; say header=True if it is, or header=False if it is an edge"
        )


def _refuse_strays(pairs: Pairs, end_names: list[str], request: Input) -> None:
    """Text labels can hide a repeated header, a last row of totals, or a matrix's entries."""
    labels = list(map(str, pairs.labels))
    if end_names and set(end_names) <= set(labels):
        is_repeat = (pairs.ends == [labels.index(name) for name in end_names]).all(axis=1)
        if is_repeat.any():
            raise ArgumentError(f"{pairs.place(int(is_repeat.argmax()))} repeats the header")
    if request.format == "edgelist":
        return
    words = [at for at, label in enumerate(labels) if label[:1].isalpha() or not is_number(label)]
    are_few = len(words) < 3 and len(labels) > 2 * len(words) + 1
    for node in (at for at in words if are_few or re.match(SHEET_ERROR, labels[at])):
        rows = np.flatnonzero((pairs.ends == node).any(axis=1))
        is_alone = len(rows) == 1 and (rows[0] > 0 or request.header is not False)
        if is_alone or is_blank(labels[node]) or not is_word(labels[node]):
            raise ArgumentError(
                f"{pairs.place(rows[0])} has {labels[node]!r}, unlike the other nodes; remove that "
                'row, or say format="edgelist" if it is a node'
            )
    suspects = labels[1:2] if words else labels
    if fractions := [x for x in suspects if is_number(x) and re.search(r"[.,]\d*[1-9]", x)]:
        raise ArgumentError(
            f"{fractions[0]} would be a node's label, so this may be a truncated matrix, or "
            'values on nodes. If it is a label, say format="edgelist"'
        )


def _warn_of_lookalikes(labels: list[str]) -> None:
    """A slip of typing splits a node in two; but such labels may be meant, so they are kept."""
    seen: dict[str, str] = {}
    for label in labels:
        key = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
        if (other := seen.setdefault(key, label)) != label:
            warnings.warn(f"{other!r} and {label!r} are read as two different nodes", stacklevel=5)
            return
