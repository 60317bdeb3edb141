"""The command line."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from gpusw.cli import check, coupling_time, explain, sample, scan
from gpusw.cli.messages import notices, say, with_flags
from gpusw.cli.signals import hearing_signals, signal_of
from gpusw.errors import ClusterError, Error, NotCoalescedError
from gpusw.version import __version__

FAILED, BAD_INPUT, NOT_COALESCED = 1, 2, 3
#: As shells report a signal: this, plus its number.
_SIGNALLED = 128
_COMMANDS = {
    "sample": sample,
    "scan": scan,
    "explain": explain,
    "coupling-time": coupling_time,
    "check": check,
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(allow_abbrev=False, **keywords)
        # So that -1,1 and -1e-3 are values, and not unknown options.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"gpusw: error: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(
        prog="gpusw", description="Exact samples from Ising, Potts and random-cluster models."
    )
    parser.add_argument("--version", action="version", version=f"gpusw {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    typed = sys.argv[1:] if argv is None else list(argv)
    arguments = parser.parse_args(typed)
    try:
        with notices(typed), hearing_signals():
            status = arguments.run(arguments) or 0
            sys.stdout.flush()
            return status
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would flush, and complain, at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (Error, OSError, MemoryError, KeyboardInterrupt) as error:
        status, message = _outcome(error)
        say(f"gpusw: error: {with_flags(message, typed)}")
        for note in getattr(error, "__notes__", []):
            say(note)
        return status


def _outcome(error: BaseException) -> tuple[int, str]:
    if isinstance(error, KeyboardInterrupt):
        return _SIGNALLED + signal_of(error), f"stopped by {signal_of(error).name}"
    if isinstance(error, NotCoalescedError):
        return NOT_COALESCED, str(error)
    if isinstance(error, OSError | ClusterError | MemoryError):
        return FAILED, str(error) or "out of memory"
    return BAD_INPUT, str(error)
