"""Opening input files, gzipped or not, and naming them in errors."""

import gzip
import io
import itertools
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from gpusw.arguments import free_memory, one_of
from gpusw.errors import ArgumentError, TooLargeError
from gpusw.files import FilePath, as_path
from gpusw.graphs.columns import Weight

T = TypeVar("T")

_BYTES_PER_CHARACTER = 8
_UNREAD_SUFFIXES = {
    "xls ods": "save the sheet as .xlsx or CSV",
    "zip tar tgz bz2 xz zst 7z": "unpack it first",
    "pkl pickle gpickle": "loading a pickle can run code; save it as GraphML or CSV",
    "json gexf dot rds rdata parquet h5 gwt metis": "save it as an edge list, a matrix or GraphML",
}


@dataclass(frozen=True)
class Input:
    """A file, and the arguments of `read_graph` that say how to read it."""

    path: Path
    format: str | None = None
    weight: Weight = None
    symmetrise: str | None = None
    header: bool | None = None
    source: str | int | None = None
    target: str | int | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    @property
    def suffix(self) -> str:
        """The extension in lower case, apart from ``.gz``."""
        return Path(self.path.name.lower().removesuffix(".gz")).suffix[1:]

    def content(self, limit: int | None = None) -> bytes:
        limit = limit or min(free_memory() // _BYTES_PER_CHARACTER, 1 << 33)
        with (gzip.open if self.path.suffix.lower() == ".gz" else open)(self.path, "rb") as file:
            pieces = itertools.islice(iter(lambda: file.read(1 << 20), b""), (limit >> 20) + 1)
            if self.path.stat().st_size <= limit and len(content := b"".join(pieces)) <= limit:
                return content
        raise TooLargeError(f"the file is over the limit of {limit >> 20:,} MiB")

    def text(self, limit: int | None = None) -> str:
        """The file's text; for a workbook, one sheet as CSV."""
        if self.suffix == "xlsx":
            return self._sheet()
        for suffixes, advice in _UNREAD_SUFFIXES.items():
            if self.format is None and self.suffix in suffixes.split():
                raise ArgumentError(f"{self.suffix.upper()} files are not read; {advice}")
        try:
            text = io.TextIOWrapper(io.BytesIO(self.content(limit)), self.encoding).read()
        except LookupError:
            raise ArgumentError(f"unknown encoding {self.encoding!r}") from None
        except UnicodeError:
            raise ArgumentError(
                f'the file is not {self.encoding.upper()} text; save it as UTF-8 ("CSV UTF-8" in a '
                'spreadsheet), or name its encoding, such as encoding="cp1252" or "utf-16"'
            ) from None
        if "\0" in text:
            raise ArgumentError("the file has NUL bytes, so it is damaged or needs encoding=")
        return text.removeprefix("\ufeff")

    def part(self, parts: Mapping[str, T], what: str) -> T:
        """The sheet or variable that was asked for, or else the only one."""
        if self.sheet is None and len(parts) != 1:
            choice = f"; name one with sheet= from {', '.join(map(repr, parts))}" * bool(parts)
            raise ArgumentError(f"the file has {len(parts)} {what}s{choice}")
        return parts[one_of(what, self.sheet or next(iter(parts)), parts)]

    def _sheet(self) -> str:
        import pandas as pd

        options = {"header": None, "dtype": object, "na_filter": False, "engine": "openpyxl"}
        with parsing("workbook"):
            sheets = pd.read_excel(io.BytesIO(self.content()), sheet_name=None, **options)
        tables = {name: sheet for name, sheet in sheets.items() if sheet.shape[1] > 1}  # not notes
        sheet = self.part(tables if tables and self.sheet is None else sheets, "sheet")
        sheet = sheet.loc[:, (sheet != "").any().cummax()]  # from the first column in use
        return sheet.to_csv(sep="\t", header=False, index=False, lineterminator="\n")


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Around a library's reader, which may raise anything at a file that makes no sense."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except ArgumentError:
        raise
    except Exception as error:
        is_huge = isinstance(error, MemoryError) or "too big" in str(error)
        kind = TooLargeError if is_huge else ArgumentError
        raise kind(f"the {what} is truncated, damaged or not valid: {error!s:.200}") from None


@contextmanager
def reading(path: FilePath) -> Iterator[Path]:
    """``path``, checked. An error in reading it comes out as one message that begins with it."""
    file = as_path(path)
    try:
        if file.exists() and not file.is_file():
            raise ArgumentError("this is a folder or a pipe, not a file")
        yield file
    except ArgumentError as error:
        raise type(error)(f"{path}: {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ArgumentError(f"{path}: the file is truncated or damaged ({error})") from None
    except OSError as error:
        raise ArgumentError(f"{path}: {error.strerror or error}") from None
