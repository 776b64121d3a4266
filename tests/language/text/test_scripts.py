from dataclasses import replace
from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn import asr, io
from jaxnn.jobs import lm
from jaxnn.language import Lexicon
from jaxnn.language.text import joined, segmented, tokens_of
from jaxnn.language.text.scripts import split


@pytest.mark.parametrize(
    "line, words",
    [
        ("今天天气好。", "今天 天气 好。"),
        ("「今天」很好，好[笑]好", "「今天」 很 好， 好 [笑] 好"),
        ("コーヒーを飲む", "コーヒー を 飲 む"),
        ("กินน้ำที่บ้าน", "กิน น้ำ ที่ บ้ า น"),
        ("今天 天气很 好", "今天 天气很 好"),
        ("한국어는 띄어 쓴다, café", "한국어는 띄어 쓴다, café"),
    ],
)
def test_a_line_is_split_by_the_lexicon_and_joined_again(line, words):
    lexicon = Lexicon.from_entries((w, "x") for w in ["今天", "天气", "コーヒー", "กิน", "น้ำ"])
    assert lexicon.tokens_of(line) == words.split()
    assert joined(words.split()) == (line if "한" in line else line.replace(" ", ""))


def test_thai_clauses_keep_the_space_between_them():
    clauses = ["วันนี้อากาศดีมาก", "เราไปเดินเล่นกันไหม"]
    assert joined(clauses) == " ".join(clauses)


@given(st.text("天气กิ้ー「」。“ a1-[]", max_size=20))
def test_splitting_loses_and_adds_nothing(line):
    words = segmented(line, {"天气", "气天天"}, 3)
    assert "".join(words) == "".join(tokens_of(line)) and all(words)


@given(
    st.text("天气好", min_size=1, max_size=7), st.sets(st.text("天气好", min_size=1, max_size=3))
)
def test_no_other_split_has_fewer_unknown_characters_or_else_fewer_words(text, known):
    def cost(words):
        return sum(len(one) for one in words if one not in known), len(words)

    def splits():
        for cuts in product([False, True], repeat=len(text) - 1):
            ends = [0, *(at for at, cut in enumerate(cuts, 1) if cut), len(text)]
            words = [text[start:end] for start, end in pairwise(ends)]
            if all(len(one) == 1 or one in known for one in words):
                yield words

    assert cost(split(text, known, 3)) == min(map(cost, splits()))


def test_a_letter_keeps_its_combining_marks():
    lexicon = Lexicon.from_letters(["mɛ́", "ɛme\u0301"])
    assert lexicon.alphabet == ("m", "é", "ɛ", "ɛ́")
    assert lexicon.pronounce("ɛ́mɛ") == (("ɛ́", "m", "ɛ"),)
    assert lexicon.guesses(["mɛ̀m"]) == {"mɛ̀m": (("m", "ɛ", "m"),)}
    older = replace(lexicon, letters=frozenset("mɛ\u0301"))
    assert older.pronounce("ɛ́m") == (("ɛ", "\u0301", "m"),)


def test_a_word_is_spelt_in_lower_case_if_it_is_ever_written_so():
    assert Lexicon.from_letters(["So", "Ann", "so"]).spellings == {"so": "so", "ann": "Ann"}


def test_an_ngram_is_trained_and_measured_on_the_same_words(tmp_path):
    text, lexicon, arpa = (tmp_path / name for name in ("text", "lexicon", "lm.arpa"))
    text.write_text("今天天气好。\n天气不好\n", "utf-8")
    lexicon.write_text("今天 j i n\n天气 t i q\n", "utf-8")
    assert set(lm.train(text, arpa).words) == {*"今天气好不", "<unk>"}
    assert set(lm.train(text, arpa, lexicon=lexicon).words) == {"今天", "天气", *"好不", "<unk>"}
    assert lm.perplexity(arpa, text)[1:] == (2, 6, 0)


@pytest.mark.parametrize("has_lexicon", [True, False])
def test_a_model_learns_aligns_and_writes_text_without_spaces(tones, tmp_path, has_lexicon):
    phones = {word: own[0] for word, own in tones.lexicon.pronunciations.items()}
    signs = dict(zip(tones.lexicon.phones, "甲乙丙丁戊", strict=True))
    spelt = {word: "".join(map(signs.get, own)) for word, own in phones.items()}
    lexicon = Lexicon.from_entries((spelt[word], own) for word, own in phones.items())
    speech = [
        one._replace(text="".join(map(spelt.get, one.text.lower().split())))
        for one in tones.corpus(44, seed=1)
    ]
    recipe = replace(tones.recipe, scorer="gmm", triphones=False, adaptation=False)
    trained = asr.train(speech[:40], lexicon if has_lexicon else None, recipe=recipe).model
    io.save_model(tmp_path / "model", trained)
    model, texts = io.load_model(tmp_path / "model"), [one.text for one in speech[40:]]
    words = set(spelt.values() if has_lexicon else signs.values())
    for results in (
        asr.Aligner(model).align(speech[40:]),
        asr.Recognizer(model).recognize(speech[40:]),
    ):
        assert [result.text for result in results] == texts
        assert {word.label for result in results for word in result.words} <= words
