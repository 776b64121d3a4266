"""`spot`, and `decode --format lattice`."""

import csv

import numpy as np
import pytest
import soundfile

from jaxnn import io


def test_spot_lists_hits_and_keeps_what_is_the_user_s(run, tones, model_file, tmp_path):
    utterance, times = tones.say(["saw", "easy", "oh", "ace"], id="=talk")
    corpus, out, keywords = (
        tones.write(tmp_path / "in", [utterance]),
        tmp_path / "out",
        tmp_path / "k",
    )
    (corpus / "broken.wav").write_bytes(b"RIFF")
    keywords.write_text("-Easy\noh ace\nace oh\n")
    arguments = "spot", corpus, out, "--keywords", keywords, "--model", model_file
    status, _, messages = run(*arguments)
    assert status == 1 and "Hits: 2" in messages and "failed: broken" in messages
    rows = list(csv.DictReader((out / "hits.csv").read_text().splitlines()))
    assert [row["keyword"] for row in rows] == ["'-Easy", "oh ace"] and rows[0]["file"] == "'=talk"
    found = [float(row[edge]) for row in rows for edge in ("start", "end")]
    assert found == pytest.approx([*times[1], times[2][0], times[3][1]], abs=0.05)

    keywords.write_text("ace oh\n")
    run(*arguments)
    assert (out / "hits.csv").read_text() == "file,speaker,keyword,start,end,confidence\n"
    (out / "hits.csv").write_text("mine")
    assert run(*arguments)[0] == 2 and (out / "hits.csv").read_text() == "mine"


def test_decode_writes_one_lattice_for_each_utterance(run, tones, model_file, tmp_path):
    long = tones.say(["saw", "easy", "oh", "ace"] * 24, id="long")[0]
    corpus, out = tones.write(tmp_path / "in", [long]), tmp_path / "out"
    soundfile.write(corpus / "silent.wav", np.zeros(8000), 16000)
    assert run("decode", corpus, out, "--model", model_file, "--format", "lattice")[0] == 0
    lattice = io.read_lattice(out / "long.slf")
    assert f"long {lattice.sentences(1)[0].text}\nsilent\n" == (out / "text").read_text()
    assert 40 < lattice.times[-1] == pytest.approx(len(long.samples) / 16000, abs=0.02)
    assert io.read_lattice(out / "silent.slf").best_words() == []
