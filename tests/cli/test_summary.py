from pathlib import Path

import pytest
import typer

from jaxnn.asr import Result
from jaxnn.cli import summary


@pytest.mark.parametrize(
    ("mean", "timing", "model", "expected"),
    [
        (0.95, "", None, ["about 5% of the 100 words"]),
        (0.55, "", None, ["about 35% of the 100 words", "Whisper may do better"]),
        (0.55, "", "mine.model", ["about 35%", "more text with --lm"]),
        (0.55, "aligner", "a/folder", ["about 35%", "a larger Whisper"]),
    ],
)
def test_the_estimate_weighs_each_word_and_the_advice_suits_the_model(
    monkeypatch, mean, timing, model, expected
):
    lines = []
    monkeypatch.setattr(summary, "say", lambda line, *_: lines.append(line))
    results = [Result("a", tally=(75, mean), timing=timing), Result("b", tally=(25, 0.95))]
    with pytest.raises(typer.Exit):
        summary.finish("Decoded", results, Path("out"), summary.model_name(model))
    assert all(part in line for part, line in zip(expected, lines[:-1], strict=True))
