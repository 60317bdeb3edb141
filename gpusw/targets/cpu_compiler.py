"""Kernels to machine code: Numba makes the LLVM code, which is then optimised as a whole."""

import functools
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import cgutils, compiler, types
from numba.core.codegen import AOTCodeLibrary, AOTCPUCodegen, CodeLibrary
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from gpusw.targets import intrinsics
from gpusw.targets.entry import Variant, entry_point
from gpusw.targets.float_intrinsics import cpu_arithmetic, float_primitives
from gpusw.targets.lane_intrinsics import lane_primitives, three_way_primitive

Kinds = tuple[types.Type, ...]

_declare = intrinsics.intrinsic


class _Library(AOTCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Numba would inline the functions before they are simplified, into ten times the code."""


def _three_way(table: int, builder: ir.IRBuilder, *words: ir.Value) -> ir.Value:
    name = "llvm.x86.avx512.pternlog.d.512"
    return intrinsics.call(builder, name, words[0].type, *words, intrinsics.I32(table))


def vocabulary(lanes: int, alone: bool = True, has_avx512: bool = False) -> dict[str, Any]:
    wide = {"by_truth_table": three_way_primitive(numba.extending, lanes, _three_way)}
    return {
        **(wide if has_avx512 and lanes == 16 else {}),
        **intrinsics.scalar_primitives(numba.extending, alone),
        **lane_primitives(numba.extending, lanes),
        **float_primitives(numba.extending, lanes, cpu_arithmetic),
        "team_number": _declare(numba.extending, intrinsics.INTEGER)(lambda _: intrinsics.I64(0)),
        "load_fresh": _declare(numba.extending, intrinsics.INTEGER, None, intrinsics.INTEGER)(
            lambda builder, items, index: builder.load_atomic(
                builder.gep(items, [index]), "monotonic", 8
            )
        ),
    }


def object_code(
    variant: Variant, machine: llvm.TargetMachine, names: Mapping[str, Any] | None = None
) -> bytes:
    """An object file with the function ``entry``, in Numba's calling convention."""
    with global_compiler_lock:
        # Optimising each small function by itself would take most of the time, and gain nothing.
        level, numba.config.OPT = numba.config.OPT, type(numba.config.OPT)(0)
        try:
            library = _Library(AOTCPUCodegen("kernel"), variant.name)
            jit = functools.partial(_callable, library)
            entry = entry_point(variant, names or vocabulary(variant.lanes), jit)
            result = _translate(library, entry, (numba.int64,) * entry.__code__.co_argcount)
            library.finalize()
        finally:
            numba.config.OPT = level
        module = llvm.parse_assembly(library.get_llvm_str())
        module.get_function(result.fndesc.llvm_func_name).name = "entry"
        for item in (*module.functions, *module.global_variables):
            if item.name != "entry" and not item.is_declaration:
                item.linkage = "internal"
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = True
        builder = llvm.create_pass_builder(machine, options)
        builder.getModulePassManager().run(module, builder)
        return machine.emit_object(module)


def _translate(library: CodeLibrary, function: FunctionType, kinds: Kinds) -> CompileResult:
    """Add the function's LLVM code to the library. `numba.njit` would also make machine code of
    each function and all that it calls, which doubles the time."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.error_model, flags.boundscheck, flags.nrt = "numpy", False, False
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_extra(*contexts, function, kinds, None, flags, {}, library)


def _callable(library: CodeLibrary, function: FunctionType) -> object:
    """The function as kernels call it. Integers of any width arrive as 64 bits."""
    translated = functools.cache(functools.partial(_translate, library, function))

    def call(typing_context: object, *given: types.Type) -> tuple[object, Callable[..., object]]:
        kinds = tuple(
            types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)
            for kind in given
        )
        result = translated(kinds)

        def lower(context: Any, builder: ir.IRBuilder, _: object, values: list[ir.Value]) -> object:
            arguments = cgutils.unpack_tuple(builder, values[0])
            return context.call_internal(builder, result.fndesc, result.signature, arguments)

        return result.signature.return_type(types.StarArgTuple.from_types(kinds)), lower

    call.__name__ = function.__name__
    return numba.extending.intrinsic(call)
