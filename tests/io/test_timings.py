import json
import re
import shutil
import subprocess
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn import jobs
from jaxnn.asr import Result, Span
from jaxnn.errors import InputError
from jaxnn.io import scored, timings
from jaxnn.io.textgrids import read_textgrid
from jaxnn.io.timings import Placed

TEXT = st.text(
    st.characters(codec="utf-8", exclude_characters="\0\ufeff") | st.sampled_from('%; "\n'),
    min_size=1,
)
WORDS = st.lists(TEXT.map(lambda text: "".join(text.split()) or "x"), min_size=1)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("timings") / "file"


def said(words, start=0.0, id="x"):
    spans = tuple(Span(word, start + at, start + at + 1, 0.5) for at, word in enumerate(words))
    return Result(id, duration=len(words), words=spans, phones=spans)


@given(TEXT, WORDS)
def test_any_id_and_words_read_back(path, name, words):
    result = said(words, id=name)
    path.write_bytes(timings.as_text([result]).encode())
    assert scored.read_lines(path, "first").texts == {name: result.text}
    path.write_bytes(timings.as_ctm(name, [Placed(result)], len(words))[0].encode())
    assert scored.read_ctm(path) == {name: {"1": result.text}}
    assert [word["label"] for word in json.loads(timings.as_json(result))["words"]] == words


def test_rounding_never_passes_the_end():
    result = Result("x", words=(Span("ah", 0.9996, 0.9997, 1.0),))
    assert timings.as_ctm("x", [Placed(result)], 0.9997)[0] == "x 1 0.999 0.000 ah 1.000\n"


def test_overlapping_utterances_of_one_speaker_lose_no_word(path):
    utterances = [Placed(said("ab")), Placed(said("cd", 1.5)), Placed(said("e", 2))]
    path.write_text(timings.as_textgrid(utterances, ["Ann", "Bo"], 5))
    found = {name: "".join(text for *_, text in own) for name, own in read_textgrid(path)[::2]}
    assert found == {"Ann - words": "abe", "Ann_2 - words": "cd", "Bo - words": ""}


@pytest.mark.parametrize("read", [scored.read_ctm, scored.read_lines])
def test_damage_gives_our_own_error(path, damaged, read):
    survived = 0
    for content in damaged(b";; note\na 1 0.1 0.2 ah 0.9\nb%20c 1 0.3 0.2 oh\n"):
        path.write_bytes(content)
        with suppress(InputError):
            survived += bool(read(path))
    assert 0 < survived < 150


def test_lhotses_ctm_files(corpora):
    first, second = map(scored.read_ctm, corpora.glob("formats/lhotse/*.ctm"))
    assert first == second and "".join(first["recording-1"].values()).startswith(
        "transcript of the"
    )


@pytest.mark.skipif(not shutil.which("sctk"), reason="sclite is not installed")
def test_sclite_reads_our_ctm_and_counts_as_we_do(tmp_path):
    random = np.random.default_rng(0)
    stm = text = ctm = ""
    for number in range(300):
        reference, heard = (random.choice(list("abcdef"), random.integers(1, 15)) for _ in range(2))
        stm += f"u{number:03} 1 ann 0 20 {' '.join(reference)}\n"
        text += f"u{number:03} {' '.join(reference)}\n"
        ctm += timings.as_ctm(f"u{number:03}", [Placed(said(heard))], 20)[0]
    for name, content in {"said.stm": stm, "text": text, "words.ctm": ctm}.items():
        (tmp_path / name).write_text(content)
    command = "sctk sclite -r said.stm stm -h words.ctm ctm -o rsum stdout"
    table = subprocess.check_output(command.split(), cwd=tmp_path, text=True)
    _, words, _, replaced, deleted, inserted = re.findall(r"\d+", table.partition("| Sum")[2])[:6]
    score = jobs.score(tmp_path / "text", tmp_path / "words.ctm")
    assert score[:4] == (int(words), int(replaced), int(inserted), int(deleted))
