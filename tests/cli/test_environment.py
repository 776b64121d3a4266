"""Caches, threads and terminals."""

import os
import subprocess
import sys

import pytest

import jaxnn
from jaxnn.cli import compilation_cache

# Runs some code as a command, with all that the real ones get set up for them.
COMMAND = """
import sys
from jaxnn import cli
code, sys.argv[1:] = sys.argv[1], ["code"]
cli.app.command("code")(lambda: exec(code))
cli.program()
"""
COMPILE = "import jax; print(jax.jit(lambda x: x + 1)(1))"


def command(code, **settings):
    kept = {k: v for k, v in os.environ.items() if "JAX_" not in k and "_THREADS" not in k}
    environment = kept | {name: str(value) for name, value in settings.items()}
    ran = subprocess.run(
        [sys.executable, "-c", COMMAND, code], env=environment, capture_output=True, check=True
    )
    return ran.stdout.strip(), ran.stderr.strip()


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the cache")
def test_a_half_written_entry_is_replaced(tmp_path):
    command(COMPILE, XDG_CACHE_HOME=tmp_path)
    (entry,) = tmp_path.glob(f"jaxnn/xla-{jaxnn.__version__}/*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    assert command(COMPILE, XDG_CACHE_HOME=tmp_path) == (b"2", b"")
    assert entry.stat().st_size > 100


@pytest.mark.parametrize("name", ["XDG_CACHE_HOME", "JAX_COMPILATION_CACHE_DIR"])
def test_a_cache_that_cannot_be_made_is_done_without(tmp_path, name):
    (tmp_path / "file").touch()
    assert command(COMPILE, **{name: tmp_path / "file/cache"}) == (b"2", b"")


@pytest.mark.skipif(sys.platform != "linux", reason="a limit on file size stands for a full disk")
def test_a_full_cache_disk_is_done_without(tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)); "
    ran = command(full + COMPILE, XDG_CACHE_HOME=tmp_path, PYTHONDONTWRITEBYTECODE=1)
    assert ran == (b"2", b"")


def test_the_least_recently_used_entries_go_first(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr(compilation_cache, "_MOST_BYTES", 25)
    (tmp_path / "xla-0").mkdir()
    for age, name in enumerate(["xla-0/new-cache", "b-cache", "xla-0/old-cache", "other"]):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (100 - age, 100 - age))
    compilation_cache.enable()
    left = {path.name for path in tmp_path.rglob("*") if path.is_file()}
    assert left == {"new-cache", "b-cache", "other"}


def test_blas_has_one_thread_unless_the_user_says_otherwise():
    code = "import os; print('numpy' in sys.modules, os.environ.get('OPENBLAS_NUM_THREADS'))"
    assert command(code, JAX_COMPILATION_CACHE_DIR="")[0] == b"False 1"
    assert command(code, JAX_COMPILATION_CACHE_DIR="", OMP_NUM_THREADS=2)[0] == b"False None"


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "cp437"])
def test_a_terminal_that_is_not_utf8(encoding):
    code = r"cli.terminal.show('caf\xe9 \u014b'); cli.terminal.say('caf\xe9 \u014b')"
    printed = command(code, JAX_COMPILATION_CACHE_DIR="", PYTHONIOENCODING=encoding)
    assert printed == 2 * ("café \\u014b".encode(encoding),)
