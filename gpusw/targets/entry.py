"""A kernel's entry point: integers in, typed arguments out, bound to one target's primitives."""

import functools
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from gpusw.kernels import primitives, team
from gpusw.targets.launch import Kernel, Launch, Space

_BOARD = Space(np.int64, team.BOARD_SIZE)
INTEGER, ARRAY, SPACE, FAST_SPACE = "integer", "array", "space", "fast space"


@dataclass(frozen=True)
class Variant:
    """All that one compiled form of a kernel depends on."""

    kernel: Kernel
    groups: tuple[type, ...]
    #: The kind and the width in bits of each value.
    values: tuple[tuple[str, int], ...]
    width: int
    lanes: int

    @property
    def name(self) -> str:
        return self.kernel.function.__name__

    def __str__(self) -> str:
        shape = (self.kernel.constants, self.kernel.job_per_lane, self.values)
        return f"{self.kernel.function.__module__}.{self.name} {self.width}x{self.lanes} {shape}"


@dataclass(frozen=True)
class Layout:
    """A launch's values, with each `Space` replaced by its offset in a team's memory."""

    variant: Variant
    values: list[Any]
    team_bytes: int
    fast_bytes: int


def lay_out(launch: Launch, width: int, lanes: int, fast_limit: int = 0) -> Layout:
    """Put spaces in fast memory, in their order, until one does not fit in ``fast_limit`` bytes."""
    values: list[Any] = [_BOARD, *launch.values()]
    forms: Any = tuple([
        (ARRAY, 8 * value.itemsize) if getattr(value, "ndim", 0)
        else value if type(value) is Space else (INTEGER, 64)
        for value in values
    ])  # fmt: skip
    groups = tuple(map(type, launch.groups))
    variant, offsets, used = _placed(launch.kernel, groups, forms, width, lanes, fast_limit)
    for place, offset in offsets.items():
        values[place] = offset
    return Layout(variant, values, used[SPACE], used[FAST_SPACE])


@functools.lru_cache(256)
def _placed(
    kernel: Kernel, groups: tuple[type, ...], forms: tuple[Any, ...], width: int, lanes: int,
    fast_limit: int,
) -> tuple[Variant, dict[int, int], dict[str, int]]:  # fmt: skip
    kinds, offsets = list(forms), {}
    used, memory = {SPACE: 0, FAST_SPACE: 0}, FAST_SPACE
    for place, form in enumerate(forms):
        if isinstance(form, Space):
            if used[FAST_SPACE] + form.size(width, lanes) > fast_limit:
                memory = SPACE
            kinds[place], offsets[place] = (memory, 8 * np.dtype(form.dtype).itemsize), used[memory]
            used[memory] += form.size(width, lanes)
    return Variant(kernel, groups, tuple(kinds), width, lanes), offsets, used


def entry_point(
    variant: Variant, vocabulary: Mapping[str, Any], jit: Callable[[FunctionType], Any]
) -> FunctionType:
    """The function of ``(jobs, jobs_per_ticket, control, memory, team_bytes, *values)``.

    All are 64-bit integers. Besides primitives, ``vocabulary`` has ``pointer_N(address)`` and
    ``fast_pointer_N(offset)`` for items of N bits.
    """
    forms = {
        INTEGER: "v{0}",
        ARRAY: "pointer_{1}(v{0})",
        SPACE: "pointer_{1}(own + v{0})",
        FAST_SPACE: "fast_pointer_{1}(v{0})",
    }
    values = (forms[kind].format(k, bits) for k, (kind, bits) in enumerate(variant.values))
    board = next(values)
    groups = "".join(
        f"Group{k}({', '.join(itertools.islice(values, len(group._fields)))}), "  # type: ignore[attr-defined]
        for k, group in enumerate(variant.groups)
    )
    parameters = ", ".join(f"v{k}" for k in range(len(variant.values)))
    source = (
        f"def entry(jobs, jobs_per_ticket, control, memory, team_bytes, {parameters}):\n"
        "    own = memory + team_bytes * team_number()\n"
        f"    team = Team(thread_number(), jobs, jobs_per_ticket, pointer_64(control), {board})\n"
        f"    work_through(team, ({groups}))\n"
    )
    names = {
        "__name__": __name__,
        "Team": team.Team,
        "work_through": team.work_through,
        "team_number": primitives.team_number,
        "thread_number": primitives.thread_number,
        **{f"Group{k}": group for k, group in enumerate(variant.groups)},
        **{name: value for name, value in vocabulary.items() if "pointer_" in name},
    }
    exec(source, names)
    constants = {
        "WIDTH": variant.width,
        "LANES": variant.lanes,
        "KERNEL": variant.kernel.function,
        "JOBS_PER_CALL": variant.lanes if variant.kernel.job_per_lane else 1,
        **dict(variant.kernel.constants),
    }
    return _Binder(constants, vocabulary, jit).bind(names["entry"])


class _Binder:
    """Copies kernel functions, with their globals replaced by one target's."""

    def __init__(
        self, constants: Mapping[str, Any], vocabulary: Mapping[str, Any], jit: Callable[..., Any]
    ) -> None:
        self.constants, self.vocabulary, self.jit = constants, vocabulary, jit
        self.compiled: dict[FunctionType, Any] = {}

    def bind(self, function: Any) -> FunctionType:
        names = dict(function.__globals__)
        for name in names.keys() & function.__code__.co_names:
            names[name] = self._replacement(self.constants.get(name, names[name]))
        return FunctionType(function.__code__, names)

    def _replacement(self, value: Any) -> Any:
        if not isinstance(value, FunctionType) or value in self.vocabulary.values():
            return value
        if value.__module__ == primitives.__name__:
            return self.vocabulary[value.__name__]
        if value not in self.compiled:
            self.compiled[value] = self.jit(self.bind(value))
        return self.compiled[value]
