"""Models never change, since the tables that are prepared from them are kept."""

from typing import ClassVar, NamedTuple, Self

import numpy as np

from gpusw.errors import ImmutableError
from gpusw.models.forms import unrepeated


class _Broadcast(NamedTuple):
    """An array without its repeats, which pickling would write out in full."""

    values: np.ndarray
    shape: tuple[int, ...]


class Immutable:
    """Once sealed, its attributes cannot be set, and its arrays cannot be written."""

    _HOW_TO_VARY: ClassVar[str]
    _is_sealed = False

    def _seal(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        vars(self)["_is_sealed"] = True

    def _unsealed_copy(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _is_sealed=False)
        return other

    def _require_unsealed(self, name: str) -> None:
        if self._is_sealed:
            raise ImmutableError(f"a model's {name} cannot be changed; {self._HOW_TO_VARY}")

    def __setattr__(self, name: str, value: object) -> None:
        self._require_unsealed(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._require_unsealed(name)
        super().__delattr__(name)

    def __getstate__(self) -> dict[str, object]:
        return {name: _without_repeats(value) for name, value in vars(self).items()}

    def __setstate__(self, state: dict[str, object]) -> None:
        for name, value in state.items():
            vars(self)[name] = np.broadcast_to(*value) if isinstance(value, _Broadcast) else value
        self._seal()


def _without_repeats(value: object) -> object:
    if not isinstance(value, np.ndarray) or all(value.strides):
        return value
    return _Broadcast(unrepeated(value), value.shape)
