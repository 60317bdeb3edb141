"""Words and longs as LLVM vectors, for Numba's CPU and CUDA compilers."""

import functools
import operator
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature

from gpusw.targets.intrinsics import FLAG, I1, I32, I64, INTEGER, NOTHING, POINTER, call, intrinsic

_OPERATORS = {
    "and": ir.IRBuilder.and_,
    "or": ir.IRBuilder.or_,
    "xor": ir.IRBuilder.xor,
    "add": ir.IRBuilder.add,
    "sub": ir.IRBuilder.sub,
    "mul": ir.IRBuilder.mul,
    "lshift": ir.IRBuilder.shl,
    "rshift": ir.IRBuilder.ashr,
}


class LanesType(types.Type):
    """A word or a long."""

    def __init__(self, item: ir.Type, lanes: int) -> None:
        self.machine_type = ir.VectorType(item, lanes) if lanes > 1 else item
        super().__init__(f"lanes_{lanes}_{item}")


def _local_array(extending: ModuleType, item: LanesType) -> Any:
    def local_array(context: object, count: types.Type) -> Any:
        def lower(
            context: BaseContext,
            builder: ir.IRBuilder,
            signature: Signature,
            values: Sequence[ir.Value],
        ) -> ir.Value:
            with builder.goto_entry_block():
                array = builder.alloca(ir.ArrayType(item.machine_type, count.literal_value))
            return builder.gep(array, [I32(0), I32(0)])

        return (types.CPointer(item)(count), lower) if isinstance(count, types.Literal) else None

    return extending.intrinsic(local_array)


def _spread(builder: ir.IRBuilder, value: ir.Value, kind: ir.Type) -> ir.Value:
    if not isinstance(kind, ir.VectorType):
        return builder.trunc(value, kind)
    first = builder.insert_element(kind(ir.Undefined), builder.trunc(value, kind.element), I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, kind.count)(None))


@functools.cache
def _register_operators(extending: ModuleType) -> None:
    @extending.register_model(LanesType)
    class LanesModel(extending.models.PrimitiveModel):  # type: ignore[name-defined]
        def __init__(self, manager: object, lanes: LanesType) -> None:
            super().__init__(manager, lanes, lanes.machine_type)

    def binary(left: types.Type, right: types.Type) -> types.Type | None:
        fits = isinstance(left, LanesType) and (right == left or isinstance(right, types.Integer))
        return left if fits else None

    def lower(
        generate: Callable[..., ir.Value],
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        left, right = values
        if isinstance(signature.args[1], types.Integer):
            right = _spread(builder, right, left.type)
        return generate(builder, left, right)

    for name, instruction in _OPERATORS.items():
        for function in (getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")):
            extending.type_callable(function)(lambda context: binary)
            for right in (LanesType, types.Integer):
                extending.lower_builtin(function, LanesType, right)(
                    lambda *given, generate=instruction: lower(generate, *given)
                )
    extending.type_callable(operator.invert)(
        lambda context: lambda value: value if isinstance(value, LanesType) else None
    )
    extending.lower_builtin(operator.invert, LanesType)(
        lambda context, builder, signature, values: builder.xor(values[0], values[0].type(-1))
    )


def _bits_of(builder: ir.IRBuilder, flags: ir.Value, lanes: int) -> ir.Value:
    return builder.zext(builder.bitcast(flags, ir.IntType(lanes)), I64)


@functools.cache
def lane_primitives(extending: ModuleType, lanes: int) -> dict[str, Any]:
    _register_operators(extending)
    return _word_primitives(extending, lanes) | _long_primitives(extending, lanes)


def three_way_primitive(
    extending: ModuleType, lanes: int, instruction: Callable[..., ir.Value]
) -> Callable[[int], Any]:
    """From ``instruction(table, builder, a, b, c)``, the logic of any truth table."""
    word = LanesType(I32, lanes)
    declare = intrinsic(extending, word, word, word, word)
    return functools.cache(lambda table: declare(functools.partial(instruction, table)))


def _long_primitives(extending: ModuleType, lanes: int) -> dict[str, Any]:
    word, long = LanesType(I32, lanes), LanesType(I64, lanes)
    kind, one = long.machine_type, lanes == 1
    declare = functools.partial(intrinsic, extending)

    def where(
        builder: ir.IRBuilder, bits: ir.Value, if_set: ir.Value, if_clear: ir.Value
    ) -> ir.Value:
        flags = builder.trunc(bits, ir.IntType(lanes))
        flags = flags if one else builder.bitcast(flags, ir.VectorType(I1, lanes))
        return builder.select(flags, if_set, if_clear)

    def gather(builder: ir.IRBuilder, items: ir.Value, indices: ir.Value) -> ir.Value:
        if one:
            return builder.load(builder.gep(items, [indices]))
        found = kind(ir.Undefined)
        for lane in map(I32, range(lanes)):
            item = builder.load(builder.gep(items, [builder.extract_element(indices, lane)]))
            found = builder.insert_element(found, item, lane)
        return found

    suffix = "i64" if one else f"v{lanes}i64"
    return {
        "local_longs": _local_array(extending, long),
        "spread_long": declare(long, INTEGER)(lambda builder, value: _spread(builder, value, kind)),
        "widen": declare(long, word)(lambda builder, value: builder.zext(value, kind)),
        "narrow": declare(word, long)(lambda b, value: b.trunc(value, word.machine_type)),
        "above": declare(INTEGER, long, long)(
            lambda builder, a, b: _bits_of(builder, builder.icmp_signed(">", a, b), lanes)
        ),
        "where": declare(long, INTEGER, long, long)(where),
        "gather": declare(long, POINTER, long)(gather),
        "leading_zeros": declare(long, long)(
            lambda builder, value: call(builder, f"llvm.ctlz.{suffix}", kind, value, I1(1))
        ),
    }


def _word_primitives(extending: ModuleType, lanes: int) -> dict[str, Any]:
    word = LanesType(I32, lanes)
    kind, one = word.machine_type, lanes == 1
    declare = functools.partial(intrinsic, extending)

    def place(builder: ir.IRBuilder, items: ir.Value, index: ir.Value) -> ir.Value:
        return builder.bitcast(builder.gep(items, [index]), kind.as_pointer())

    def store_word(
        builder: ir.IRBuilder, items: ir.Value, index: ir.Value, value: ir.Value
    ) -> None:
        builder.store(value, place(builder, items, index), align=4)

    def lane_bits(builder: ir.IRBuilder, relation: str, value: ir.Value) -> ir.Value:
        return _bits_of(builder, builder.icmp_signed(relation, value, kind(None)), lanes)

    def lane_of(builder: ir.IRBuilder, value: ir.Value, lane: ir.Value) -> ir.Value:
        return builder.zext(value if one else builder.extract_element(value, lane), I64)

    def with_lane(
        builder: ir.IRBuilder, value: ir.Value, lane: ir.Value, item: ir.Value
    ) -> ir.Value:
        item = builder.trunc(item, I32)
        return item if one else builder.insert_element(value, item, lane)

    return {
        "local_words": _local_array(extending, word),
        "spread": declare(word, INTEGER)(lambda builder, value: _spread(builder, value, kind)),
        "lane_numbers": declare(word)(lambda builder: kind(0 if one else list(range(lanes)))),
        "lane_of": declare(INTEGER, word, INTEGER)(lane_of),
        "with_lane": declare(word, word, INTEGER, INTEGER)(with_lane),
        "load_word": declare(word, POINTER, INTEGER)(
            lambda builder, items, index: builder.load(place(builder, items, index), align=4)
        ),
        "store_word": declare(NOTHING, POINTER, INTEGER, word)(store_word),
        "sign_fill": declare(word, word)(lambda builder, value: builder.ashr(value, kind(31))),
        "sign_bits": declare(INTEGER, word)(lambda builder, value: lane_bits(builder, "<", value)),
        "any_bit": declare(FLAG, word)(
            lambda builder, value: builder.icmp_signed(
                "!=", lane_bits(builder, "!=", value), I64(0)
            )
        ),
    }
