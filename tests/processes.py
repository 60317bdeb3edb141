"""The command line in a process of its own, for tests that signal it or limit it."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import gpusw

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(gpusw.__file__).parent.parent)}


@contextlib.contextmanager
def started(line, prelude="", **environment):
    # A process that a shell put in the background inherits a SIGINT that is ignored.
    code = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"{prelude}\nfrom gpusw.cli import main; sys.exit(main())"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", code, *line.split()]
    with subprocess.Popen(command, env=ENVIRONMENT | environment, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(line, prelude="", **environment):
    with started(line, prelude, **environment) as process:
        out, err = process.communicate(timeout=240)
    return process.returncode, out, err


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.003)


def stored_count(store):
    """How many samples the store announces, or -1 while there is none."""
    try:
        mark = json.loads((store / "zarr.json").read_text())
    except FileNotFoundError:
        return -1
    return mark["consolidated_metadata"]["metadata"]["spins"]["shape"][0]


def contents(path):
    """The bytes of a file, or of every file in a folder."""
    if path.is_file():
        return path.read_bytes()
    files = (it for it in path.rglob("*") if it.is_file() and it.name != ".lock")
    return {it.relative_to(path): it.read_bytes() for it in files}
