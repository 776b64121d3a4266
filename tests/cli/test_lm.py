import json

import pytest
from typer.testing import CliRunner

from jaxnn.cli.lm import app
from jaxnn.errors import InputError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_text("Call home.\nCall work!\nGo home\ngo, go home\n")
    (tmp_path / "other").write_text("call Alice\n")
    (tmp_path / "foreign").write_text("bonjour\n")


def run(command):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0
    return result


@pytest.mark.parametrize("options", ["", "--order 4 --min-count 1 --min-count 2", "--neural"])
def test_train_then_measure(options):
    trained = run(f"train text lm {options}")
    assert trained.stdout == ""
    assert "7 1-grams" in trained.stderr
    seen = json.loads(run("perplexity lm text --json").stdout)
    assert 1 < seen.pop("perplexity") < 5  # Five tokens are possible: four words and the end.
    assert seen == {"sentences": 4, "words": 9, "unknown": 0}
    assert "2 words, 1 of them unknown" in run("perplexity lm other").stdout


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train absent lm", "absent: No such file"),
        ("train text text", "not a language model, so it was kept"),
        ("train text lm --epochs 2", "needs --neural"),
        ("perplexity text lm", "text: not an ARPA"),
        ("perplexity lm foreign", "foreign: .* knows none"),
    ],
)
def test_refusals(command, cause):
    run("train text lm")
    with pytest.raises(InputError, match=cause):
        run(command)
