"""Whatever is wrong with Numba's cache, a kernel is compiled and runs."""

import numba
import pytest
from numba.core import caching

from simgpu.numerics.jit import kernel


def successor(number):
    return number + 1


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def fail(*_):
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize("method", [(caching._CacheLocator, "ensure_cache_path"), (caching.IndexDataCacheFile, "save")])
def test_an_unwritable_cache(folder, monkeypatch, method):
    monkeypatch.setattr(*method, fail)
    assert kernel(successor)(1) == 2
    assert not list(folder.rglob("*.nbi"))


def test_a_cache_is_used_unless_it_is_damaged(folder):
    assert kernel(successor)(1) == (again := kernel(successor))(1)
    assert again.stats.cache_hits
    (index,) = folder.rglob("*.nbi")
    index.write_bytes(b"")
    assert kernel(successor)(1) == 2
