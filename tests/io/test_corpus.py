import os
import unicodedata
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from jaxnn.errors import InputError
from jaxnn.io import read_corpus
from jaxnn.io.audio import Command
from jaxnn.io.corpus import find_entries
from jaxnn.io.entries import distinct
from jaxnn.io.textgrids import Interval, Tier, as_textgrid

RAMP = np.arange(32000, dtype=np.float32) / 32768


def lay(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, "utf-8")


def test_ids_speakers_and_pairs(tmp_path):
    names = ["a/01.wav", "b/c/01.WAV", "x 2.flac", "._x.wav", ".git/y.wav", "a/2.wav", "a/2.mp3"]
    texts = {
        "a/01.lab": "one",
        "b/c/01.txt": "two",
        "a/2.lab": "",
        "a/lost.lab": "",
        "d/README.txt": "",
    }
    lay(tmp_path, dict.fromkeys(names, "") | texts)
    (tmp_path / "b/loop").symlink_to(tmp_path)
    found = [(e.id, e.speaker, bool(e.audio), bool(e.transcript)) for e in find_entries(tmp_path)]
    assert found == [
        ("a/01", "a", True, True),
        ("a/2.mp3", "a", True, True),
        ("a/2.wav", "a", True, True),
        ("a/lost", "a", False, True),
        ("b/c/01", "b/c", True, True),
        ("x 2", None, True, False),
    ]
    assert [(e.id, e.text()) for e in find_entries(tmp_path / "a/01.wav")] == [("01", "one")]
    assert find_entries(tmp_path, speaker_characters=1)[-1].speaker == "x"


def test_librispeech_takes_the_speaker_from_the_top_folder(tmp_path):
    lay(tmp_path, {"19/198/19-198-0.flac": "", "19/198/19-198.trans.txt": "19-198-0 HELLO THERE\n"})
    (entry,) = find_entries(tmp_path)
    assert (entry.id, entry.speaker, entry.text()) == ("19/198/19-198-0", "19", "HELLO THERE")


def test_names_that_differ_only_in_how_an_accent_is_stored_stay_distinct(tmp_path):
    decomposed = unicodedata.normalize("NFD", "é")
    lay(tmp_path, {"é.wav": "", f"{decomposed}.wav": "", f"{decomposed}.lab": "ah"})
    entries = find_entries(tmp_path)
    assert len({entry.id for entry in entries}) == len(list(tmp_path.glob("*.wav")))
    assert {entry.text() for entry in entries} == {"ah"}


@given(st.lists(st.sampled_from(["a", "a_2", "a_3", "a_2_2", ""])))
def test_distinct_names_never_clash(names):
    assert len(set(distinct(names))) == len(names) and set(names) <= set(distinct(names))


def test_intervals_are_utterances_and_the_first_tiers_have_the_first_channel(tmp_path):
    soundfile.write(tmp_path / "x.wav", np.column_stack([RAMP, -RAMP]), 16000)
    names = "Zoë", "notes", "../A", "Zoë", "Zoë - words", "Zoë - phones", "doubts"
    tiers = [Tier(name, [Interval(0.5, 1 + at / 4, "one\ntwo")]) for at, name in enumerate(names)]
    grid = as_textgrid(tiers, 3)
    (tmp_path / "x.TextGrid").write_text(grid, "utf-16")
    for corpus in tmp_path, tmp_path / "x.wav":
        found = {
            u.id: (u.speaker, u.text, u.samples[0], len(u.samples)) for u in read_corpus(corpus)
        }
        assert found == {
            "x-Zoë-002": ("Zoë", "one\ntwo", RAMP[8000], 8000),
            "x-A-002": ("../A", "one\ntwo", RAMP[8000], 16000),
            "x-Zoë_2-002": ("Zoë_2", "one\ntwo", -RAMP[8000], 20000),
        }
    assert find_entries(tmp_path)[0].load(channel=1).samples[0] == -RAMP[8000]


@pytest.mark.parametrize(
    ("tiers", "cause"),
    [
        ({"words": "ah", "phones": "A"}, "an alignment and no transcript"),
        ({"Ann": " "}, "no labelled interval"),
    ],
)
def test_a_textgrid_that_is_no_transcript_leaves_the_recording_whole(tmp_path, tiers, cause):
    grid = as_textgrid([Tier(name, [Interval(0, 1, text)]) for name, text in tiers.items()], 1)
    lay(tmp_path, {"x.wav": "", "x.TextGrid": grid})
    (entry,) = find_entries(tmp_path)
    assert (entry.id, entry.part) == ("x", None)
    with pytest.raises(InputError, match=cause):
        entry.text()


def test_a_kaldi_directory_with_each_kind_of_fault(tmp_path):
    soundfile.write(tmp_path / "my take.wav", np.column_stack([RAMP, -RAMP / 2]), 16000)
    segments = {
        "first": "r 0.5 1",
        "rest": "r 1 -1 1",
        "over": "r 1.5 2.2 0",
        "late": "r 5 6",
        "backwards": "r 1 0.5",
        "lost": "q 0 1",
        "mute": "r 0 1",
    }
    files = {
        "wav.scp": "\ufeffr\tmy take.wav \r\nidle my take.wav\r\n",
        "segments": "".join(f"{name} {line}\n" for name, line in segments.items()),
        "text": "".join(f"{name} ah\n" for name in [*segments, "extra"] if name != "mute"),
        "utt2spk": "first ann\nrest rest\n",
    }
    lay(tmp_path / "data/train", files)
    entries = {entry.id: entry for entry in find_entries(tmp_path / "data/train")}
    np.testing.assert_allclose(entries["first"].load().samples, RAMP[8000:16000] / 4, atol=1e-4)
    assert [entries[name].speaker for name in ("first", "rest", "over")] == ["ann", None, None]
    np.testing.assert_allclose(entries["rest"].load().samples, -RAMP[16000:] / 2, atol=1e-4)
    np.testing.assert_array_equal(entries["over"].load().samples, RAMP[24000:])
    causes = {
        "late": "lasts 2.00 s",
        "backwards": "a later end",
        "lost": "'q' is not in wav.scp",
        "mute": "no transcript",
        "extra": "no audio",
        "idle": "no segment",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            entries[name].load()


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
def test_a_command_runs_only_when_allowed(tmp_path):
    soundfile.write(tmp_path / "x.wav", RAMP, 16000)
    command = f"touch '{tmp_path}/ran'; cat '{tmp_path}/x.wav' |"
    lay(tmp_path, {"wav.scp": f"a {command}\nb echo sorry >&2; exit 3 |\n", "text": "a ah\nb oh\n"})
    with pytest.raises(InputError, match="--allow-commands"):
        find_entries(tmp_path)[0].load()
    assert not (tmp_path / "ran").exists()
    good, bad = find_entries(tmp_path, allow_commands=True)
    np.testing.assert_array_equal(good.load().samples, RAMP)
    with pytest.raises(InputError, match="status 3: sorry"):
        bad.load()


def test_a_damaged_kaldi_directory_gives_our_own_error(tmp_path, damaged):
    soundfile.write(tmp_path / "x.wav", RAMP, 16000)
    files = {"wav.scp": "r x.wav\n", "segments": "a r 0 1\nb r 1 2 A\n", "text": "a ah\nb oh\n"}
    loaded = 0
    for name, text in files.items():
        lay(tmp_path, files)
        for content in damaged(text.encode(), 60):
            (tmp_path / name).write_bytes(content)
            with suppress(InputError):
                loaded += sum(isinstance(one.samples, np.ndarray) for one in read_corpus(tmp_path))
    assert 0 < loaded < 360
    lay(tmp_path, files)
    (tmp_path / "text").unlink()
    assert [utterance.text for utterance in read_corpus(tmp_path)] == [None, None]


def test_lhotses_kaldi_directory(corpora):
    entries = find_entries(corpora / "formats/lhotse/kaldi_dir", allow_commands=True)
    assert len(entries) == 38 and all(isinstance(entry.audio, Command) for entry in entries)
    assert (entries[1].speaker, entries[1].part.end) == ("lbi-1272-141231", 4.65)
    assert entries[1].text() == "A MAN SAID TO THE UNIVERSE SIR I EXIST"


def test_a_segment_may_name_any_channel(tmp_path):
    soundfile.write(tmp_path / "x.wav", RAMP[:, None] * [1, 0.5, 0.25, -1], 16000, "FLOAT")
    lay(tmp_path, {"wav.scp": "r x.wav\n", "segments": "a r 1 2 0\nb r 1 2 2\nc r 1 2 D\n"})
    firsts = [one.samples[0] / RAMP[16000] for one in read_corpus(tmp_path)]
    assert firsts == [1, 0.25, -1]


CUE = "1\n00:00:00,000 --> 00:00:01,000\n{}\n"


def test_which_of_several_files_is_the_transcript(tmp_path):
    alignment = as_textgrid([Tier(name, [Interval(0, 1, "x")]) for name in ("words", "phones")], 1)
    files = {
        "a.lab": "lab",
        "a.srt": CUE.format("no"),
        "b.TextGrid": alignment,
        "b.SRT": CUE.format("srt"),
        "c.en-GB.vtt": CUE.format("english"),
        "d.wav.json": '{"text": "json"}',
        "e.json": '{"camera": "left"}',
        "f.en.vtt": CUE.format("yes"),
        "f.fr.vtt": CUE.format("oui"),
        "lost.srt": CUE.format("lost"),
        "settings.json": '{"text": "no"}',
    }
    lay(tmp_path, files | {f"{name}.wav": "" for name in "abcdef"})
    entries = {entry.id: entry for entry in find_entries(tmp_path)}
    assert list(entries) == [*"abcdef", "lost"] and not entries["e"].has_transcript
    assert [entries[name].text() for name in "abcd"] == ["lab", "srt", "english", "json"]
    with pytest.raises(InputError, match=r"any of .*f\.en\.vtt, .*f\.fr\.vtt"):
        entries["f"].text()
    assert [entry.text() for entry in find_entries(tmp_path / "c.wav")] == ["english"]
    assert [entry.text() for entry in find_entries(tmp_path / "lost.srt")] == ["lost"]


def test_a_files_name_is_never_aligned_as_speech(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay(tmp_path, {"x.wav": "", "talk.srt": CUE.format("ah"), "talk.odd": "ah", "yes": "no"})
    said = {
        "talk.srt": "ah",
        "yes": "yes",
        "ANN: so. " * 99: "so. " + "ANN: so. " * 97 + "ANN: so.",
    }
    assert {text: find_entries("x.wav", text=text)[0].text() for text in said} == said
    for text, cause in {
        "talk.odd": "must be .lab",
        "a.docx": "must be",
        "b.vtt": "No such",
    }.items():
        with pytest.raises(InputError, match=cause):
            find_entries("x.wav", text=text)[0].text()
