import gzip
import lzma
from itertools import product
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxnn.errors import InputError
from jaxnn.io import arpa
from jaxnn.io.arpa import read_arpa, write_arpa
from jaxnn.language import train_ngram

TIDY = """\\data\\
ngram 1=5
ngram 2=3

\\1-grams:
-99\t<s>\t-0.5
-0.7\t</s>
-2\t<unk>
-0.4\tcafé\t-0.25
-0.6\t10

\\2-grams:
-0.1\t<s> café
-0.2\tcafé 10
-0.3\t10 </s>

\\end\\
"""
UNIGRAMS = "\\data\\\nngram 1=2\n\\1-grams:\n-0.5 a\n-0.25 b\n\\end\\"
texts = st.lists(st.lists(st.sampled_from(["a", "é", "-1", "\\end\\"]), min_size=1), min_size=1)


@pytest.fixture(scope="module", params=[0, arpa._FEW_NGRAMS], ids=["kernel", "python"])
def path(tmp_path_factory, request):
    with mock.patch.object(arpa, "_FEW_NGRAMS", request.param):
        yield tmp_path_factory.mktemp("arpa") / "lm.arpa"


def read(path, text):
    path.write_bytes(text.encode())
    return read_arpa(path)


@pytest.mark.parametrize("kind", ["iARPA", "qARPA"])
def test_irstlms_own_formats_are_refused_by_name(path, kind):
    with pytest.raises(InputError, match=f"IRSTLM's {kind} format.*compile-lm"):
        read(path, f"{kind}\n\n{TIDY}")


def assert_is_tidy(model):
    scores = model.score([["café", "10"], ["10", "café"]]) / np.log(10)
    np.testing.assert_allclose(scores, [-0.6, -0.5 - 0.6 - 0.4 - 0.25 - 0.7], rtol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        TIDY,
        "It starts at \\data\\\n\\1-grams:\np word\n\\end\\\n\n" + TIDY + "Thanks.",
        "\ufeff" + TIDY.replace("\n", "\r\n"),
        TIDY.replace("\t", "   ").replace("\n", " \n\n  ").replace("=", " = "),
        TIDY.replace("\n\n", "\n").rstrip(),
        TIDY.replace("2=3", "2=3\nngram 3=0").replace("\\end", "\\3-grams:\n\\end"),
        TIDY.replace("2=3", "2=3\nngram 3=0"),
        TIDY.replace("-2\t<unk>\n", "").replace("1=5", "1=4"),
        TIDY.replace("café", "CAFE\u0301").replace("<unk>", "<UNK>").replace("<s>", "<S>"),
        TIDY.replace("-99", "-inf").replace("-0.25", "-2.5E-1"),
    ],
    ids=range(10),
)
def test_untidy_files_give_the_same_model(path, text):
    assert_is_tidy(read(path, text))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("xz", lzma)])
def test_packed_files(tmp_path, suffix, module):
    packed = tmp_path / f"lm.arpa.{suffix}"
    packed.write_bytes(module.compress(TIDY.encode()))
    assert_is_tidy(read_arpa(packed))


def test_unigrams_without_sentence_marks(path):
    model = read(path, UNIGRAMS)
    assert model.automaton.num_states == 1
    np.testing.assert_allclose(model.score([["a", "b"], ["c"]]) / np.log(10), [-0.75, -np.inf])


def test_words_that_differ_only_in_case_merge_with_a_warning(path):
    with pytest.warns(UserWarning, match="letter case"):
        model = read(path, UNIGRAMS.replace(" b", " A"))
    assert model.words == ("a",)
    assert model.score([["a"]])[0] / np.log(10) == pytest.approx(-0.25)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\\data\\", "", "not an ARPA"),
        ("\\end\\", "", "cut short"),
        ("2=3", "2=99999999999999", "over the limit of 500,000,000"),
        ("2=3", "2=400000000", "counts 400000000 2-grams, but it holds 3"),
        ("2=3", "2=2", "counts 2 2-grams, but it holds more"),
        ("\\2-grams", "\\3-grams", r"line 12: expected \\2-grams"),
        ("café 10", "café 11", "line 14: '11' is not among the 1-grams"),
        ("café 10", "café", "line 14: expected a log probability, 2 word"),
        ("-0.2\t", "-0,2\t", "line 14: '-0,2' is not a probability"),
        ("-0.2\t", "nan\t", "line 14: 'nan' is not a probability"),
        ("-0.2\t", "0.2\t", "line 14: '0.2' is not a probability"),
    ],
)
def test_faults_are_named(path, monkeypatch, old, new, cause):
    monkeypatch.setattr(arpa, "_BLOCK_CHARACTERS", 20)
    with pytest.raises(InputError, match=f"lm.arpa: .*{cause}"):
        read(path, TIDY.replace(old, new))


@settings(max_examples=200)
@given(st.integers(0, len(TIDY)), st.integers(0, 20), st.text("\\\n -.09e<s>", max_size=3))
def test_damage_gives_a_usable_model_or_our_own_error(path, start, length, patch):
    try:
        model = read(path, TIDY[:start] + patch + TIDY[start + length :])
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert not np.isnan(model.automaton.final).any()


@given(texts, st.integers(1, 4), st.integers(1, 2))
def test_what_is_written_reads_back(path, text, order, min_count):
    model = train_ngram(text, order, min_count=min_count)
    write_arpa(path, model)
    again = read_arpa(path)
    assert (again.words, sum(again.sizes)) == (model.words, sum(model.sizes))
    np.testing.assert_allclose(again.score(text), model.score(text), rtol=1e-5)


@given(texts, st.integers(1, 5), st.integers(1, 2))
def test_kenlm_gives_the_same_scores(path, text, order, min_count):
    kenlm = pytest.importorskip("kenlm")
    model = train_ngram(text, order, min_count=min_count)
    write_arpa(path, model)
    sentences = [*text, *product(["a", "é", "unheard"], repeat=3)]
    theirs = kenlm.Model(str(path))
    expected = [theirs.score(" ".join(sentence)) for sentence in sentences]
    np.testing.assert_allclose(model.score(sentences) / np.log(10), expected, rtol=1e-5)


@pytest.mark.parametrize("name", ["test", "test_nounk", "toy0", "toy1"])
def test_kenlms_own_files(corpora, name):
    kenlm = pytest.importorskip("kenlm")
    file = corpora / "formats" / "kenlm" / f"{name}.arpa"
    if not file.exists():
        pytest.skip(f"{file} is absent")
    model, theirs = read_arpa(file), kenlm.Model(str(file))
    rows = [line.split("\t") for line in file.read_text().splitlines() if "\t" in line]
    lines = [row[1].replace("<s>", "").replace("</s>", "") for row in rows]
    lines = [" ".join(pair) for pair in product(lines, repeat=2)]
    expected = [theirs.score(line) for line in lines]
    np.testing.assert_allclose(model.score(map(str.split, lines)) / np.log(10), expected, atol=1e-4)


def test_a_preamble_that_describes_the_format(corpora):
    assert read_arpa(corpora / "an4" / "lm.arpa").sizes == (107, 1)


@pytest.mark.parametrize(
    ("before", "filler", "cause"),
    [
        ("", "\n", "limit on text"),
        ("", "x", "line of over"),
        ("\\data\\\nngram 1=99999999\n\\1-grams:\n", "-1 a\n", "limit on text"),
        (TIDY[: TIDY.index("-0.1\t")], "-1 10 10\n", "holds more"),
    ],
)
def test_a_small_file_cannot_unpack_without_end(tmp_path, monkeypatch, before, filler, cause):
    monkeypatch.setattr(arpa, "_BLOCK_CHARACTERS", 1000)
    monkeypatch.setattr(arpa, "MAX_SPARE_BYTES", 50_000)
    # Reading on to the end would find that the archive is cut short.
    (tmp_path / "lm.gz").write_bytes(gzip.compress((before + filler * 10**6).encode())[:-20])
    with pytest.raises(InputError, match=cause):
        read_arpa(tmp_path / "lm.gz")


def test_blocks_of_any_size_give_the_same_model(path, monkeypatch):
    for size in range(1, 40, 3):
        monkeypatch.setattr(arpa, "_BLOCK_CHARACTERS", size)
        assert_is_tidy(read(path, TIDY))
