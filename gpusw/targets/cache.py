"""Compiled kernels on disk, keyed by everything that they depend on."""

import contextlib
import hashlib
import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path

from gpusw.files import replacing
from gpusw.version import __version__

log = logging.getLogger("gpusw")
_PACKAGE = Path(__file__).parent.parent
_DIGEST_BYTES = 32

#: Held while a kernel is compiled or loaded, neither of which LLVM can do on two threads.
compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiling.acquire,
        after_in_parent=compiling.release,
        after_in_child=compiling._at_fork_reinit,  # type: ignore[attr-defined]
    )


def directory() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("GPUSW_CACHE_DIR") or Path(base, "gpusw"))


def recall(key: str) -> bytes | None:
    """What was stored under ``key`` by these very sources, unless it is missing or damaged."""
    with contextlib.suppress(OSError):
        stored = _path(key).read_bytes()
        if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]
    return None


def remember(key: str, content: bytes) -> None:
    """Store ``content`` if the cache can be written; if not, the next process makes it again."""
    with contextlib.suppress(OSError):
        if _source_digest() != _IMPORTED_SOURCES:
            return  # upgraded while running, so the code may be of either version
        directory().mkdir(parents=True, exist_ok=True)
        with replacing(_path(key)) as file:
            file.write(hashlib.sha256(content).digest() + content)


def compiled(name: str, key: str, build: Callable[[], bytes]) -> bytes:
    code = recall(key)
    if code is None:
        log.info("compiling the %s kernel, once", name)
        code = build()
        remember(key, code)
    return code


def _path(key: str) -> Path:
    return directory() / hashlib.sha256(_IMPORTED_SOURCES + key.encode()).hexdigest()


def _source_digest() -> bytes:
    sources = sorted([*_PACKAGE.glob("kernels/*.py"), *_PACKAGE.glob("targets/*.py")])
    return hashlib.sha256(__version__.encode() + b"".join(map(Path.read_bytes, sources))).digest()


_IMPORTED_SOURCES = _source_digest()
