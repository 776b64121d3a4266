import json
import os

import numpy as np
import pytest
from praatio import textgrid

from jaxnn import jobs
from jaxnn.errors import InputError


def statuses(out):
    return {entry["id"]: entry["status"] for entry in json.loads((out / "report.json").read_text())}


def test_every_format_holds_the_same_words_and_times(model, folder, tmp_path):
    out = tmp_path / "out"
    (folder / "speaker0/000.wav").rename(folder / "speaker0/a 100%.wav")
    text = '"' + (folder / "speaker0/000.lab").read_text() + '"'
    (folder / "speaker0/000.lab").rename(folder / "speaker0/a 100%.lab").write_text(text)
    for format in "textgrid", "ctm", "json":
        results = jobs.align(folder, out, model, format=format)
    (result,) = [result for result in results if result.id == "speaker0/a 100%"]
    expected = [(round(word.start, 6), round(word.end, 6), word.label) for word in result.words]
    assert result.text == text

    grid = textgrid.openTextgrid(out / "speaker0/a 100%.TextGrid", includeEmptyIntervals=True)
    assert grid.tierNames == ("words", "phones") and grid.maxTimestamp == result.duration
    assert [tuple(entry) for entry in grid.getTier("words").entries if entry.label] == expected
    listed = json.loads((out / "speaker0/a 100%.json").read_text())["words"]
    assert [(word["start"], word["end"], word["label"]) for word in listed] == expected
    rows = [line.split() for line in (out / "words.ctm").read_text().splitlines()]
    own = [row for row in rows if row[0] == "speaker0/a%20100%25"]
    assert [row[4] for row in own] == text.split()
    times = [(float(row[2]), float(row[2]) + float(row[3])) for row in own]
    np.testing.assert_allclose(times, [word[:2] for word in expected], atol=1e-3)


def test_bad_files_are_reported_and_the_rest_written(model, folder, tmp_path):
    (folder / "speaker0/000.wav").write_text("not audio")
    (folder / "speaker1/001.lab").write_bytes("é".encode("latin-1"))
    (folder / "speaker2/002.lab").unlink()
    (folder / "speaker0/003.wav").unlink()
    results = jobs.align(folder, tmp_path / "out", model)
    reasons = [result.reason for result in results if result.status == "failed"]
    causes = "000.wav: not readable", "no audio", "001.lab: not UTF-8", "002.wav: no transcript"
    assert all(cause in reason for cause, reason in zip(causes, reasons, strict=True))
    assert len(statuses(tmp_path / "out")) == 6
    assert len(list((tmp_path / "out").rglob("*.TextGrid"))) == 2

    jobs.decode(folder, tmp_path / "heard", model)
    assert list(statuses(tmp_path / "heard").values()) == ["failed", "ok", "ok", "ok", "ok"]


def test_an_edited_output_is_kept_and_an_untouched_one_replaced(model, folder):
    jobs.align(folder, folder, model)
    edited, stale = folder / "speaker0/000.TextGrid", folder / "speaker1/001.TextGrid"
    edited.write_text("corrected")
    before = stale.read_text()
    (folder / "speaker1/001.lab").write_text((folder / "speaker1/001.lab").read_text().upper())
    jobs.align(folder / "speaker2", folder, model)  # Another run must not forget the earlier files.
    for _ in range(2):
        jobs.align(folder, folder, model)
        assert edited.read_text() == "corrected" and statuses(folder)["speaker0/000"] == "failed"
    assert stale.read_text() != before
    jobs.align(folder, folder, model, overwrite=True)
    assert "ooTextFile" in edited.read_text()


@pytest.mark.parametrize("name", ["text", "report.json"])
def test_a_users_own_file_is_never_replaced(model, folder, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name}: not written by jaxnn"):
        jobs.decode(folder, tmp_path, model)
    with pytest.raises(InputError, match="not a jaxnn model"):
        jobs.train(folder, tmp_path / name)
    with pytest.raises(InputError, match="so it was kept"):
        jobs.lm.train(folder / "speaker0/000.lab", tmp_path / name)
    assert (tmp_path / name).read_text() == "mine"


def test_a_missing_hypothesis_counts_as_deleted(tmp_path):
    (tmp_path / "said").write_text("a one two\nb three\n")
    (tmp_path / "heard").write_text("a ONE two\n")
    with pytest.warns(UserWarning, match="scored as deleted: b"):
        assert jobs.score(tmp_path / "said", tmp_path / "heard")[:4] == (3, 0, 0, 1)
    (tmp_path / "heard").write_text("x one\n")
    with pytest.raises(InputError, match="no id in common"):
        jobs.score(tmp_path / "said", tmp_path / "heard")


def test_odd_names_and_a_bad_chapter_cost_nothing_else(model, folder, tmp_path):
    (folder / "speaker0/000.wav").rename(folder / os.fsdecode(b"speaker0/caf\xe9.wav"))
    (folder / "speaker1/001.lab").unlink()
    (folder / "speaker1/1.trans.txt").write_bytes(b"001 caf\xe9")
    (folder / "speaker2/lexicon.txt").write_text("not a transcript")
    assert [result.status for result in jobs.decode(folder, tmp_path / "a", model)] == ["ok"] * 6
    results = jobs.align(folder, tmp_path / "b", model)
    failed = {result.id: result.reason for result in results if result.status == "failed"}
    assert list(failed) == ["speaker0/000", "speaker0/caf\\xe9", "speaker1/001"]
    assert "1.trans.txt: not UTF-8" in failed["speaker1/001"]


def test_a_long_file_is_decoded_in_blocks(tones, model, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxnn.jobs.reading._MOST_SAMPLES", 50_000)
    monkeypatch.setattr("jaxnn.io.audio._BLOCK", 16000)
    utterance, truth = tones.say(["easy", "saw", "ace"] * 60, id="long")
    gap = slice(round(16000 * truth[40][1]) + 400, round(16000 * truth[43][0]) - 400)
    utterance.samples[gap] = 0.003 * np.random.default_rng(0).normal(size=gap.stop - gap.start)
    del truth[41:43]
    (result,) = jobs.decode(tones.write(tmp_path, [utterance]), tmp_path / "out", model)
    assert result.duration == pytest.approx(len(utterance.samples) / 16000)
    np.testing.assert_allclose([(word.start, word.end) for word in result.words], truth, atol=0.07)
