"""Signs of life from deep inside a long piece of work, for whoever reports its progress.

The work says what it is `doing`, a target that is waiting for a kernel calls `beat`, and a progress
report is `listening`. Nothing in between has to pass anything on.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Generic, TypeVar

T = TypeVar("T")
SECONDS_BETWEEN_BEATS = 0.25

_activity: ContextVar[Callable[[], str]] = ContextVar("activity", default=str)
_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


class _Setting(AbstractContextManager[None], Generic[T]):
    """Gives a variable a value, while it lasts."""

    def __init__(self, variable: ContextVar[T], value: T) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *exception: object) -> None:
        self._variable.reset(self._token)


def doing(describe: Callable[[], str]) -> AbstractContextManager[None]:
    return _Setting(_activity, describe)


def listening(listener: Callable[[str], None]) -> AbstractContextManager[None]:
    return _Setting(_listener, listener)


def beat() -> None:
    if (listener := _listener.get()) is not None:
        listener(_activity.get()())
