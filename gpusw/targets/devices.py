"""From a device's name to its target."""

import ctypes
import functools
import importlib.util
import os
import re

from gpusw.arguments import import_extra
from gpusw.errors import ArgumentError, DeviceError
from gpusw.targets.cpu import Cpu
from gpusw.targets.launch import Target

_CUDA_EXTRA = "cuda13"
_NAME = re.compile(r"auto|cpu|cuda(:[0-9]{1,6})?")


def check_device(device: str | Target) -> None:
    if not isinstance(device, Target) and not (isinstance(device, str) and _NAME.fullmatch(device)):
        raise ArgumentError(f"unknown device {device!r}; choose from auto, cpu, cuda, cuda:N")


def target_for(device: str | Target, threads: int | None = None) -> Target:
    """``"auto"`` is the first GPU if there is one and the CUDA extra is installed."""
    if isinstance(device, Target):
        return device
    check_device(device)
    if device == "cpu" or (device == "auto" and why_no_cuda()):
        return Cpu(threads)
    if reason := why_no_cuda():
        raise DeviceError(f"device {device!r} cannot be used: {reason}")
    from gpusw.targets.cuda import Cuda

    cupy, index = import_extra("cupy", _CUDA_EXTRA), int(device.partition(":")[2] or 0)
    if index >= (count := cupy.cuda.runtime.getDeviceCount()):
        raise DeviceError(f"there is no {device}: this machine has {count} CUDA device(s)")
    gpu = Cuda(cupy, index)
    oldest = (7, 5) if cupy.cuda.runtime.runtimeGetVersion() >= 13000 else (7, 0)
    if gpu.capability >= oldest:
        return gpu
    if device == "auto":
        return Cpu(threads)
    raise DeviceError(
        "{} has compute capability {}.{}, and this CUDA version needs {}.{}".format(
            gpu.name, *gpu.capability, *oldest
        )
    )


@functools.cache
def why_no_cuda() -> str | None:
    reasons = []
    try:
        # Far quicker than importing CuPy, which succeeds without a driver.
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        reasons.append("no NVIDIA driver was found")
    if not all(map(importlib.util.find_spec, ("cupy", "numba_cuda"))):
        reasons.append(
            "the CUDA extra is not installed (in the gpusw checkout, run: "
            f'pip install ".[{_CUDA_EXTRA}]", or ".[cuda12]" for CUDA 12)'
        )
    if not reasons:
        try:
            import_extra("cupy", _CUDA_EXTRA).cuda.runtime.getDeviceCount()
        except (ImportError, RuntimeError) as error:
            reasons.append(f"CUDA does not start ({error})")
    return ", and ".join(reasons) or None
