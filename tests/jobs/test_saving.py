"""Every output format, read back by another program."""

import csv
import html
import json
import shutil
import subprocess
import unicodedata

import numpy as np
import pympi
import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn import jobs
from jaxnn.asr.results import Doubt, Result, Span
from jaxnn.io.subtitles import cues_of
from jaxnn.io.textgrids import read_textgrid
from jaxnn.io.transcripts import read_turns

ODD = ["=1+1", "-5", "@a", "<i>", "{\\an8}", "a\\Nb", "-->", "AT&T", "&lt;", '"so,"', "0:00:01,000"]
WORDS = st.lists(
    st.tuples(
        st.sampled_from([*ODD, "Well,", "it.", "1984", "é", "antidisestablishmentarianism"]),
        st.sampled_from([0, 0, 0.25, 1.5]),  # The pause before it.
        st.sampled_from([0.125, 0.5, 2]),
    ),
    min_size=1,
    max_size=25,
)


def spoken(rows, id="x"):
    words, at = [], 0.0
    for label, pause, length in rows:
        words.append(Span(label, at + pause, at := at + pause + length, 0.5))
    return Result(id, duration=at, words=tuple(words))


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


@given(WORDS)
def test_the_same_words_and_times_come_back_as_text(out, rows):
    result = spoken(rows)
    jobs.write([result], out, ["srt", "vtt", "eaf", "csv"])
    ticks = [(round(1000 * w.start), round(1000 * w.end), w.label) for w in result.words]
    assert pympi.Eaf(out / "x.eaf").get_annotation_data_for_tier("words") == ticks
    for name, plain in {
        "x.srt": lambda t: unicodedata.normalize("NFKC", t),
        "x.vtt": html.unescape,
    }.items():
        rest = ticks
        for cue in pysubs2.load(out / name, keep_html_tags=True):
            assert not set("<>{}") & set(cue.text)
            words = plain(cue.plaintext).split()
            own, rest = rest[: len(words)], rest[len(words) :]
            assert (cue.start, cue.end, words) == (own[0][0], own[-1][1], [w for *_, w in own])
        assert not rest
    with (out / "times.csv").open(encoding="utf-8", newline="") as file:
        cells = [row["word"] for row in csv.DictReader(file)]
    assert cells == ["'" * (label[0] in "=-@") + label for *_, label in ticks]


@given(WORDS)
def test_cues_are_short_and_end_at_sentences_and_pauses(rows):
    words = spoken(rows).words
    cues = list(cues_of(words))
    for cue in cues:
        lines = cue.text.split("\n")
        assert cue.end - cue.start <= 7 and len(lines) <= 2 and max(map(len, lines)) <= 42
        assert "it." not in cue.text.split()[:-1]
    after_pauses = {word.start for word, row in zip(words, rows, strict=True) if row[1] > 1}
    assert after_pauses <= {cue.start for cue in cues}


def test_a_long_sentence_is_cut_at_its_comma_and_not_after_a_title():
    text = "When Mr. Smith came home from the long trip north, he found that the house was sold."
    cues = cues_of(spoken([(word, 0, 0.25) for word in text.split()]).words)
    assert [cue.text for cue in cues] == [
        "When Mr. Smith came home\nfrom the long trip north,",
        "he found that the house was sold.",
    ]


def test_our_subtitles_are_transcripts(tmp_path):
    result = spoken([(word, 0, 1) for word in ["so", "<unk>", "{breath}", "R&D"]])
    jobs.write([result], tmp_path, ["srt", "vtt"])
    for name in "x.srt", "x.vtt":
        assert [turn.text for turn in read_turns(tmp_path / name)] == [result.text]


def test_a_row_for_each_word_and_each_phone(tmp_path):
    words = Span("so", 0, 1, 0.5), Span("so", 1, 1.5, 0.25)
    phones = Span("S", 0, 0.5, 1), Span("@U", 0.5, 1, 0), Span("S", 1, 1.5, 1)
    jobs.write([Result("=a", words=words, phones=phones)], tmp_path, "csv")
    assert (tmp_path / "times.csv").read_text().replace('"', "").splitlines() == [
        "file,speaker,word,phone,start,end,confidence",
        "'=a,,so,,0.0,1.0,0.5",
        "'=a,,so,S,0.0,0.5,1.0",
        "'=a,,so,'@U,0.5,1.0,0.0",
        "'=a,,so,,1.0,1.5,0.25",
        "'=a,,so,S,1.0,1.5,1.0",
    ]


def test_every_doubt_is_listed_worst_first_and_no_word_is_too_short(tmp_path):
    doubts = tuple(Doubt(at, at + 1.5, f'"{at}"', (at * 7 % 31) / 40) for at in range(31))
    words = Span("a", 1, 1, 0), Span("b", 1, 1.0002, 0), Span("c", 40, 40, 0)
    result = Result("x", "doubtful", "why", 40, words, doubts=doubts)
    jobs.write([result], tmp_path, ["textgrid", "eaf"])
    worst = [doubt._asdict() for doubt in sorted(doubts, key=lambda doubt: doubt.confidence)]
    assert json.loads((tmp_path / "report.json").read_text())[0]["doubts"] == worst
    with (tmp_path / "doubts.csv").open(newline="") as file:
        assert [row["reason"] for row in csv.DictReader(file)] == [one["reason"] for one in worst]
    tiers = read_textgrid(grid := tmp_path / "x.TextGrid")
    assert [tier.name for tier in tiers] == ["words", "phones", "doubts", "doubts_2"]
    assert "".join(text for *_, text in tiers[0].intervals) == "abc"
    marked = sorted(one for tier in tiers[2:] for one in tier.intervals if one.text)
    assert marked == [doubt[:3] for doubt in doubts]
    assert pympi.Eaf(tmp_path / "x.eaf").get_annotation_data_for_tier("words") == [
        (1000, 1001, "a"),
        (1001, 1002, "b"),
        (39999, 40000, "c"),
    ]
    if shutil.which("praat"):
        script, copy = tmp_path / "copy.praat", tmp_path / "copy"
        script.write_text(f'Read from file: "{grid}"\nSave as text file: "{copy}"\n')
        subprocess.run(["praat", "--no-pref-files", "--run", script], check=True)
        assert read_textgrid(copy) == tiers


def test_results_as_a_program_makes_them(tmp_path):
    words = (Span("ah", *np.float32([0.5, 1, 0.25])),)
    results = [
        Result("", words=words),
        Result("a", words=words),
        Result("a", words=(Span("oh", np.nan, 1, 1),)),
        Result("../up", words=words),
        Result.failure("lost", "no audio"),
    ]
    written = jobs.write(results, out := tmp_path / "out", ["json", "ctm", "text"])
    assert [one.id for one in written if one.status == "failed"] == ["../up", "a_2", "lost"]
    assert (out / "text").read_text() == "0 ah\na ah\n"
    assert json.loads((out / "0.json").read_text())["words"][0]["end"] == 1
    assert list(tmp_path.iterdir()) == [out]
