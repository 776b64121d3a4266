"""Lexicons, grammars and language models as people have them, through the command line."""

import gzip
import json

import numpy as np
import pytest

from jaxnn import io, language
from jaxnn.io.model import MODEL


@pytest.fixture
def decode(run, tones, model_file, tmp_path):
    """Decodes "saw oh", and gives the exit status, the messages and the report's entry."""
    corpus = tones.write(tmp_path / "corpus", [tones.say(["saw", "oh"], id="a")[0]])

    def call(option, name, content):
        (tmp_path / name).write_bytes(content)
        out = tmp_path / "out"
        status, _, said = run("decode", corpus, out, "--model", model_file, option, tmp_path / name)
        entry = json.loads((out / "report.json").read_text("utf-8"))[0] if status < 2 else None
        return status, " ".join(said.split()), entry

    return call


def test_a_grammar_word_outside_the_lexicon_is_guessed_and_listed(decode, tmp_path):
    status, said, entry = decode("--grammar", "g", "public <s> = (sàw | ace)+ oh;".encode())
    assert (status, entry["guessed"]) == (0, [{"word": "sàw", "phones": "S O A"}])
    assert "sàw" in said and (tmp_path / "out" / "text").read_text("utf-8") == "a sàw oh\n"


def test_speech_outside_the_grammar_is_not_ok(decode):
    assert decode("--grammar", "g", b"easy sea\n")[2]["status"] != "ok"


def test_an_untidy_arpa_file_in_another_letter_case(decode, tmp_path):
    io.write_arpa(tmp_path / "tidy", language.word_loop(["saw", "oh", "ace"]))
    text = (tmp_path / "tidy").read_text().replace("saw", "SAW").replace("\n", " \r\n")
    assert decode("--lm", "lm.gz", gzip.compress(f"My model\n{text}".encode()))[0] == 0
    assert (tmp_path / "out" / "text").read_text() == "a saw oh\n"


def test_a_phone_that_the_model_lacks_is_named_with_its_line(decode):
    status, said, _ = decode("--lexicon", "words", b"sew S O\nzoo Z O\n")
    assert status == 2 and "line 2: the model has no phone 'Z'" in said


def test_a_phone_that_training_never_hears_is_noticed_and_finite(run, tones, tmp_path):
    corpus = tones.write(tmp_path / "corpus", tones.corpus(20, seed=1))
    lexicon = tones.write_lexicon(tmp_path / "words")
    lexicon.write_text(lexicon.read_text() + "zoo ZZ O\n")
    status, _, said = run("train", corpus, tmp_path / "m", "--lexicon", lexicon, "--recipe", "gmm")
    assert status == 0 and "ZZ" in said
    with MODEL.reading(tmp_path / "m") as stored:
        # An unused component of a mixture has a log weight of -inf, and so has a sentence's start.
        learnt = [array for name, array in stored.arrays.items() if not name.endswith("weights")]
    assert all(np.isfinite(array).all() for array in learnt)
