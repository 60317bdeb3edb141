"""Adjacency matrices in text, as R, pandas, NumPy and spreadsheets save them."""

from collections.abc import Hashable, Sequence

from gpusw.errors import ArgumentError
from gpusw.graphs.columns import Weight
from gpusw.graphs.graph import Graph
from gpusw.graphs.matrices import align_names, graph_from_matrix
from gpusw.graphs.readers.labels import clean_label, declared_labels, integer_ids
from gpusw.graphs.readers.layout import Layout, matrix_margins


def read_adjacency(layout: Layout, weight: Weight, symmetrise: str | None) -> Graph:
    table, top = layout.table, layout.top
    has_header, has_row_names = matrix_margins(layout)
    size = len(top) - has_row_names
    start = layout.line_below_header() if has_header else layout.rows[0].line
    cells, entries = table.read(
        start, len(top), [0] if has_row_names else [], range(has_row_names, len(top))
    )
    column_names = list(map(clean_label, top[has_row_names:]))
    if not has_header and len(entries) == size + 1 and len(set(integer_ids(top) or [])) == size:
        # Only the count of rows shows that a row of ids is a header.
        has_header, entries, start = True, entries[1:], layout.line_below_header()
    if len(entries) != size:
        cause = "it may be truncated" if len(entries) < size else "it must be square"
        raise ArgumentError(
            f"the matrix has {size} columns, but {len(entries)} rows from line {start} on; "
            f'{cause}. For an edge list say format="edgelist"'
        )

    names: Sequence[Hashable] = column_names if has_header else []
    if has_row_names:
        names = list(map(clean_label, cells.take_texts()))
        if has_header:
            names, order = align_names(names, column_names)
            entries = entries[:, order]
    return graph_from_matrix(
        entries, weight, symmetrise, declared_labels(names) if names else None,
        place=lambda row: f"line {table.row(start, row).line}",
    )  # fmt: skip
