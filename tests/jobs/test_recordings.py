"""Recordings that hold several utterances, and long ones."""

import json

import numpy as np
import pytest
import soundfile

from jaxnn import asr, jobs
from jaxnn.acoustic import clips_of
from jaxnn.errors import InputError
from jaxnn.io.textgrids import Interval, Tier, as_textgrid, read_textgrid

TURNS = [("Zoë", 0.5, ["easy", "saw"]), ("Al", 1.0, ["ace", "oh"]), ("Zoë", 3.25, ["Sea", "ah"])]


@pytest.fixture
def talk(tones, tmp_path):
    """A folder with two people who overlap, each on a channel, and the truth about their words."""
    samples = 0.003 * np.random.default_rng(0).normal(size=(6 * 16000, 2))
    tiers, truth = {"Zoë": [], "Al": []}, {"Zoë": [], "Al": []}
    for name, start, words in TURNS:
        utterance, times = tones.say(words)
        own = utterance.samples
        samples[round(16000 * start) :, int(name == "Al")][: len(own)] = own
        tiers[name].append(Interval(start, start + len(own) / 16000, utterance.text))
        truth[name] += [(start + a, start + b, w) for (a, b), w in zip(times, words, strict=True)]
    (tmp_path / "in").mkdir()
    soundfile.write(tmp_path / "in/talk.wav", samples, 16000)
    grid = as_textgrid([Tier(*item) for item in tiers.items()], 6)
    (tmp_path / "in/talk.TextGrid").write_text(grid, "utf-16")
    return tmp_path / "in", truth


def assert_true_to(truth, path):
    tiers = read_textgrid(path)
    assert [tier.name for tier in tiers] == [
        f"{n} - {k}" for n in truth for k in ("words", "phones")
    ]
    for (_, intervals), expected in zip(tiers[::2], truth.values(), strict=True):
        found = [one for one in intervals if one.text]
        assert [one.text for one in found] == [word for *_, word in expected]
        np.testing.assert_allclose(
            [one[:2] for one in found], [one[:2] for one in expected], atol=0.07
        )
        assert intervals[-1].end == 6


def test_a_textgrid_with_a_tier_for_each_speaker(model, talk, tmp_path):
    (corpus, truth), out = talk, tmp_path / "out"
    jobs.align(corpus, out, model)
    assert_true_to(truth, out / "talk.TextGrid")
    entries = json.loads((out / "report.json").read_text("utf-8"))
    places = [(entry["id"], entry["speaker"], entry["start"]) for entry in entries]
    assert places == [
        ("talk-Al-002", "Al", 1),
        ("talk-Zoë-002", "Zoë", 0.5),
        ("talk-Zoë-004", "Zoë", 3.25),
    ]
    jobs.decode(corpus, out, model, format="ctm")
    rows = [line.split() for line in (out / "words.ctm").read_text().splitlines()]
    assert [row[:2] for row in rows] == [["talk", "1"]] * 4 + [["talk", "2"]] * 2
    assert jobs.score(corpus, out).errors == 0
    with pytest.raises(InputError, match="TextGrids divide its recordings"):
        jobs.score(corpus, out / "words.ctm")


def test_the_corpus_as_the_output_folder_keeps_its_transcript(model, talk):
    corpus, truth = talk
    transcript = (corpus / "talk.TextGrid").read_bytes()
    for overwrite in False, False, True:
        results = jobs.align(corpus, corpus, model, overwrite=overwrite)
        assert [result.status for result in results] == ["ok"] * 3
        assert (corpus / "talk.TextGrid").read_bytes() == transcript
        assert_true_to(truth, corpus / "talk.aligned.TextGrid")


def test_kaldi_segments(model, talk, tmp_path):
    corpus, truth = talk
    rows = [(f"u{n}", name, start, " ".join(words)) for n, (name, start, words) in enumerate(TURNS)]
    files = {
        "wav.scp": ["talk talk.wav"],
        "segments": [f"{u} talk {at} {at + 2} {int(name == 'Al')}" for u, name, at, _ in rows],
        "utt2spk": [f"{u} {name}" for u, name, _, _ in rows],
        "text": [f"{u} {text}" for u, _, _, text in rows],
    }
    files["segments"].append("mute talk 0 1")
    files["utt2spk"].append("mute Al")
    for name, lines in files.items():
        (corpus / name).write_text("\n".join(lines), "utf-8")
    results = jobs.align(corpus, tmp_path / "out", model)
    assert [(one.id, one.status == "failed") for one in results] == [
        ("mute", True),
        ("u0", False),
        ("u1", False),
        ("u2", False),
    ]
    assert_true_to(dict(sorted(truth.items())), tmp_path / "out/talk.TextGrid")


@pytest.mark.parametrize("rate", [16000, 22050])
def test_blocks_of_any_size_give_the_frames_of_the_whole(tones, rate, monkeypatch):
    monkeypatch.setattr("jaxnn.features.spectra._STRETCH_FRAMES", 50)
    whole = tones.say(["easy", "saw"] * 3, rate=rate)[0]
    cuts = np.sort(np.random.default_rng(0).integers(len(whole.samples), size=20))
    blocks = np.split(whole.samples, [0, 1, *cuts])
    broken = whole._replace(samples=[*blocks, np.float32([np.nan])])
    first, second, failure, third = clips_of(
        [whole, whole._replace(samples=iter(blocks)), broken, whole]
    )
    assert (second.number, third.number, failure.number) == (1, 3, 2) and "NaN" in failure.reason
    assert first.duration == second.duration
    np.testing.assert_allclose(second.spectrum, first.spectrum, atol=2e-3)


def test_half_an_hour_at_22050_hz_does_not_drift(tones):
    minute = np.resize(tones.say(["easy", "saw", "ace"], rate=22050)[0].samples, 60 * 22050)
    (clip,) = clips_of([asr.Utterance([minute] * 30, 22050)])
    assert (clip.duration, len(clip.spectrum)) == (1800, 180_000)
    np.testing.assert_allclose(clip.spectrum[-5990:-10], clip.spectrum[10:5990], atol=0.01)
