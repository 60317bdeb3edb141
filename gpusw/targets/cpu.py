"""The CPU: each thread is a team of one, and words are vectors."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from gpusw import pulse
from gpusw.arguments import free_memory, require_memory, whole_number
from gpusw.kernels.team import STOP
from gpusw.targets import cache
from gpusw.targets.entry import Placement, Variant, place
from gpusw.targets.launch import Array, Launch, Target

if TYPE_CHECKING:
    from llvmlite.binding import TargetMachine

_MAX_THREADS = 4096
_BATCH_BYTES = 1 << 26
#: Less work than this does not pay for starting a thread.
_NANOSECONDS_PER_THREAD = 200_000
#: A longer call would keep the main thread from hearing Ctrl-C.
_MAX_DEAF_NANOSECONDS = 50_000_000


class Cpu(Target):
    name = "cpu"
    xp = np
    is_host = True

    def __init__(self, threads: int | None = None, lanes: int | None = None) -> None:
        self.cores = _cores() if threads is None else whole_number("threads", threads, 1)
        self.cores = min(self.cores, _MAX_THREADS)
        self.lanes = lanes or (16 if has_avx512() else 8)

    def jobs_at_once(self, launch: Launch) -> int:
        return self.cores * self._place(launch).variant.jobs_per_call

    def batch_bytes(self) -> int:
        return _BATCH_BYTES

    def run(self, launch: Launch) -> None:
        placement = self._place(launch)
        lanes = placement.variant.lanes
        per_ticket = launch.jobs_per_ticket(lanes)
        tickets = -(-launch.jobs // per_ticket)
        nanoseconds = tickets * per_ticket * launch.nanoseconds
        threads = min(self.cores, tickets, 1 + int(nanoseconds / _NANOSECONDS_PER_THREAD))
        if placement.team_bytes * threads > _BATCH_BYTES:
            require_memory("one replica in flight", placement.team_bytes)
            threads = max(1, min(threads, free_memory() // 2 // placement.team_bytes))

        entry = load(placement.variant)
        control = np.zeros(2, np.int64)
        values = [it if type(it) is int else _as_integer(it) for it in placement.values]
        # A page apart, so that no thread's prefetching takes another's cache lines.
        stride = placement.team_bytes + 4096
        memory = np.empty(threads * stride, np.uint8)
        first = (address(memory) + 63) & -64

        def work(thread: int, keep_alive: object = (launch, memory, control)) -> None:
            entry(launch.jobs, per_ticket, address(control), first + thread * stride, 0, *values)

        if threads == 1 and nanoseconds < _MAX_DEAF_NANOSECONDS:
            return work(0)
        team = [threading.Thread(target=work, args=(k,), daemon=True) for k in range(threads)]
        try:
            for thread in team:
                thread.start()
            for thread in team:
                thread.join(pulse.SECONDS_BETWEEN_BEATS)
                while thread.is_alive():
                    pulse.beat()
                    thread.join(pulse.SECONDS_BETWEEN_BEATS)
        except BaseException:
            control[STOP] = 1
            raise

    def _place(self, launch: Launch) -> Placement:
        placement = place(launch, 1, min(self.lanes, launch.kernel.columns or self.lanes))
        # Idle lanes cost time and memory, which on a large graph is worth a second compiled form.
        if launch.kernel.job_per_lane and placement.team_bytes > _BATCH_BYTES // 4:
            few_jobs = launch.jobs <= 2 * self.cores
            if few_jobs or placement.team_bytes > free_memory() // 4:
                return place(launch, 1, 1)
        return placement


def address(array: Array) -> int:
    return array.ctypes.data


def _as_integer(value: Array | np.integer | np.bool_) -> int:
    return address(value) if isinstance(value, np.ndarray) and value.ndim else int(value)


@functools.cache
def processor() -> tuple[str, str]:
    """LLVM's name and features for this CPU, or for the lesser one named in ``GPUSW_CPU``."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if name := os.environ.get("GPUSW_CPU"):
        return name, ""
    features = llvm.get_host_cpu_features().flatten()
    wide = ",-prefer-256-bit" if "+avx512f" in features else ""
    return llvm.get_host_cpu_name(), features + wide


def has_avx512() -> bool:
    return "+avx512f" in processor()[1]


def target_machine() -> "TargetMachine":
    import llvmlite.binding as llvm

    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, opt=3, jit=True)


@functools.cache
def load(variant: Variant) -> Callable[..., None]:
    """The compiled kernel. One that is already on disk loads without importing Numba."""
    import llvmlite

    def build() -> bytes:
        from gpusw.targets.cpu_compiler import object_code, vocabulary

        names = vocabulary(variant.lanes, has_avx512=has_avx512())
        return object_code(variant, target_machine(), names)

    with cache.compiling:
        key = f"{variant} {processor()} {llvmlite.__version__} {os.name}"
        return link(variant, cache.compiled(variant.name, key, build))


def link(variant: Variant, code: bytes) -> Callable[..., None]:
    import llvmlite.binding as llvm

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    integers = [ctypes.c_int64] * (5 + len(variant.parameters))
    prototype = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, *integers)
    function = prototype(engine.get_function_address("entry"))
    function.engine = engine  # type: ignore[attr-defined]
    # Numba's convention starts with places for a result and an exception; kernels have neither.
    unused = ctypes.create_string_buffer(16)
    return functools.partial(function, unused, unused)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
