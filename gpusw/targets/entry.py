"""A kernel's entry point: integers in, typed arguments out, bound to one target's primitives."""

import functools
import itertools
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from gpusw.kernels import primitives, team
from gpusw.targets.launch import Kernel, Launch, Space

_BOARD = Space(np.int64, team.BOARD_SIZE)
NUMBER, ARRAY, SPACE, FAST_SPACE = "number", "array", "space", "fast space"
#: The items that a kernel can point to. Numba adds signed to unsigned integers in floating point.
ITEM_TYPES = ("int8", "int16", "int32", "int64", "float64")
_ITEM_TYPE_OF = {np.dtype(name): name for name in ITEM_TYPES} | {np.dtype(bool): "int8"}


class Parameter(NamedTuple):
    """How a kernel receives one value."""

    #: `NUMBER`, `ARRAY`, `SPACE` or `FAST_SPACE`.
    kind: str
    #: One of `ITEM_TYPES`.
    item: str


_INTEGER, _REAL = Parameter(NUMBER, "int64"), Parameter(NUMBER, "float64")


class Variant(NamedTuple):
    """All that one compiled form of a kernel depends on."""

    kernel: Kernel
    groups: tuple[type, ...]
    parameters: tuple[Parameter, ...]
    width: int
    lanes: int

    @property
    def name(self) -> str:
        return self.kernel.function.__name__

    @property
    def jobs_per_call(self) -> int:
        return self.kernel.jobs_per_call(self.width, self.lanes)

    def __str__(self) -> str:
        shape = (self.kernel.constants, self.jobs_per_call, self.parameters)
        return f"{self.kernel.function.__module__}.{self.name} {self.width}x{self.lanes} {shape}"


class Placement(NamedTuple):
    """A launch's values as arrays and integers: a `Space` is its offset, and a float its bits."""

    variant: Variant
    values: list[Any]
    #: What each team needs of ordinary memory, and of a GPU's shared memory.
    team_bytes: int
    fast_bytes: int


def place(launch: Launch, width: int, lanes: int, fast_limit: int = 0) -> Placement:
    """Put spaces in fast memory, in their order, until one does not fit in ``fast_limit`` bytes."""
    values: list[Any] = [_BOARD, *launch.values()]
    forms = tuple([_INTEGER if type(value) is int else _form(value) for value in values])
    groups = tuple(map(type, launch.groups))
    variant, reals, offsets, used = _placed(launch.kernel, groups, forms, width, lanes, fast_limit)
    for index in reals:
        values[index] = int(np.float64(values[index]).view(np.int64))
    for index, offset in offsets.items():
        values[index] = offset
    return Placement(variant, values, used[SPACE], used[FAST_SPACE])


def _form(value: Any) -> Parameter | Space:
    if isinstance(value, Space):
        return value
    if getattr(value, "ndim", 0):
        if not value.flags.c_contiguous:
            raise TypeError("a kernel takes only arrays that are contiguous in C order")
        return _array_of(value.dtype)
    if isinstance(value, int | np.integer | np.bool_):
        return _INTEGER
    if isinstance(value, float):
        return _REAL
    raise TypeError(f"a kernel cannot take {value!r}")


@functools.cache
def _array_of(dtype: type | np.dtype) -> Parameter:
    if np.dtype(dtype) not in _ITEM_TYPE_OF:
        raise TypeError(f"a kernel takes items of {', '.join(ITEM_TYPES)}, not {np.dtype(dtype)}")
    return Parameter(ARRAY, _ITEM_TYPE_OF[np.dtype(dtype)])


@functools.lru_cache(256)
def _placed(
    kernel: Kernel, groups: tuple[type, ...], forms: tuple[Parameter | Space, ...], width: int,
    lanes: int, fast_limit: int,
) -> tuple[Variant, list[int], dict[int, int], dict[str, int]]:  # fmt: skip
    """The variant, the places of the floats, each space's offset, and the bytes of each memory."""
    parameters, offsets = [], {}
    used, memory = {SPACE: 0, FAST_SPACE: 0}, FAST_SPACE
    for index, form in enumerate(forms):
        if isinstance(form, Parameter):
            parameters.append(form)
            continue
        size = form.size(width, lanes, kernel.columns_for(width, lanes))
        if used[FAST_SPACE] + size > fast_limit:
            memory = SPACE
        parameters.append(Parameter(memory, _array_of(form.dtype).item))
        offsets[index] = used[memory]
        used[memory] += size
    reals = [index for index, form in enumerate(forms) if form == _REAL]
    return Variant(kernel, groups, tuple(parameters), width, lanes), reals, offsets, used


def entry_point(
    variant: Variant, vocabulary: Mapping[str, Any], jit: Callable[[FunctionType], Any]
) -> FunctionType:
    """The function of ``(jobs, jobs_per_ticket, control, memory, team_bytes, *values)``.

    All are 64-bit integers. Besides primitives, ``vocabulary`` has ``real_argument(bits)``, and
    ``pointer_T(address)`` and ``fast_pointer_T(offset)`` for each T in `ITEM_TYPES`.
    """
    conversions = {
        NUMBER: "v{0}",
        ARRAY: "pointer_{1}(v{0})",
        SPACE: "pointer_{1}(own + v{0})",
        FAST_SPACE: "fast_pointer_{1}(v{0})",
    }
    values = (
        f"real_argument(v{k})" if it == _REAL else conversions[it.kind].format(k, it.item)
        for k, it in enumerate(variant.parameters)
    )
    board = next(values)
    groups = "".join(
        f"Group{k}({', '.join(itertools.islice(values, len(group._fields)))}), "  # type: ignore[attr-defined]
        for k, group in enumerate(variant.groups)
    )
    parameters = ", ".join(f"v{k}" for k in range(len(variant.parameters)))
    source = (
        f"def entry(jobs, jobs_per_ticket, control, memory, team_bytes, {parameters}):\n"
        "    own = memory + team_bytes * team_number()\n"
        "    shared = pointer_int64(control)\n"
        f"    team = Team(thread_number(), jobs, jobs_per_ticket, shared, {board})\n"
        f"    work_through(team, ({groups}))\n"
    )
    names = {
        "__name__": __name__,
        "Team": team.Team,
        "real_argument": vocabulary["real_argument"],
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
        "JOBS_PER_CALL": variant.jobs_per_call,
        "COLUMNS": variant.kernel.columns_for(variant.width, variant.lanes),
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
        if value in primitives.STRAIGHT_LINE:
            return self.vocabulary["straight_line"](value)
        if value in primitives.TRUTH_TABLES and "by_truth_table" in self.vocabulary:
            return self.vocabulary["by_truth_table"](primitives.TRUTH_TABLES[value])
        if value.__module__ == primitives.__name__:
            return self.vocabulary[value.__name__]
        if value not in self.compiled:
            self.compiled[value] = self.jit(self.bind(value))
        return self.compiled[value]
