import pytest

from gpusw.targets import cache


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSW_CACHE_DIR", str(tmp_path))


def test_code_is_built_once_unless_its_file_is_damaged(tmp_path):
    assert cache.compiled("kernel", "key", lambda: b"first") == b"first"
    assert cache.compiled("kernel", "key", lambda: b"second") == b"first"
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert cache.compiled("kernel", "key", lambda: b"third") == b"third"


def test_code_of_other_sources_is_never_used(monkeypatch):
    cache.remember("key", b"code")
    monkeypatch.setattr(cache, "_IMPORTED_SOURCES", b"another release")
    assert cache.recall("key") is None
    cache.remember("key", b"compiled after the files on disk changed")
    assert cache.recall("key") is None
