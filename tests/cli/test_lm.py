import json

import pytest
from typer.testing import CliRunner

from jaxnn.cli.lm import app
from jaxnn.errors import InputError
from jaxnn.io.elan import as_elan
from jaxnn.io.textgrids import Interval, Tier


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


def test_a_corpus_adds_the_transcripts_on_its_chosen_tiers(tmp_path):
    texts = {"tx@Ann": "Ring Alice!", "ft@Ann": "bonjour"}
    tiers = [Tier(name, [Interval(0, 1, text)]) for name, text in texts.items()]
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/talk.eaf").write_text(as_elan(tiers, ["Ann", "Ann"], 1.0))
    run("train text lm --transcripts corpus --tier tx@*")
    assert json.loads(run("perplexity lm other --json").stdout)["unknown"] == 0
    assert "bonjour" not in (tmp_path / "lm").read_text()
    with pytest.raises(InputError, match="choose the speech with --tier"):
        run("train text lm --transcripts corpus")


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
