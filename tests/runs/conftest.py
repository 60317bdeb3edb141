import pytest

from gpusw.runs import zarr_arrays


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_chunks(monkeypatch):
    """64 samples of an 8 x 8 lattice to a chunk."""
    monkeypatch.setattr(zarr_arrays, "_CHUNK_BYTES", 4096)
