"""SIGTERM, with which schedulers and container engines stop a job, acts like Ctrl-C."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

_SECONDS_BEFORE_RESENDING = 0.02


class Terminated(KeyboardInterrupt):
    pass


def signal_of(stop: BaseException) -> signal.Signals:
    return signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT


@contextmanager
def hearing_signals() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual_hook = sys.unraisablehook

    def terminate(*_: Any) -> NoReturn:
        raise Terminated

    def resend(lost: Any) -> None:
        # Python drops what is raised in a finaliser or in a callback from C, as LLVM makes them
        # while it compiles. The run would go on as if no signal had come.
        if isinstance(lost.exc_value, KeyboardInterrupt):
            again = (os.getpid(), signal_of(lost.exc_value))
            threading.Timer(_SECONDS_BEFORE_RESENDING, os.kill, again).start()
        else:
            usual_hook(lost)

    usual_handler = signal.signal(signal.SIGTERM, terminate)
    sys.unraisablehook = resend
    try:
        yield
    finally:
        sys.unraisablehook = usual_hook
        signal.signal(signal.SIGTERM, usual_handler)
