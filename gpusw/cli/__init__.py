"""The command line."""

import argparse
import logging
import sys
from collections.abc import Sequence
from typing import NoReturn

from gpusw.cli import check, coupling_time, explain, sample, scan
from gpusw.errors import Error, NotCoalescedError
from gpusw.version import __version__

FAILED, BAD_INPUT, NOT_COALESCED, INTERRUPTED = 1, 2, 3, 130
_COMMANDS = {
    "sample": sample,
    "scan": scan,
    "explain": explain,
    "coupling-time": coupling_time,
    "check": check,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"gpusw: error: {message} (see {self.prog} --help)\n")


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar puts its own stream there.
        print(record.getMessage(), file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(
        "gpusw", description="Exact samples from Ising, Potts and random-cluster models."
    )
    parser.add_argument("--version", action="version", version=f"gpusw {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)

    log, notices = logging.getLogger("gpusw"), _Notices()
    log.addHandler(notices)
    log.setLevel(logging.INFO)
    try:
        return arguments.run(arguments) or 0
    except NotCoalescedError as error:
        return _fail(str(error).replace("max_sweeps", "--max-sweeps"), NOT_COALESCED)
    except Error as error:
        return _fail(str(error), BAD_INPUT)
    except OSError as error:
        return _fail(str(error), FAILED)
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    finally:
        log.removeHandler(notices)


def _fail(message: str, status: int) -> int:
    print(f"gpusw: error: {message}", file=sys.stderr)
    return status
