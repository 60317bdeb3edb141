"""Where a table's title ends, whether it has a header, and what kind of table it is."""

import itertools
from dataclasses import dataclass

from gpusw.errors import ArgumentError
from gpusw.graphs.columns import Weight, named_ends, paired_ends, wants_no_weights
from gpusw.graphs.readers.dialect import Row, is_number, is_word, plain_number, split_rows
from gpusw.graphs.readers.labels import whole_number_in
from gpusw.graphs.readers.table import Table


@dataclass(frozen=True)
class Layout:
    """A table's first rows, split into its title and the rest, which may begin with a header."""

    table: Table
    title: list[Row]
    rows: list[Row]

    @property
    def top(self) -> list[str]:
        """The first row, with the corner cell that R leaves out above row names."""
        cells = self.rows[0].cells
        below = self.rows[1:]
        lacks_corner = below and all(len(row.cells) > len(cells) for row in below[:2])
        return ["", *cells] if lacks_corner else cells

    def column(self, number: int) -> list[str]:
        """The filled cells of a column, below the first row."""
        cells = (row.cells[number] for row in self.rows[1:] if number < len(row.cells))
        return list(filter(None, cells))

    def holds_numbers(self, number: int) -> bool:
        """Whether most of a column does; the rest are faults to be reported by line."""
        cells = self.column(number)
        return bool(cells) and 2 * sum(map(is_number, cells)) >= len(cells)

    def line_below_header(self) -> int:
        if len(self.rows) < 2:
            raise ArgumentError("the file has a header, but no rows below it")
        return self.rows[1].line


def find_layout(table: Table) -> Layout:
    """Set aside what stands above the table."""
    head = table.head
    first_cells = {cell for row in head[1:] for cell in row.cells[:2]}
    for at, row in enumerate(head):
        if named_ends(row.cells) and len(row.cells) >= table.width - 1:
            if not any(is_number(above.cells[0]) for above in head[:at] if above.cells[1:]):
                return Layout(table, head[:at], head[at:])
            break
    for at, (row, below) in enumerate(itertools.pairwise(head)):
        if not _is_title(row, below, table.width, first_cells if at == 0 else set()):
            return Layout(table, head[:at], head[at:])
    return Layout(table, head[:-1], head[-1:])


def _is_title(row: Row, below: Row, width: int, labels_below: set[str]) -> bool:
    if not any(map(is_word, row.cells)) or (row.cells[1:] and row.cells[0] in labels_below):
        # The header of a matrix also repeats labels, and is no title either.
        return False
    if len(row.cells) not in (width, width - 1):
        return len(row.cells) < width or len(below.cells) <= width
    # A row that fits is a title only if a header follows it, or a gap does and it is short.
    header_follows = len(below.cells) >= len(row.cells) and width > 2 and _is_header(below)
    short = len(row.cells) < width
    if short and len(row.cells) == 1:
        return below.line > row.line + 1 or not any(map(is_number, below.cells[1:]))
    return header_follows and (short or below.line > row.line + 1) and not below.cells[0]


def _is_header(row: Row) -> bool:
    return not any(map(is_number, row.cells))


def edge_header(layout: Layout) -> tuple[list[str] | None, int]:
    """An edge list's column names, if it has any, and its first line of edges."""
    top, table = layout.top, layout.table
    labels_below = set(layout.column(0) + layout.column(1))
    unlike_labels = not labels_below.intersection(top[:2])
    word_above_numbers = any(
        is_word(cell) and layout.holds_numbers(column) for column, cell in enumerate(top)
    )
    all_words = not any(map(is_number, top))
    if named_ends(top) or (
        unlike_labels and all_words and layout.rows[1:] and (word_above_numbers or paired_ends(top))
    ):
        return top, layout.line_below_header()
    if top[:2] == ["", "0"] or top[:2] == ["", "V1"]:  # row numbers, and no names
        return top, layout.line_below_header()
    commented = next(split_rows([table.comment], table.separator), Row(0, [], 0)).cells
    if len(commented) != table.width:
        commented = table.comment.split()
    names_columns = len(commented) == table.width and named_ends(commented)
    return (commented if names_columns else None), layout.rows[0].line


def matrix_margins(layout: Layout) -> tuple[bool, bool]:
    """Whether a matrix has a row of column names, and whether it has a column of row names."""
    top, first_column = layout.top, layout.column(0)
    if not top[0] or (first_column and set(first_column) <= set(top[1:]) and is_word(top[0])):
        return True, True
    has_row_names = bool(first_column) and not layout.holds_numbers(0)
    names = top[has_row_names:]
    return 2 * sum(map(is_word, names)) > len(names), has_row_names


def table_format(layout: Layout, weight: Weight, symmetrise: str | None) -> str:
    """``"edgelist"``, ``"matrix"`` or ``"gset"``."""
    top, rows = layout.top, layout.rows
    if len(rows) > 1 and len(rows[0].cells) == 2 and layout.table.width == 3:
        counts_first = all(cell.isdecimal() for cell in rows[0].cells + rows[1].cells[:2])
        if counts_first:
            return "gset"
    if named_ends(top) and not set(top[1:]) >= set(layout.column(0)):
        return "edgelist"
    if weight is not None and not wants_no_weights(weight):
        return "edgelist"
    has_header, has_row_names = matrix_margins(layout)
    size = len(top) - has_row_names
    if not all(layout.holds_numbers(column) for column in range(has_row_names, len(top))[:50]):
        return "edgelist"
    if has_header and has_row_names and set(layout.column(0)) <= set(top[1:]):
        return "matrix"
    if has_header and paired_ends(top) and len(rows) != size + 1:
        return "edgelist"
    if size > 3:
        # Much longer than wide is no matrix, whereas shorter may be a truncated one.
        return "matrix" if len(rows) <= size + 1 else "edgelist"
    body = [row.cells[has_row_names:] for row in rows[has_header:]]
    if not has_header and len(body) == size + 1 and _is_numbering(body[0]):
        body = body[1:]
    if size < 2 or len(body) != size or any(len(cells) != size for cells in body):
        return "edgelist"
    if any(whole_number_in(cell) is None for cells in body for cell in cells[: 2 - has_row_names]):
        return "matrix"
    if symmetrise is None and not _is_plausible_matrix(body):
        return "edgelist"
    raise ArgumentError(
        'this table could be an edge list or a matrix; say format="edgelist" or format="matrix"'
    )


def _is_numbering(cells: list[str]) -> bool:
    """Whether a row counts the columns, as pandas heads those that have no names."""
    return any(cells == [str(start + at) for at in range(len(cells))] for start in (0, 1))


def _is_plausible_matrix(body: list[list[str]]) -> bool:
    """Symmetric, or with an empty diagonal."""
    if not all(is_number(cell) for cells in body for cell in cells):
        return False
    entries = [[float(plain_number(cell).replace(",", ".")) for cell in cells] for cells in body]
    symmetric = entries == [list(column) for column in zip(*entries, strict=True)]
    return symmetric or not any(cells[at] for at, cells in enumerate(entries))
