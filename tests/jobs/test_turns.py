"""Subtitles and turns, from a corpus to its outputs."""

import csv
import json

import numpy as np
import pympi
import pytest
import soundfile

from jaxnn import asr, io, jobs
from jaxnn.asr.results import Doubt
from jaxnn.errors import InputError
from jaxnn.io.corpus import find_entries
from jaxnn.io.segments import cut_at_turns
from jaxnn.io.textgrids import read_textgrid
from jaxnn.io.transcripts import read_turns
from jaxnn.io.turns import Turn
from jaxnn.jobs.turns import guided

LINES = ["easy saw ace", "Sea oh", "ace easy", "saw Sea easy"]


def record(tones, path, lines, pause=0.3):
    """Say the lines in turn, and give each one's words as (start, end, word)."""
    parts, truth, at = [], [], 0.0
    for seed, line in enumerate(lines):
        utterance, times = tones.say(line.split(), seed)
        truth.append([(at + a, at + b, w) for (a, b), w in zip(times, line.split(), strict=True)])
        noise = np.random.default_rng(seed).normal(0, 0.003, round(16000 * pause))
        parts += [utterance.samples, noise]
        at += len(utterance.samples) / 16000 + pause
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, np.concatenate(parts), 16000)
    return truth


def as_vtt(turns, names, shift=0.0):
    def clock(time):
        minutes, seconds = divmod(max(0, time + shift), 60)
        return f"{minutes:02.0f}:{seconds:06.3f}"

    return "WEBVTT\n\n" + "".join(
        f"{clock(own[0][0])} --> {clock(own[-1][1])}\n<v {name}>{' '.join(w for *_, w in own)}\n\n"
        for own, name in zip(turns, names, strict=True)
    )


def assert_words(path, expected):
    found = {
        name.removesuffix(" - words"): [one for one in intervals if one.text]
        for name, intervals in read_textgrid(path)
        if name.endswith("words")
    }
    assert list(found) == list(expected)
    for own, truth in zip(found.values(), expected.values(), strict=True):
        assert [one.text for one in own] == [word for *_, word in truth]
        np.testing.assert_allclose([one[:2] for one in own], [one[:2] for one in truth], atol=0.07)


@pytest.mark.parametrize("shift", [-1, 1, 3600 - 61])
def test_words_land_where_they_are_said_on_their_speakers_tiers(tones, model, tmp_path, shift):
    truth = record(tones, tmp_path / "in/talk.wav", LINES)
    (tmp_path / "in/talk.vtt").write_text(as_vtt(truth, ["Zoë", "Al"] * 2, shift), "utf-8")
    jobs.align(tmp_path / "in", tmp_path / "out", model)
    expected = {"Zoë": truth[0] + truth[2], "Al": truth[1] + truth[3]}
    assert_words(tmp_path / "out/talk.TextGrid", expected)


def test_a_cue_within_anothers_is_found_there(tones, model, tmp_path):
    first, reply, second = record(tones, tmp_path / "in/x.wav", [LINES[0], "oh ah", LINES[3]])
    (tmp_path / "in/x.vtt").write_text(as_vtt([first + second, reply], ["Ann", "Bo"]))
    jobs.align(tmp_path / "in", tmp_path / "out", model)
    assert_words(tmp_path / "out/x.TextGrid", {"Ann": first + second, "Bo": reply})


@pytest.mark.parametrize("which", [0, 2])
def test_times_tell_which_repetition_is_meant(tones, model, tmp_path, which):
    truth = record(tones, tmp_path / "in/x.wav", ["easy saw"] * 3, pause=4)
    (tmp_path / "in/x.vtt").write_text(as_vtt([truth[which]], ["Ann"], 0.8))
    jobs.align(tmp_path / "in", tmp_path / "out", model)
    assert_words(tmp_path / "out/x.TextGrid", {"words": truth[which]})


def test_every_format_names_the_speakers_and_keeps_the_transcript(tones, model, tmp_path):
    truth = record(tones, tmp_path / "talk.wav", LINES[:2])
    (tmp_path / "talk.vtt").write_text(transcript := as_vtt(truth, ["Ann", "Bo"], 1))
    whose = ["Ann"] * 3 + ["Bo"] * 2
    for format in "vtt", "eaf", "csv", "json", "srt", "vtt":
        assert [one.id for one in jobs.align(tmp_path, tmp_path, model, format=format)] == ["talk"]
        if format == "vtt":
            turns = read_turns(tmp_path / "talk.aligned.vtt")
            assert [turn[:2] for turn in turns] == [(LINES[0], "Ann"), (LINES[1], "Bo")]
        elif format == "eaf":
            document = pympi.Eaf(tmp_path / "talk.eaf")
            assert document.get_parameters_for_tier("Bo - words")["PARTICIPANT"] == "Bo"
            assert document.media_descriptors[0]["RELATIVE_MEDIA_URL"] == "./talk.wav"
        elif format == "csv":
            rows = csv.DictReader((tmp_path / "times.csv").read_text().splitlines())
            assert [row["speaker"] for row in rows if not row["phone"]] == whose
        elif format == "json":
            words = json.loads((tmp_path / "talk.json").read_text())["words"]
            assert [word["speaker"] for word in words] == whose
    assert (tmp_path / "talk.vtt").read_text() == transcript


def test_decoding_takes_no_times_from_subtitles_and_is_scored_by_them(tones, model, tmp_path):
    truth = record(tones, tmp_path / "in/talk.wav", LINES[:2])
    (tmp_path / "in/talk.vtt").write_text(as_vtt(truth, ["Ann", "Bo"], 30))
    jobs.decode(tmp_path / "in", tmp_path / "out", model, format="srt")
    assert jobs.score(tmp_path / "in", tmp_path / "out/text")[:4] == (5, 0, 0, 0)
    heard = " ".join(turn.text for turn in read_turns(tmp_path / "out/talk.srt"))
    assert heard == " ".join(LINES[:2])


@pytest.mark.parametrize("shift", [0, 1, -1, 3])
def test_training_gets_short_segments_that_hold_their_words(tones, tmp_path, shift):
    lines = [LINES[at] for at in np.random.default_rng(0).integers(4, size=60)]
    truth = record(tones, tmp_path / "x.wav", lines)
    (tmp_path / "x.vtt").write_text(as_vtt(truth, ["Ann"] * 60, shift))
    segments = cut_at_turns(find_entries(tmp_path))
    assert " ".join(one.text() for one in segments).split() == " ".join(lines).split()
    for one in segments:
        inside = [w for own in truth for a, b, w in own if one.part.start < a < b < one.part.end]
        assert one.text().split() == inside and one.part.end - one.part.start < 30
    assert len(list(io.read_corpus(tmp_path, for_training=True))) == len(segments) > 3


def test_a_bad_file_in_read_corpus_costs_only_itself(tones, model, folder):
    (folder / "speaker0/000.wav").write_text("not audio")
    (folder / "speaker1/001.lab").write_bytes(b"caf\xe9")
    speech = list(io.read_corpus(folder))
    results = asr.Aligner(model).align(speech)
    first, second = (one for one in results if one.status == "failed")
    assert "000.wav" in first.reason and "001.lab: not UTF-8" in second.reason
    with pytest.raises(InputError, match="no utterance to train on; for example speaker0/000: "):
        asr.train(speech[:3:2], tones.lexicon)


def test_a_flac_for_praat_is_not_taken_for_a_recording(tones, model, tmp_path):
    record(tones, tmp_path / "x.ogg", LINES[:1])
    record(tones, tmp_path / "y.wav", LINES[:1])
    for name in "x.lab", "y.lab":
        (tmp_path / name).write_text(LINES[0])
    for out in tmp_path / "out", tmp_path, tmp_path:
        assert [one.id for one in jobs.align(tmp_path, out, model)] == ["x", "y"]
        assert [path.name for path in out.glob("*.flac")] == ["x.flac"]
    assert soundfile.info(tmp_path / "x.flac").frames == soundfile.info(tmp_path / "x.ogg").frames


def test_decoding_replaces_its_own_subtitles_and_never_the_users(tones, model, tmp_path):
    truth = [record(tones, tmp_path / f"{name}.wav", LINES[:1]) for name in "xy"]
    (tmp_path / "x.vtt").write_text(transcript := as_vtt(truth[0], ["Ann"]))
    for _ in range(2):
        jobs.decode(tmp_path, tmp_path, model, format="vtt", overwrite=True)
        assert {path.stem for path in tmp_path.glob("*.vtt")} == {"x", "x.aligned", "y"}
    assert (tmp_path / "x.vtt").read_text() == transcript


def test_a_turn_that_moves_takes_its_doubts_along():
    turns = [Turn("so it", "Ann", 0, 9), Turn("oh", "Bo", 4, 5)]
    words = asr.Span("so", 0, 1, 0.9), asr.Span("it", 8, 9, 0.9), asr.Span("oh", 9, 9.1, 0)
    doubts = Doubt(0, 1, "odd", 0.3), Doubt(4, 5, "not in the text", 0.2), Doubt(9, 9.1, "lost", 0)
    found = asr.Result("x", words=(asr.Span("oh", 4, 5, 0.9),))
    for kept, status in (doubts, "doubtful"), (doubts[1:], "ok"):
        first = asr.Result("x", "doubtful", "lost", 10, words, doubts=kept)
        result = guided(first, turns, lambda text, start, end: found)
        assert (result.status, result.doubts) == (status, kept[:-2])
        assert result.words == (*words[:2], *found.words) and result.reason != "lost"


def test_a_turn_that_moves_keeps_its_weak_word_listed_and_the_file_ok():
    turns = [Turn("so it", "Ann", 0, 9), Turn("oh", "Bo", 4, 5)]
    words = asr.Span("so", 0, 1, 0.9), asr.Span("it", 8, 9, 0.9), asr.Span("oh", 9, 9.1, 0.5)
    first = asr.Result("x", duration=10, words=words, doubts=(Doubt(0, 1, "so", 0.3),))
    doubts = Doubt(2.5, 6.5, "other speech", 0.2), Doubt(4, 4.2, "weak", 0.3)
    found = asr.Result("x", "doubtful", words=(asr.Span("oh", 4, 5, 0.9),), doubts=doubts)
    result = guided(first, turns, lambda text, start, end: found)
    assert (result.status, result.doubts) == ("ok", (*first.doubts, doubts[1]))
