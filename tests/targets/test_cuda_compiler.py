"""Every kernel compiles for real GPUs, to code that rounds as a CPU's and stays in registers."""

import functools
import importlib
import inspect
import pkgutil
import re
from typing import NamedTuple

import numpy as np
import pytest
from oracles import chains
from stand_ins.devices import CAPABILITIES, OnCpuKernels, ptx
from stand_ins.models import EVERY_KERNEL, FAMILIES, scipy_labels

import gpusw
from gpusw import Ising, kernels, lattice
from gpusw.kernels.primitives import Integers, lane_of, spread
from gpusw.kernels.randomness import philox
from gpusw.methods.batch_labelling import BatchLabelled
from gpusw.sampling.request import Request
from gpusw.sampling.sampler import Sampler
from gpusw.steps.steppers import STEPPERS
from gpusw.targets.entry import place
from gpusw.targets.launch import Kernel, Launch

pytest.importorskip("numba_cuda")


def kernel_names():
    modules = pkgutil.iter_modules(kernels.__path__, "gpusw.kernels.")
    functions = {
        function
        for module in modules
        for name, function in vars(importlib.import_module(module.name)).items()
        if inspect.isfunction(function) and not name.startswith("_")
    }
    return sorted(
        function.__name__
        for function in functions
        if list(inspect.signature(function).parameters)[:2] == ["team", "job"]
        and function.__annotations__["return"] is None
        and function.__module__ != "gpusw.kernels.run"
    )


#: These prepare a model on the host.
NEVER_LAUNCHED_ON_A_GPU = {
    "colour_greedily",
    "dissect",
    "write_program",
    "glue_discs",
    "quench_rows",
    "transpose_thresholds",
}
#: Instructions on floats that only move them, or that no compiler may fuse or approximate.
EXACT_FLOATS = r"\.reg \.f64|\b(ld\.\S+|st\.\S+|mov|selp|neg|(add|mul|fma|div|rcp)\.rn)\.f64"


@functools.cache
def variants():
    device, model = OnCpuKernels(), Ising(lattice((6, 6)), 0.2)
    for method, each in EVERY_KERNEL.values():
        gpusw.sample(each, 1, method=method, device=device)
    for family in FAMILIES:
        gpusw.sample(family, 1, device=device)
    gpusw.sample(model, 9000, method="bond-heat-bath", device=device)
    gpusw.sample(Ising(lattice((64, 64)), "critical"), 1, device=device)
    measured = ["energy", "largest_cluster", "winding", "axis_correlation"]
    gpusw.estimate(model, 2, observables=measured, device=device)
    gpusw.estimate(gpusw.Potts(lattice((6, 6)), 3, 0.3), 2, device=device)
    sampler = Sampler(Request(model, 1, "swendsen-wang"), device)
    sampler.labelled = BatchLabelled(sampler.problem, functools.partial(scipy_labels, device.xp))
    rows = sampler.rows(sampler.draw(0, 2), 0)
    for kind in STEPPERS.values():
        kind(sampler.problem).advance(device, 1, rows, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gpusw.api.monotone.target_for", lambda *_, **__: device)
        ends = device.xp.asarray([0, 1])
        gpusw.monotone_cftp(lambda states, u: states * 0, ends[0], ends[1], 2)
    return device.variants


@pytest.mark.parametrize("name", sorted(set(kernel_names()) - NEVER_LAUNCHED_ON_A_GPU))
def test_kernel(name):
    from gpusw.targets.cuda_compiler import cubin

    mine = [variant for variant in variants() if variant.name == name]
    assert mine, "no call above launches this kernel"
    for variant in mine:
        for capability in CAPABILITIES:
            code = ptx(variant, capability)
            assert ".target sm_{}{}".format(*capability) in code
            rest = re.sub(EXACT_FLOATS, "", code) if name == "draw_seams" else code
            assert not re.search(r"\.f(32|64)|\bcall\b|\bbar\.", rest)
            spilled = int(re.search(r"(\d+) bytes spill stores", cubin(code, capability)[1])[1])
            # The register limit is chosen for sampling on the H100.
            is_tuned = capability == (9, 0) and name != "measure_groups"
            # A real of two limbs takes four registers.
            # The bond kernels spill some values that only their outer loops use.
            bonds = 64 if is_tuned else 320
            allowed = {"draw_seams": 400, "bond_sandwich": bonds, "sliced_bonds": bonds}
            assert spilled <= allowed.get(name, 0 if is_tuned else 200)


class Answers(NamedTuple):
    items: Integers


def known_answer(team, job, out):
    counter = spread(0x243F6A88), spread(0x85A308D3), spread(0x13198A2E), spread(0x03707344)
    a, b, c, d = philox(0x299F31D0A4093822, counter[0], counter[1], counter[2], counter[3])
    out.items[0], out.items[1] = lane_of(a, 0), lane_of(b, 0)
    out.items[2], out.items[3] = lane_of(c, 0), lane_of(d, 0)


def test_philox_folds_to_its_known_answer():
    launch = Launch(Kernel(known_answer), (Answers(np.zeros(4, np.int64)),), 1, 1, 1)
    code = ptx(place(launch, 1, 1).variant)
    assert all(str(word) in code for word in chains.KNOWN_ANSWERS[2][2])
