"""On a real GPU. The tests that take the ``device`` fixture run there too."""

import numpy as np
import pytest

import gpusw
from gpusw import Ising, Potts, RandomCluster, lattice

pytestmark = pytest.mark.gpu


def draw(model, n, method, **keywords):
    return gpusw.sample(model, n, rng=1, method=method, **keywords).array()


@pytest.mark.parametrize(
    ("method", "model", "n"),
    [
        ("bond-heat-bath", Ising(lattice((16, 16)), "critical"), 20_000),
        ("bond-heat-bath", Ising(lattice((64, 64)), "critical"), 2000),
        ("bond-heat-bath", Ising(lattice((255, 257)), "critical"), 40),
        ("bond-heat-bath", Potts(lattice((16, 16, 16)), 3, 0.5), 500),
        ("bond-heat-bath", RandomCluster(lattice((64, 64)), 0.5, 0.3), 500),
        ("swendsen-wang", Ising(lattice((64, 64)), 0.2), 1000),
        ("spin-heat-bath", Ising(lattice((63, 63)), 0.3), 20_000),
    ],
)
def test_a_full_device_gives_the_cpus_samples(method, model, n):
    on_gpu = draw(model, n, method, device="cuda")
    np.testing.assert_array_equal(on_gpu, draw(model, n, method, device="cpu"))


def test_samples_stay_on_the_device_and_are_measured_there():
    import cupy

    model = Ising(lattice((16, 16)), 0.4)
    samples = gpusw.sample(model, 500, rng=1, device="cuda", on_device=True)
    assert cupy.from_dlpack(samples).data.ptr == samples.spins.data.ptr
    assert samples.estimate("energy") == gpusw.estimate(model, 500, rng=1, device="cpu")["energy"]
    assert isinstance(gpusw.swendsen_wang_step(model, samples.spins), cupy.ndarray)


def test_cugraph_labels_give_label_propagations_samples():
    pytest.importorskip("pylibcugraph")
    model = Potts(lattice((24, 2, 5)), 3, 0.25)
    found = draw(model, 300, "swendsen-wang", device="cuda", components="cugraph")
    np.testing.assert_array_equal(found, draw(model, 300, "swendsen-wang", device="cuda"))


def test_a_cugraph_graph_is_a_model():
    cugraph, cudf = pytest.importorskip("cugraph"), pytest.importorskip("cudf")
    source = cugraph.Graph()
    table = cudf.DataFrame({"a": [0, 2], "b": [1, 1], "km": [0.5, 2.0]})
    source.from_cudf_edgelist(table, source="a", destination="b", weight="km")
    assert Ising(source, 1).energy([1, 1, -1]) == 1.5


def test_a_missing_gpu_is_an_error():
    with pytest.raises(gpusw.DeviceError, match="no cuda:999"):
        gpusw.sample(Ising(lattice(4), 1), 1, device="cuda:999")
