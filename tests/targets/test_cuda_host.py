"""What the host does around a GPU's kernels."""

import ctypes
import sys
import types

import numpy as np
import pytest
from stand_ins.devices import OnCpuKernels, StandIn
from stand_ins.models import EVERY_KERNEL, scipy_labels

import gpusw
from gpusw import Ising, Potts, lattice
from gpusw.targets import cpu, cuda
from gpusw.targets.cuda import Cuda

MODEL = Ising(lattice((6, 6)), 0.2)


class Checked(StandIn):
    """Teams of one on the CPU's code, behind the real check on first use."""

    run = Cuda.run

    def width(self, launch):
        return 1

    def kernel(self, variant):
        def launch(grid, block, arguments, shared_mem):
            cpu.load(variant)(*map(int, arguments))
            self.afterwards(arguments)

        return launch

    def afterwards(self, arguments):
        pass


class Faulty(Checked):
    def afterwards(self, arguments):
        first_spin = 11  # after the launch's five values, the board, and the run's five
        ctypes.c_int8.from_address(int(arguments[first_spin])).value *= -1


@pytest.fixture(autouse=True)
def nothing_is_trusted(monkeypatch):
    monkeypatch.setattr(cuda, "_trusted", set())


def draw(device, n=20, model=MODEL, method="bond-heat-bath", **keywords):
    return gpusw.sample(model, n, rng=1, method=method, device=device, **keywords)


def test_a_kernel_is_compared_with_the_cpu_once_for_each_gpu(monkeypatch):
    comparisons, device = [], Checked()
    monkeypatch.setattr(cuda, "Cpu", lambda: comparisons.append(1) or cpu.Cpu())
    np.testing.assert_array_equal(draw(device).spins, draw("cpu").spins)
    cuda._trusted.clear()  # as in a new process
    draw(device)
    assert len(comparisons) == 1
    cuda._trusted.clear()
    draw(Checked())
    assert len(comparisons) == 2


def test_a_kernel_that_differs_from_the_cpu_raises_every_time():
    device = Faulty()
    for _ in range(2):
        with pytest.raises(gpusw.DeviceError, match="bond_sandwich kernel gives other results"):
            draw(device)


def test_a_fault_on_the_device_is_an_error_and_not_an_endless_wait(monkeypatch):
    device = Checked()

    def synchronize(stream):
        raise device.xp.cuda.runtime.CUDARuntimeError("cudaErrorIllegalAddress")

    draw(device)
    monkeypatch.setattr(device.xp.cuda.runtime, "streamQuery", lambda stream: 700)
    monkeypatch.setattr(device.xp.cuda.Stream, "synchronize", synchronize)
    with pytest.raises(gpusw.DeviceError, match="cuda:0 failed: cudaErrorIllegalAddress"):
        draw(device)


def test_a_gpu_that_is_too_old_is_passed_over_unless_asked_for(monkeypatch):
    library = Checked().xp
    library.cuda.runtime.getDeviceProperties(0)["major"] = 6
    monkeypatch.setitem(sys.modules, "cupy", library)
    monkeypatch.setattr("gpusw.targets.devices.why_no_cuda", lambda: None)
    assert draw("auto").device == "cpu"
    with pytest.raises(gpusw.DeviceError, match=r"capability 6\.0"):
        draw("cuda")


def test_when_memory_runs_out_the_batch_shrinks_and_the_samples_stay_the_same():
    device = Checked(largest=200_000)
    found, expected = draw(device, 20_000, bonds=True), draw("cpu", 20_000, bonds=True)
    assert device.xp.refusals > 2
    np.testing.assert_array_equal(found.spins, expected.spins)
    np.testing.assert_array_equal(found.bonds, expected.bonds)


def test_what_cannot_fit_is_a_clear_error():
    with pytest.raises(gpusw.TooLargeError, match="does not fit on cuda:0"):
        draw(Checked(largest=1000))
    with pytest.raises(gpusw.TooLargeError, match="estimate"):
        draw(Checked(largest=20_000), 3000, on_device=True)


@pytest.mark.parametrize("case", EVERY_KERNEL)
def test_samples_come_to_the_host_unless_asked_to_stay(case):
    method, model = EVERY_KERNEL[case]
    expected = draw("cpu", 20, model, method, bonds=True)
    brought, left = (
        draw(OnCpuKernels(), 20, model, method, bonds=True, on_device=stay) for stay in (0, 1)
    )
    assert isinstance(brought.array(), np.ndarray) and brought.device == "cuda:0"
    for found in (brought.array(), left.array().get()):
        np.testing.assert_array_equal(found, expected.array())
    np.testing.assert_array_equal(left.bonds.get(), expected.bonds)


@pytest.mark.parametrize(
    "model", [MODEL, Ising(lattice((4, 4)), 0.3, clamp={0: 1}), Potts(lattice((4, 4)), 3, 0.5)]
)
@pytest.mark.parametrize("size", [{"n": 300}, {"error": 0.02}])
def test_estimates_never_mix_host_and_device_arrays(model, size):
    names = ["energy", "binder", "mean_spin", "pair_correlation", "bond_correlation",
             "axis_correlation", "bond_density", "cluster_count",
             "largest_cluster", "winding", lambda spins: spins[:, 0]]  # fmt: skip
    names += [] if model.clamp else ["correlation_length"]
    found, expected = (
        gpusw.estimate(model, **size, observables=names, rng=1, method="bond-heat-bath", device=it)
        for it in (OnCpuKernels(), "cpu")
    )
    for name in expected:
        np.testing.assert_allclose(found[name].value, expected[name].value)


@pytest.fixture
def cugraph_stand_in(monkeypatch):
    """The calls of pylibcugraph 26.10 that gpusw makes, with SciPy behind them."""
    device = OnCpuKernels()

    def components(resource_handle, graph, offsets, indices, weights, labels, do_expensive_check):
        ends, nodes = (graph.src_or_offset_array, graph.dst_or_index_array), graph.vertices_array
        assert graph.graph_properties.is_symmetric and not graph.store_transposed
        assert all(each.data and each.dtype == np.int32 for each in (*ends, nodes))
        return nodes[::-1], scipy_labels(device.xp, *ends, len(nodes))[::-1]

    library = types.SimpleNamespace(
        ResourceHandle=object,
        GraphProperties=types.SimpleNamespace,
        SGGraph=types.SimpleNamespace,
        weakly_connected_components=components,
    )
    monkeypatch.setitem(sys.modules, "pylibcugraph", library)
    return device


@pytest.mark.parametrize(
    "model", [MODEL, Potts(lattice((5, 2)), 3, 0.4, field=[0.3, 0, 0]), Ising(lattice(5), 0)]
)
def test_labelling_a_whole_batch_gives_the_same_samples(model, cugraph_stand_in, monkeypatch):
    monkeypatch.setattr("gpusw.methods.batch_labelling._MAX_BATCH_ITEMS", 5000)
    found = draw(cugraph_stand_in, 50, model, "swendsen-wang", components="cugraph")
    np.testing.assert_array_equal(found.spins, draw("cpu", 50, model, "swendsen-wang").spins)


def test_cugraph_needs_a_gpu_and_its_extra(monkeypatch):
    with pytest.raises(gpusw.DeviceError, match="CUDA device"):
        draw("cpu", method="swendsen-wang", components="cugraph")
    monkeypatch.setitem(sys.modules, "pylibcugraph", None)
    with pytest.raises(gpusw.MissingExtraError, match="pip install"):
        draw(OnCpuKernels(), method="swendsen-wang", components="cugraph")
