"""Opening input files, gzipped or not, and naming them in errors."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from gpusw.errors import ArgumentError, ArgumentTypeError, TooLargeError

FilePath = str | os.PathLike[str]

_UNREAD_SUFFIXES = {
    (".xlsx", ".xls", ".ods"): "save the sheet as CSV",
    (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z"): "unpack it first",
    (".pkl", ".pickle", ".gpickle"): "loading a pickle can run code; save it as GraphML or CSV",
    (".json", ".gexf", ".net", ".dot", ".mat", ".rds", ".rdata", ".parquet", ".h5"): (
        "save it as an edge list, a matrix or GraphML"
    ),
}


@contextmanager
def reading(path: FilePath) -> Iterator[Path]:
    """``path``, checked. An error in reading it comes out as one message that begins with it."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentTypeError(f"the path must be a string or a Path, not {path!r:.80}")
    try:
        file = Path(path).expanduser()
        if file.exists() and not file.is_file():
            raise ArgumentError("this is a folder or a pipe, not a file")
        yield file
    except ArgumentError as error:
        raise type(error)(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise ArgumentError(
            f'{path}: the file is not UTF-8 text; save it as UTF-8 ("CSV UTF-8" in a spreadsheet)'
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ArgumentError(f"{path}: the file is truncated or damaged ({error})") from None
    except OSError as error:
        raise ArgumentError(f"{path}: {error.strerror or error}") from None


def suffix(path: Path) -> str:
    """The extension in lower case, apart from ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def refuse_unread_format(path: Path) -> None:
    for suffixes, advice in _UNREAD_SUFFIXES.items():
        if suffix(path) in suffixes:
            raise ArgumentError(f"{suffix(path)} files are not read; {advice}")


def open_binary(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def open_text(path: Path) -> IO[str]:
    return io.TextIOWrapper(open_binary(path), encoding="utf-8-sig")


def read_whole(file: IO[Any], limit: int) -> Any:
    """All of an open file, which must be no longer than ``limit``."""
    content = file.read(limit + 1)
    if len(content) > limit:
        raise TooLargeError(
            f"the file is over {limit / 2**20:,.0f} MiB, the limit for this format; "
            "save the graph as an edge list or as .npz"
        )
    return content
