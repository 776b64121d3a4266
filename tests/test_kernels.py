"""The cache of compiled kernels. Each `run` imports a module afresh, as a new process does."""

import errno
import importlib
import sys
import tempfile

import numba
import pytest

import jaxnn
from jaxnn import kernels

SOURCE = """
from jaxnn.kernels import kernel
from jaxnn.toy_constants import STEP

@kernel
def advance(x):
    return x + STEP
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Gives the kernel's result, and whether its code came from the cache."""
    monkeypatch.setattr(jaxnn, "__path__", [*jaxnn.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "toy.py").write_text(SOURCE)

    def run(step=1):
        (tmp_path / "toy_constants.py").write_text(f"STEP = {step}")
        importlib.invalidate_caches()
        kernels._source_hash.cache_clear()
        advance = importlib.import_module("jaxnn.toy").advance
        result = advance(0)
        del sys.modules["jaxnn.toy"], sys.modules["jaxnn.toy_constants"]
        return result, bool(advance.stats.cache_hits)

    return run


def test_code_is_kept_until_an_imported_file_or_the_release_changes(run, monkeypatch):
    assert [run(), run(), run(step=2)] == [(1, False), (1, True), (2, False)]
    monkeypatch.setattr(kernels, "__version__", "99")
    assert run(step=2) == (2, False)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_an_emptied_file_is_replaced(run, tmp_path, pattern):
    run()
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(b"")
    assert [run(), run()] == [(1, False), (1, True)]


@pytest.mark.parametrize(
    ("owner", "name", "code"),
    [
        (tempfile, "TemporaryFile", errno.EROFS),  # How Numba tries each folder.
        (kernels.IndexDataCacheFile, "_save_data", errno.ENOSPC),
    ],
    ids=["read-only", "full"],
)
def test_a_cache_that_cannot_be_written_is_done_without(run, monkeypatch, owner, name, code):
    def fail(*_, **__):
        raise OSError(code, "cannot write")

    run()
    monkeypatch.setattr(owner, name, fail)
    assert [run(step=2), run(step=2)] == [(2, False), (2, False)]
