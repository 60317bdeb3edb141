"""Kernels to PTX and cubins. This is the only module that imports the CUDA compiler."""

import functools
import re
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
from llvmlite import ir

if not hasattr(np, "row_stack"):
    # numba-cuda 0.30 registers this alias, which NumPy 2.5 dropped.
    np.row_stack = np.vstack  # type: ignore[attr-defined]

from cuda.bindings import nvjitlink
from numba import cuda, types
from numba.cuda import dispatcher, extending
from numba.cuda.cudadrv import nvvm

from gpusw.targets.entry import Variant, entry_point
from gpusw.targets.float_intrinsics import cuda_arithmetic, float_primitives
from gpusw.targets.intrinsics import (
    FLAG,
    I1,
    I32,
    I64,
    INTEGER,
    ITEMS,
    NOTHING,
    POINTER,
    call,
    intrinsic,
    scalar_primitives,
)
from gpusw.targets.lane_intrinsics import lane_primitives, three_way_primitive

_GLOBAL, _SHARED = 1, 3
_jit = cuda.jit(device=True, forceinline=True)
_compile_ir = nvvm.compile_ir
_BRANCH = re.compile(r"^ +br [^\n!]*$", re.MULTILINE)


def ptx(variant: Variant, capability: tuple[int, int], bounds: tuple[int, int]) -> str:
    """``bounds`` is the size of a block, and how many blocks must fit on a processor."""
    entry = entry_point(variant, _vocabulary(variant.width == 1), _jit)
    signature = (types.int64,) * entry.__code__.co_argcount
    # Device functions ask for the current device, which need not be the one compiled for.
    device = SimpleNamespace(compute_capability=capability)
    with (
        mock.patch.object(dispatcher, "get_current_device", lambda: device),
        mock.patch.object(nvvm, "compile_ir", _compile_rolled),
    ):
        code, _ = cuda.compile(
            entry, signature, device=False, abi="numba", cc=capability, launch_bounds=bounds
        )
    return code


def _compile_rolled(modules: list[str], **options: Any) -> bytes:
    """Unrolling loops of unknown length doubles the registers, and Numba has no switch for it."""
    hint = (
        '\n!99990 = distinct !{!99990, !99991}\n!99991 = !{!"llvm.loop.unroll.runtime.disable"}\n'
    )
    marked = [_BRANCH.sub(r"\g<0>, !llvm.loop !99990", module) + hint for module in modules]
    return _compile_ir(marked, **options)


def cubin(code: str, capability: tuple[int, int]) -> tuple[bytes, str]:
    """Machine code, which any driver of the same major version loads, and the assembler's log."""
    options = ["-arch=sm_{}{}".format(*capability), "-verbose", "-Xptxas=-v", "-no-cache"]
    linker = nvjitlink.create(len(options), options)
    try:
        text = code.encode() + b"\0"
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "kernel")
        nvjitlink.complete(linker)
        binary = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, binary)
        log = bytearray(nvjitlink.get_info_log_size(linker))
        nvjitlink.get_info_log(linker, log)
        return bytes(binary), log.decode()
    finally:
        nvjitlink.destroy(linker)


def _global_pointer(item: ir.Type, builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    # Naming the address space lets the assembler use its own loads and atomics for it.
    return builder.addrspacecast(
        builder.inttoptr(address, item.as_pointer(_GLOBAL)), item.as_pointer()
    )


def _shared_pointer(item: ir.Type, builder: ir.IRBuilder, offset: ir.Value) -> ir.Value:
    memory = builder.module.globals.get("team_memory")
    if memory is None:
        kind = ir.ArrayType(ir.IntType(8), 0)
        memory = ir.GlobalVariable(builder.module, kind, "team_memory", _SHARED)
        memory.linkage, memory.align = "external", 16
    start = builder.addrspacecast(memory, ir.IntType(8).as_pointer())
    return builder.bitcast(builder.gep(start, [offset]), item.as_pointer())


def _load_fresh(builder: ir.IRBuilder, items: ir.Value, index: ir.Value) -> ir.Value:
    address = builder.ptrtoint(builder.gep(items, [index]), I64)
    kind = ir.FunctionType(I64, [I64])
    return builder.asm(kind, "ld.volatile.u64 $0, [$1];", "=l,l", [address], side_effect=True)


def _three_way(table: int, builder: ir.IRBuilder, *words: ir.Value) -> ir.Value:
    code = f"lop3.b32 $0, $1, $2, $3, {table};"
    return builder.asm(ir.FunctionType(I32, [I32] * 3), code, "=r,r,r,r", words, side_effect=False)


def _register(name: str, builder: ir.IRBuilder) -> ir.Value:
    return builder.zext(call(builder, f"llvm.nvvm.read.ptx.sreg.{name}.x", I32), I64)


def _number_in_grid(builder: ir.IRBuilder) -> ir.Value:
    first = builder.mul(_register("ctaid", builder), _register("ntid", builder))
    return builder.add(first, _register("tid", builder))


def _meet(
    builder: ir.IRBuilder, code: str, constraints: str, result: ir.Type, *values: ir.Value
) -> ir.Value:
    # The compiler copies Numba's own barrier into both arms of a branch, where a warp that splits
    # has undefined behaviour. It must not copy this one, which is in any case safe for such a warp.
    kind = ir.FunctionType(result, [value.type for value in values])
    instruction = ir.InlineAsm(kind, code, constraints + "~{memory}", side_effect=True)
    return builder.call(instruction, values, attrs=("convergent",))


def _barrier(builder: ir.IRBuilder) -> None:
    _meet(builder, "barrier.sync 0;", "", ir.VoidType())


def _team_any(builder: ir.IRBuilder, flag: ir.Value) -> ir.Value:
    code = (
        "{ .reg .pred %flag; setp.ne.u32 %flag, $1, 0; barrier.red.or.pred %flag, 0, %flag; "
        "selp.u32 $0, 1, 0, %flag; }"
    )
    return builder.trunc(_meet(builder, code, "=r,r,", I32, builder.zext(flag, I32)), I1)


@functools.cache
def _vocabulary(alone: bool) -> dict[str, Any]:
    """A team is a block; a team of one is a thread of a block."""
    declare = functools.partial(intrinsic, extending)
    names = scalar_primitives(extending, alone) | lane_primitives(extending, 1)
    names |= float_primitives(extending, 1, cuda_arithmetic)
    names["by_truth_table"] = three_way_primitive(extending, 1, _three_way)
    names["load_fresh"] = declare(INTEGER, POINTER, INTEGER)(_load_fresh)
    for name, (item, machine_item) in ITEMS.items():
        pointer = declare(types.CPointer(item), INTEGER)
        names[f"pointer_{name}"] = pointer(functools.partial(_global_pointer, machine_item))
        names[f"fast_pointer_{name}"] = pointer(functools.partial(_shared_pointer, machine_item))
    if alone:
        return names | {"team_number": declare(INTEGER)(_number_in_grid)}
    return names | {
        "team_number": declare(INTEGER)(functools.partial(_register, "ctaid")),
        "thread_number": declare(INTEGER)(functools.partial(_register, "tid")),
        "barrier": declare(NOTHING)(_barrier),
        "team_any": declare(FLAG, FLAG)(_team_any),
    }
