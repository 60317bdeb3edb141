"""A text table: its first rows, from which the layout is judged, and its columns in bulk."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from gpusw.errors import ArgumentError, TooLargeError
from gpusw.graphs.graph import check_size
from gpusw.graphs.pairs import Floats
from gpusw.graphs.readers import dialect
from gpusw.graphs.readers.blocks import BadRowError, BlockParser
from gpusw.graphs.readers.dialect import Row
from gpusw.graphs.readers.files import open_text
from gpusw.graphs.readers.label_cells import LabelCells

MAX_LINE = 1 << 22
# A block stays in cache while it is scanned and parsed, and bounds the memory that text takes.
_BLOCK = 1 << 21
_HEAD_LINES = 200
_HEAD_CHARACTERS = 1 << 17


class Table:
    """A file of rows and columns.

    Attributes
    ----------
    head
        The first rows that have content.
    width
        The commonest number of cells in them.
    comment
        The last comment above the first row, which may name the columns.
    rewrite
        Applied to the text before it is split; it must keep the number of lines.
    """

    def __init__(self, path: Path, rewrite: Callable[[str], str] = str) -> None:
        self.path, self.rewrite = path, rewrite
        lines: list[str] = []
        self.comment = ""
        n_filled = n_characters = 0
        for line in self._lines(keep_comments=True):
            content = rewrite(dialect.without_comments(line))
            if not lines and re.fullmatch(r'"?sep=.?"?\s*', content):  # a hint for Excel
                content = "\n"
            lines.append(content)
            n_filled += bool(content.strip())
            n_characters += len(content)
            if not n_filled and line.strip():
                self.comment = line.strip().lstrip("#% \t")
            if n_filled >= _HEAD_LINES or (n_characters > _HEAD_CHARACTERS and n_filled > 5):
                break
        self._head_lines = lines
        self.separator = dialect.find_separator(lines)
        self.head = list(dialect.split_rows(lines, self.separator))
        if not self.head:
            raise ArgumentError("the file is empty, or has only comments")
        widths = Counter(len(row.cells) for row in self.head)
        self.width = max(widths, key=lambda width: (widths[width], width))

    def begins_with_quote(self, row: Row) -> bool:
        """For a row of the head."""
        return self._head_lines[row.line - 1].lstrip().startswith('"')

    def rows(self, start: int) -> Iterator[Row]:
        """Every row from line ``start`` on. This is slow: it is for placing errors."""
        lines = itertools.islice(self._lines(), start - 1, None)
        return dialect.split_rows(lines, self.separator, start)

    def row(self, start: int, number: int) -> Row:
        return next(itertools.islice(self.rows(start), int(number), None), self.head[-1])

    def read(
        self,
        start: int,
        width: int,
        label_columns: Sequence[int],
        number_columns: Sequence[int],
        advice: str = "",
    ) -> tuple[LabelCells, Floats]:
        """The labels and numbers of every row from line ``start`` on, where rows have ``width``.

        ``advice`` is for a cell that should be a number and is not.
        """
        first_rows = [row for row in self.head if row.line >= start]
        numbers = (
            row.cells[at] for row in first_rows for at in number_columns if at < len(row.cells)
        )
        parser = BlockParser(
            self.separator,
            dialect.decimal_mark(numbers, self.separator),
            width,
            max([width, *(row.n_written for row in first_rows)]),
            list(label_columns),
            list(number_columns),
        )
        cells, number_blocks = LabelCells(len(label_columns)), []
        n_rows = 0
        try:
            for labels, values in parser.parse_all(self._blocks(start)):
                cells.append(labels)
                number_blocks.append(values)
                n_rows += len(labels)
                check_size(1, n_rows * max(1, len(number_columns) // 8) // 2)
        except BadRowError as fault:
            raise self._explain(start, n_rows, fault, parser, advice) from None
        if not n_rows:
            raise ArgumentError("the file has a header, but no rows below it")
        return cells, np.concatenate(number_blocks)

    def _lines(self, keep_comments: bool = False) -> Iterator[str]:
        with open_text(self.path) as file:
            while line := _checked(file.readline(MAX_LINE)):
                yield line if keep_comments else self.rewrite(dialect.without_comments(line))

    def _blocks(self, start: int) -> Iterator[str]:
        with open_text(self.path) as file:
            for _ in range(start - 1):
                file.readline()
            while block := file.read(_BLOCK):
                block = _checked(block) + _checked(file.readline(MAX_LINE))
                if '"' in block and block.count('"') % 2:  # a quoted cell runs on
                    block += "".join(_through_closing_quote(file))
                if "#" in block:
                    self._refuse_hashtags(block)
                yield self.rewrite(dialect.without_comments(block))

    def _refuse_hashtags(self, block: str) -> None:
        """A row such as ``#python,#java`` would otherwise vanish as a comment."""
        if found := re.search(rf"^#[^\W\d]\w*{self.separator}[^\s#]*#\w.*", block, re.MULTILINE):
            raise ArgumentError(
                f"the line {found[0]!r:.80} could be a comment or a row; put labels that begin "
                "with # in quotes, or put a space after the # of a comment"
            )

    def _explain(
        self, start: int, n_rows: int, fault: BadRowError, parser: BlockParser, advice: str
    ) -> ArgumentError:
        if fault.row is None:
            row = self.head[-1]
            for row in itertools.islice(self.rows(start), n_rows, None):
                if row.n_written > parser.n_written:
                    break
            else:
                return ArgumentError(f"a quote that opens on line {row.line} is never closed")
        else:
            row = self.row(start, n_rows + fault.row)
        if fault.column is None or fault.column >= len(row.cells):
            n_cells = row.n_written if fault.row is None else len(row.cells)
            cause = "; a value is missing, or the file is truncated" * (n_cells < parser.width)
            return ArgumentError(
                f"line {row.line} has {n_cells} of {parser.width} expected columns{cause}: "
                f"{self.separator.join(row.cells)!r:.80}"
            )
        cell, where = row.cells[fault.column], f"line {row.line}, column {fault.column + 1}"
        if not cell:
            return ArgumentError(f"{where} is empty")
        if re.fullmatch(r"[+-]?[\d\s.,]*\d", cell):
            return ArgumentError(
                f"{where}: {cell!r:.40} is ambiguous; write all numbers with the decimal mark "
                f"{parser.decimal!r} and no thousands separator"
            )
        return ArgumentError(f"{where}: {cell!r:.40} is not a finite number{advice}")


def _checked(text: str) -> str:
    if len(text) >= MAX_LINE:
        raise TooLargeError(f"a line is over the limit of {MAX_LINE:,} characters")
    if "\0" in text:
        raise ArgumentError("the file has NUL bytes, so it is damaged or is not UTF-8 text")
    return text


def _through_closing_quote(file: IO[str]) -> Iterator[str]:
    for line in itertools.islice(iter(lambda: _checked(file.readline(MAX_LINE)), ""), _HEAD_LINES):
        yield line
        if line.count('"') % 2:
            return
