"""From a device's name, and the size of a job, to its target."""

import ctypes
import functools
import importlib
import importlib.util
import logging
import os
import re
from dataclasses import dataclass
from types import ModuleType

from gpusw.errors import ArgumentError, DeviceError
from gpusw.targets.cpu import Cpu
from gpusw.targets.cuda import Cuda
from gpusw.targets.demand import Demand
from gpusw.targets.launch import Target

log = logging.getLogger("gpusw")
_NAME = re.compile(r"auto|cpu|cuda(:[0-9]{1,6})?")
#: Importing the CUDA packages and starting the driver; then each call's launches and copies.
_START_NANOSECONDS, _CALL_NANOSECONDS = 3e9, 2e6
#: The GPU that is hoped for, until CUDA has started and can say.
_HOPED_PROCESSORS = 132


@dataclass
class _History:
    """What this process has done about CUDA."""

    #: The process that started it, which after a fork is not this one.
    started_by: int | None = None
    #: What a GPU might have saved on the jobs that were too small to start it for.
    forgone_nanoseconds: float = 0
    has_warned: bool = False


_history = _History()


def check_device(device: str | Target) -> None:
    if not isinstance(device, Target) and not (isinstance(device, str) and _NAME.fullmatch(device)):
        raise ArgumentError(f"unknown device {device!r}; choose from auto, cpu, cuda, cuda:N")


def target_for(
    device: str | Target, threads: int | None = None, demand: Demand | None = None
) -> Target:
    """The target of this name.

    ``"auto"`` is the first GPU, if it works and should finish ``demand`` sooner than the CPU.
    Give no demand where the results must stay on a GPU if there is one.
    """
    if isinstance(device, Target):
        return device
    if device == "cpu":
        return Cpu(threads)
    if device == "auto":
        return _sooner(Cpu(threads), demand)
    check_device(device)
    return _gpu(int(device.partition(":")[2] or 0))


def device_of(array: object) -> str | None:
    """The name of the GPU that holds this array, or None for anything on the host."""
    if hasattr(array, "__cuda_array_interface__"):
        return f"cuda:{array.device.id}"  # type: ignore[attr-defined]
    return None


def describe_gpus() -> dict[str, str]:
    """A line about each GPU, by its name. CUDA must be usable."""
    gpus = (Cuda(_cupy(), index) for index in range(_cupy().cuda.runtime.getDeviceCount()))
    return {gpu.name: gpu.description() for gpu in gpus}


def may_have_gpu() -> bool:
    """Whether the driver and the packages are there. This does not start CUDA."""
    return _why_not_installed() is None


def why_no_cuda() -> str | None:
    """Start CUDA, or say what prevents that."""
    if reason := _why_not_installed():
        return reason
    if _history.started_by not in (None, os.getpid()):
        return (
            "this process was forked after CUDA had started, which CUDA does not survive (start "
            'processes with multiprocessing.get_context("spawn"))'
        )
    return _why_not_started()


def _sooner(cpu: Cpu, demand: Demand | None) -> Target:
    if not may_have_gpu():
        return cpu

    def saving(processors: int) -> float:
        if demand is None:
            return _START_NANOSECONDS
        return demand.on_cpu(cpu.cores) - demand.on_gpu(processors) - _CALL_NANOSECONDS

    # A hopeless job is infinite on both, and its saving of NaN keeps it on the CPU.
    if not saving(_HOPED_PROCESSORS) > 0:
        return cpu
    if _history.started_by is None:
        # Starting only once it would have paid at most doubles the cost of a loop of small jobs.
        _history.forgone_nanoseconds += saving(_HOPED_PROCESSORS)
        if _history.forgone_nanoseconds < _START_NANOSECONDS:
            return cpu
    try:
        gpu = _gpu(0)
    except DeviceError as error:
        if not _history.has_warned:
            log.warning("running on the CPU, because %s", error)
        _history.has_warned = True
        return cpu
    return gpu if saving(gpu.processors) > 0 else cpu


def _gpu(index: int) -> Cuda:
    if reason := why_no_cuda():
        raise DeviceError(f"device 'cuda:{index}' cannot be used: {reason}")
    runtime = _cupy().cuda.runtime
    if index >= (count := runtime.getDeviceCount()):
        raise DeviceError(f"there is no cuda:{index}: this machine has {count} CUDA device(s)")
    gpu = Cuda(_cupy(), index)
    oldest = (7, 5) if runtime.runtimeGetVersion() >= 13000 else (7, 0)
    if gpu.capability < oldest:
        raise DeviceError(
            "{} has compute capability {}.{}, and this CUDA version needs {}.{}".format(
                gpu.name, *gpu.capability, *oldest
            )
        )
    return gpu


def _cupy() -> ModuleType:
    return importlib.import_module("cupy")


@functools.cache
def _why_not_installed() -> str | None:
    """Far quicker than importing CuPy, which in any case succeeds without a driver."""
    reasons = []
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        reasons.append("no NVIDIA driver was found")
    if not all(map(importlib.util.find_spec, ("cupy", "numba_cuda"))):
        reasons.append(
            "the CUDA extra is not installed (in the gpusw checkout, run: "
            'pip install ".[cuda13]", or ".[cuda12]" for CUDA 12)'
        )
    return ", and ".join(reasons) or None


@functools.cache
def _why_not_started() -> str | None:
    try:
        # The compiler too, or packages that disagree would show only at a kernel's first use.
        runtime = _cupy().cuda.runtime
        importlib.import_module("gpusw.targets.cuda_compiler")
    except Exception as error:  # such packages raise errors of every kind
        return f"the CUDA packages do not import ({error})"
    _history.started_by = os.getpid()
    try:
        runtime.getDeviceCount()
    except RuntimeError as error:
        return f"CUDA does not start ({error})"
    return None
