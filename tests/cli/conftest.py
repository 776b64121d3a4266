import sys

import pytest

from jaxnn import cli


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs a command, and gives its exit status, its output and its messages."""
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "")
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "1")

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["jaxnn", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return call
