"""Where a table's title ends, whether it has a header, and what kind of table it is."""

import itertools
from dataclasses import dataclass

from gpusw.errors import ArgumentError
from gpusw.graphs.columns import Weight, is_weight_name, named_ends, paired_ends, wants_no_weights
from gpusw.graphs.matrices import are_automatic
from gpusw.graphs.readers.dialect import SPACES, Row, is_number, is_word, plain_number, split_rows
from gpusw.graphs.readers.labels import whole_number_in
from gpusw.graphs.readers.table import Table

_MAX_TITLE_ROWS = 50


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
    for at, row in enumerate(head[:_MAX_TITLE_ROWS]):
        above_numbers = any(map(is_number, head[at + 1].cells)) if head[at + 1 :] else False
        paired = above_numbers and paired_ends(row.cells[:3]) and not any(map(is_number, row.cells))
        if (named_ends(row.cells) or paired) and len(row.cells) >= table.width - 1:
            if not any(_may_be_edge(above, _labels_in(head[at:])) for above in head[:at]):
                return Layout(table, head[:at], head[at:])
            break
    for at, (row, below) in enumerate(itertools.pairwise(head)):
        if not _is_title(row, below, table.width, _labels_in(head[at + 1 :])):
            return Layout(table, head[:at], head[at:])
    return Layout(table, head[:-1], head[-1:])


def _labels_in(rows: list[Row]) -> set[str]:
    return {cell for row in rows for cell in row.cells[:2]}


def _may_be_edge(row: Row, labels_below: set[str]) -> bool:
    if len(row.cells) < 2:
        return False
    like_weighted_edge = len(row.cells) > 2 and is_number(row.cells[2])
    return like_weighted_edge or is_number(row.cells[0]) or bool(labels_below & set(row.cells[:2]))


def _is_title(row: Row, below: Row, width: int, labels_below: set[str]) -> bool:
    """A row of words that does not fit the table. One that may be an edge is left to be a fault."""
    n_cells, gap = len(row.cells), below.line > row.line + 1
    if not any(map(is_word, row.cells)):
        return False
    if n_cells == 1:  # a title, or else R's header above row names and one column
        return width > 2 or (width == 2 and (gap or not any(map(is_number, below.cells[1:]))))
    if _may_be_edge(row, labels_below) and not (gap and all(map(is_word, row.cells[1:3]))):
        return False
    if n_cells not in (width, width - 1):
        return n_cells < width or len(below.cells) <= width
    if n_cells < width and gap and not labels_below.issuperset(row.cells):
        return True
    return not below.cells[0] and all(map(is_word, below.cells[1:]))  # above a matrix's header


def edge_header(layout: Layout) -> tuple[list[str] | None, int]:
    """An edge list's column names, if it has any, and its first line of edges."""
    top, table = layout.top, layout.table
    if named_ends(top) or (layout.rows[1:] and _is_unlike_an_edge(layout)):
        first = layout.rows[0]
        if len(top) > len(first.cells) and not table.begins_with_quote(layout.rows[1]):
            # R quotes its row names; without quotes, it is unclear which column lacks a name.
            raise ArgumentError(
                f"line {first.line} has {len(first.cells)} cells, and the rows below it have more; "
                "name every column, or begin the line with # if it is a title"
            )
        return top, layout.line_below_header()
    commented = next(split_rows([table.comment], table.separator), Row(0, [], 0)).cells
    if len(commented) != table.width:
        commented = table.comment.split()
    names_columns = len(commented) == table.width and named_ends(commented)
    return (commented if names_columns else None), layout.rows[0].line


def _is_unlike_an_edge(layout: Layout) -> bool:
    top = layout.top
    if not top[0] and are_automatic(top[1:]):
        return True
    labels_below = layout.column(0) + layout.column(1)
    above_numbers = [cell for column, cell in enumerate(top) if layout.holds_numbers(column)]
    if any(map(is_weight_name, above_numbers)):
        return True
    if not set(top[:2]).isdisjoint(labels_below):
        return False
    if any(map(is_number, top)):
        return are_automatic(top) and not any(map(is_number, labels_below))
    if any(map(is_word, above_numbers)):
        return True
    # "gene1 gene2" is a header above other names, and an edge above "gene7"; so is "u v" above "w".
    stem = top[0][:-1]
    like_labels = (label.startswith(stem) if stem else len(label) == 1 for label in labels_below)
    return bool(paired_ends(top)) and not any(like_labels)


def matrix_margins(layout: Layout) -> tuple[bool, bool]:
    """Whether a matrix has a row of column names, and whether it has a column of row names."""
    top, first_column = layout.top, layout.column(0)
    if not top[0] or (is_word(top[0]) and _names_recur(layout)):
        return True, True
    has_row_names = bool(first_column) and not layout.holds_numbers(0)
    names = top[has_row_names:]
    return 2 * sum(map(is_word, names)) > len(names), has_row_names


def _names_recur(layout: Layout) -> bool:
    """Whether most of the first column is also in the first row, as a matrix's names are."""
    across = {name.casefold() for name in layout.top[1:]}
    down = {name.casefold() for name in layout.column(0)}
    return len(down & across) > len(down) / 2 and len(layout.rows) <= len(layout.top)


def table_format(layout: Layout, weight: Weight, symmetrise: str | None) -> str:
    """``"edgelist"``, ``"matrix"`` or ``"gset"``."""
    top, rows = layout.top, layout.rows
    if _begins_with_counts(layout):
        return "gset"
    if weight is not None and not wants_no_weights(weight):
        return "edgelist"
    has_header, has_row_names = matrix_margins(layout)
    if has_header and has_row_names and _names_recur(layout) and layout.holds_numbers(1):
        return "matrix"
    size = len(top) - has_row_names
    if named_ends(top) or not all(map(layout.holds_numbers, range(has_row_names, len(top))[:50])):
        return "edgelist"
    if size > 3:
        # Longer than wide is no matrix, whereas shorter may be a truncated one.
        names_ends = has_header and paired_ends(top[:3]) and not are_automatic(top[-size:])
        too_long = len(rows) > size + 1
        return "edgelist" if too_long or (names_ends and len(rows) <= size < 8) else "matrix"

    body = [row.cells[has_row_names:] for row in rows[has_header:]]
    numbered = not has_header and len(body) == size + 1 and are_automatic(body[0])
    if numbered:
        body = body[1:]
    if size < 2 or len(body) != size or any(len(cells) != size for cells in body):
        return "edgelist"
    if not all(_may_be_id(cell) for cells in body for cell in cells[: 2 - has_row_names]):
        return "matrix"
    # A first row of 0 1 begins most edge lists, so it takes both signs to make it a header.
    signs = _signs_of_a_matrix(body)
    if not (all(signs) if numbered else any(signs) or symmetrise is not None):
        return "edgelist"
    raise ArgumentError(
        'this table could be an edge list or a matrix; say format="edgelist" or format="matrix"'
    )


def _begins_with_counts(layout: Layout) -> bool:
    first, *below = layout.rows
    if not below or (len(first.cells), layout.table.width) != (2, 3):
        return False
    if first.n_written > 2 and layout.table.separator != SPACES:  # an edge with an empty weight
        return False
    return all(cell.isdecimal() for cell in first.cells + below[0].cells[:2])


def _may_be_id(cell: str) -> bool:
    return cell.isdecimal() or whole_number_in(cell) is not None or not is_number(cell)


def _signs_of_a_matrix(body: list[list[str]]) -> tuple[bool, bool]:
    """Whether the cells are symmetric, and whether their diagonal is zero."""
    if not all(is_number(cell) for cells in body for cell in cells):
        return False, False
    entries = [[float(plain_number(cell).replace(",", ".")) for cell in cells] for cells in body]
    symmetric = entries == [list(column) for column in zip(*entries, strict=True)]
    return symmetric, not any(cells[at] for at, cells in enumerate(entries))
