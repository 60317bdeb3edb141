"""Files of every stored format open whole. Never change those that are kept here.

Their spins are patterns, and their scan is never drawn again, so no kernel bears on them. After
raising ``FORMAT``, add its folder with ``PYTHONPATH=tests python tests/runs/test_formats.py``.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from processes import contents

import gpusw
from gpusw import Graph, Ising, Potts, RandomCluster, lattice
from gpusw.runs import zarr_arrays
from gpusw.runs.record import FORMAT, Record

KEPT = Path(__file__).parent / "formats"
VERSIONS = range(1, FORMAT + 1)
NAMED = Graph([(0, 1), (2, 1), (0, 1)], weights=[0.5, -2, 1], labels=["é", (1, "b"), 7])
MODELS = {
    "ising": Ising(
        NAMED, 0.25, coupling=[1, 2, 3], field=[0.5, 0, -1], values=(0, 1), clamp={7: 1}
    ),
    "potts": Potts(
        lattice((2, 3), boundary="fixed", mask=[[1, 1, 0], [1, 1, 1]]),
        200,
        0.5,
        field=np.eye(200)[3],
    ),
    "clusters": RandomCluster(lattice((2, 2), kind="triangular"), 1.5, 0.25),
}
SEED, START, N = 2**100 + 1, 3, 5


def patterns(model):
    def rows(width, values, dtype):
        return (np.arange(N * width).reshape(N, width) ** 2 // 3 % values).astype(dtype)

    bonds = {"bonds": rows(model.graph.n_edges, 2, np.int8)}
    if isinstance(model, RandomCluster):
        return bonds
    return {"spins": rows(model.graph.n_nodes, model.q, model.palette.dtype)} | bonds


def scan(path, **keywords):
    return gpusw.scan(Ising(Graph([(0, 1), (1, 2)]), 1), [0.3, 0.4], 200, out=path, **keywords)


@pytest.mark.parametrize("kind", ["npz", "zarr"])
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("version", VERSIONS)
def test_kept_samples_open_whole(version, name, kind):
    path, model = KEPT / str(version) / f"{name}.{kind}", MODELS[name]
    before = contents(path)
    loaded = gpusw.load(path)
    assert (loaded.seed, loaded.method, loaded.start) == (SEED, "bond-heat-bath", START)
    for array, expected in patterns(model).items():
        np.testing.assert_array_equal(getattr(loaded, array), expected, strict=True)
    assert repr(loaded.model) == repr(model)
    assert list(loaded.model.graph.labels) == list(model.graph.labels)
    np.testing.assert_array_equal(loaded.model.log_weight(loaded), model.log_weight(loaded))
    assert contents(path) == before


@pytest.mark.parametrize("version", VERSIONS)
def test_a_kept_scan_is_recalled_without_drawing(version):
    shutil.copytree(KEPT / str(version) / "scan.csv.points", "scan.csv.points")
    shutil.copy(KEPT / str(version) / "scan.csv", ".")
    before = set(Path().rglob("*.npz"))
    table = scan("scan.csv")
    assert set(Path().rglob("*.npz")) == before
    kept = pd.read_csv(KEPT / str(version) / "scan.csv")
    np.testing.assert_allclose(table[["energy", "energy_error"]], kept[["energy", "energy_error"]])
    gaps = table.reweight([0.3, 0.4])["energy"] - kept["energy"]
    assert (abs(gaps) < 4 * kept["energy_error"]).all()


def keep_this_format():
    folder = KEPT / str(FORMAT)
    folder.mkdir(parents=True)
    for name, model in MODELS.items():
        zarr_arrays._CHUNK_BYTES = 24 if name == "ising" else 2048  # one of them in several chunks
        samples = gpusw.Samples.of(
            Record(model, SEED, "bond-heat-bath", START, True, "cpu"), patterns(model)
        )
        samples.save(folder / f"{name}.npz")
        samples.save(folder / f"{name}.zarr")
    scan(folder / "scan.csv", rng=1)
    for lock in folder.rglob(".lock"):
        lock.unlink()


if __name__ == "__main__":
    keep_this_format()
