"""Kernels to PTX and cubins. This is the only module that imports the CUDA compiler."""

import functools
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

from gpusw.targets.entry import Variant, entry_point
from gpusw.targets.intrinsics import I64, INTEGER, ITEMS, POINTER, intrinsic, scalar_primitives
from gpusw.targets.lane_intrinsics import lane_primitives

_GLOBAL, _SHARED = 1, 3
_jit = cuda.jit(device=True, forceinline=True)


def thread_number() -> int:
    return cuda.threadIdx.x + 0


def block_number() -> int:
    return cuda.blockIdx.x + 0


def number_in_grid() -> int:
    return cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x


def barrier() -> None:
    cuda.syncthreads()


def team_any(flag: bool) -> bool:
    return cuda.syncthreads_or(1 if flag else 0) != 0


def teamwork(alone: bool) -> dict[str, Any]:
    """A team is a block; a team of one is a thread of a block."""
    if alone:
        return {"team_number": number_in_grid}
    by_name = {function.__name__: function for function in (thread_number, barrier, team_any)}
    return by_name | {"team_number": block_number}


def ptx(variant: Variant, capability: tuple[int, int], block: int) -> str:
    entry = entry_point(variant, _vocabulary(variant.width == 1), _jit)
    signature = (types.int64,) * entry.__code__.co_argcount
    # Device functions ask for the current device, which need not be the one compiled for.
    device = SimpleNamespace(compute_capability=capability)
    with mock.patch.object(dispatcher, "get_current_device", lambda: device):
        code, _ = cuda.compile(
            entry, signature, device=False, abi="numba", cc=capability, launch_bounds=block
        )
    return code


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


def _global_pointer(item: Any, builder: Any, address: Any) -> Any:
    # Naming the address space lets the assembler use its own loads and atomics for it.
    return builder.addrspacecast(
        builder.inttoptr(address, item.as_pointer(_GLOBAL)), item.as_pointer()
    )


def _shared_pointer(item: Any, builder: Any, offset: Any) -> Any:
    memory = builder.module.globals.get("team_memory")
    if memory is None:
        kind = ir.ArrayType(ir.IntType(8), 0)
        memory = ir.GlobalVariable(builder.module, kind, "team_memory", _SHARED)
        memory.linkage, memory.align = "external", 16
    start = builder.addrspacecast(memory, ir.IntType(8).as_pointer())
    return builder.bitcast(builder.gep(start, [offset]), item.as_pointer())


def _load_fresh(builder: Any, items: Any, index: Any) -> Any:
    address = builder.ptrtoint(builder.gep(items, [index]), I64)
    kind = ir.FunctionType(I64, [I64])
    return builder.asm(kind, "ld.volatile.u64 $0, [$1];", "=l,l", [address], side_effect=True)


@functools.cache
def _shared_vocabulary(alone: bool) -> dict[str, Any]:
    names = scalar_primitives(extending, alone) | lane_primitives(extending, 1)
    names["load_fresh"] = intrinsic(extending, INTEGER, POINTER, INTEGER)(_load_fresh)
    for bits, item in ITEMS.items():
        declare = intrinsic(extending, types.CPointer(item), INTEGER)
        for name, make in (("pointer", _global_pointer), ("fast_pointer", _shared_pointer)):
            names[f"{name}_{bits}"] = declare(functools.partial(make, ir.IntType(bits)))
    return names


def _vocabulary(alone: bool) -> dict[str, Any]:
    return _shared_vocabulary(alone) | {name: _jit(f) for name, f in teamwork(alone).items()}
