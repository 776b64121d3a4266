"""A user's own CTC emissions: decoded greedily or with a language model, and aligned."""

from itertools import groupby, product

import numpy as np
import pytest

from jaxnn import asr, language
from jaxnn.errors import InputError

LETTERS = ["<pad>", "<s>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ'"]
SUBWORDS = [
    "▁the",
    "▁c",
    "▁s",
    "▁on",
    "▁m",
    "▁",
    "at",
    "ll",
    *"abcdefghijklmnopqrstuvwxyz",
    "<blk>",
]
NGRAM = language.train_ngram(["the cat sat on the mat", "the cat sat", "a mat", "call on the cat"])


def spoken(words, tokens, seed=0, id=""):
    """Emissions of words that are lists of tokens, and each word's start and end."""
    random, topology = np.random.default_rng(seed), asr.Ctc.of(tokens)
    units, times = [topology.blank] * 5, []
    for word in words:
        start = len(units)
        for token in word:
            units += [tokens.index(token)] * random.integers(1, 3)
            end = len(units)
            units += [topology.blank] * random.integers(1, 3)
        times.append((0.02 * start, 0.02 * end))
        units += [topology.delimiter] * (topology.delimiter is not None) + [topology.blank] * 3
    logits = 12 * np.eye(len(tokens))[units] + random.normal(size=(len(units), len(tokens)))
    return asr.Emissions.from_ctc(logits, tokens, 0.02, id=id), times


def letters(text, **options):
    return spoken(text.upper().split(), LETTERS, **options)


def times(result):
    return [word[1:3] for word in result.words]


def test_greedy_decoding_gives_words_tokens_and_times():
    emissions, truth = letters("call the zebra", id="one")
    (result,) = asr.Decoder(LETTERS).decode([emissions])
    assert (result.id, result.status, result.text) == ("one", "ok", "CALL THE ZEBRA")
    assert "".join(phone.label for phone in result.phones) == "CALLTHEZEBRA"
    np.testing.assert_allclose(times(result), truth)
    assert min(word.confidence for word in result.words) > 0.9


def test_an_ngram_mends_an_unclear_letter_and_spells_a_clear_unknown_word():
    clear, _ = letters("the zebra sat on the mut")
    clear, unclear = clear._replace(scores=2 * clear.scores), clear.scores.copy()
    unclear[:, LETTERS.index("A")] = np.maximum(*unclear.T[[LETTERS.index(c) for c in "AU"]]) - 1
    decoder = asr.Decoder(LETTERS, NGRAM, alternatives=3)
    mended, spelt = decoder.decode([clear._replace(scores=unclear), clear])
    assert (mended.text, spelt.text) == ("the zebra sat on the mat", "the zebra sat on the mut")
    assert mended.alternatives[0].text == mended.text
    (closed,) = asr.Decoder(LETTERS, NGRAM, open_vocabulary=False).decode([clear])
    assert set(closed.text.split()) <= set(NGRAM.words)


@pytest.mark.parametrize("language_model", [None, NGRAM])
def test_subwords_in_any_segmentation(language_model):
    words = [
        ["▁the"],
        ["▁c", "at"],
        ["▁s", "a", "t"],
        ["▁on"],
        ["▁", "z", "o", "o"],
        ["▁the"],
        ["▁the"],
    ]
    emissions, truth = spoken(words, SUBWORDS)
    (result,) = asr.Decoder(SUBWORDS, language_model).decode([emissions])
    assert (result.status, result.text) == ("ok", "the cat sat on zoo the the")
    np.testing.assert_allclose(times(result), truth)
    np.testing.assert_allclose(times(asr.align_emissions(emissions, result.text)), truth)


def test_a_grammar_is_closed_and_a_lexicon_gives_its_spellings():
    emissions, _ = letters("call bob")
    grammar = language.phrase_grammar(["call rob", "call home"])
    assert asr.Decoder(LETTERS, grammar).decode([emissions])[0].text == "call rob"
    lexicon = language.Lexicon.from_entries([("Robert", "B O B |"), ("home", "H O M E |")])
    assert asr.Decoder(LETTERS, None, lexicon).decode([emissions])[0].text == "call Robert"


def test_phones_as_tokens_need_only_a_lexicon():
    phones = ["<blank>", "AH0", "B", "K", "S"]
    emissions, _ = spoken([["B", "AH0", "S"], ["S", "AH0", "K"]], phones)
    lexicon = language.Lexicon.from_entries(
        [("bus", "B AH0 S"), ("suck", "S AH0 K"), ("us", "AH0 S")]
    )
    assert asr.Decoder(phones, None, lexicon).decode([emissions])[0].text == "bus suck"
    assert asr.Decoder(phones).decode([emissions])[0].text == "B AH0 S S AH0 K"
    assert asr.align_emissions(emissions, "Bus, suck", lexicon).status == "ok"


@pytest.mark.parametrize("seed", range(4))
def test_the_search_equals_an_enumeration_of_all_frame_labellings(seed):
    tokens, ngram = "_|ab", language.train_ngram(["a ab", "aa b a", "bb ab"])
    logits = 2 * np.random.default_rng(seed).normal(size=(6, 4))
    emissions, best = asr.Emissions.from_ctc(logits, tokens, 0.02), {}
    for path in product(range(4), repeat=6):
        text = "".join(tokens[unit] for unit, _ in groupby(path) if unit)
        words = tuple(text.replace("|", " ").split())
        if set(words) <= set(ngram.words):
            extra_pauses = text.count("|") - text.count("a|") - text.count("b|")
            score = emissions.scale * emissions.scores[range(6), path].sum() - 0.7 * extra_pauses
            best[words] = max(best.get(words, -np.inf), score)
    truth = dict(zip(best, ngram.score(list(best)) + np.array([*best.values()]), strict=True))
    near = {words: score for words, score in truth.items() if score > max(truth.values()) - 4}
    decoder = asr.Decoder(tokens, ngram, open_vocabulary=False, word_weight=0, beam=np.inf)
    lattice = decoder.lattice(emissions)
    found = {tuple(lattice.words[n] for n in one): s for one, s in lattice.n_best(len(near))}
    assert found == pytest.approx(near, abs=1e-4)


def test_a_text_is_aligned_as_it_was_written():
    emissions, truth = letters("it's twenty one a cafe")
    result = asr.align_emissions(emissions, "“It’s 21, a café!”")
    assert (result.status, result.text) == ("ok", "“It’s 21, a café!”")
    np.testing.assert_allclose(times(result), [truth[0], (truth[1][0], truth[2][1]), *truth[3:]])
    wrong = asr.align_emissions(emissions, "nothing like those words")
    assert wrong.status == "doubtful" and wrong.doubts


def test_long_emissions_are_decoded_and_aligned_in_segments():
    words = np.random.default_rng(0).choice(["the", "cat", "sat", "call", "mat"], 700).tolist()
    emissions, truth = letters(" ".join(words))
    (decoded,) = asr.Decoder(LETTERS, NGRAM).decode([emissions])
    aligned = asr.align_emissions(emissions, " ".join(words[100:]))
    assert emissions.duration > 150 and decoded.text == " ".join(words)
    np.testing.assert_allclose(times(decoded), truth, atol=1e-6)
    np.testing.assert_allclose(times(aligned), truth[100:], atol=1e-6)


@pytest.mark.parametrize("language_model", [None, NGRAM])
def test_bad_emissions_cost_only_themselves(language_model):
    good, _ = letters("the cat")
    logits = (
        np.zeros((0, len(LETTERS))),
        np.full((9, len(LETTERS)), np.nan),
        12 * np.eye(30)[[0] * 9],
    )
    others = [asr.Emissions.from_ctc(one, LETTERS, 0.02) for one in logits]
    results = asr.Decoder(LETTERS, language_model).decode([*others, good])
    assert [result.status for result in results] == ["failed", "failed", "ok", "ok"]
    assert [result.text.lower() for result in results[2:]] == ["", "the cat"]


@pytest.mark.parametrize(
    ("logits", "tokens", "shift", "cause"),
    [
        (np.zeros((1, 5, 2)), "_a", 0.02, r"\[frames, 2 tokens\]"),
        (np.full((5, 2), 0.5), "_a", 0.02, "probabilities"),
        (np.zeros((5, 2)), "_a", 20, "seconds"),
        (np.zeros((5, 2)), "ab", 0.02, "blank"),
    ],
)
def test_bad_arguments_are_named(logits, tokens, shift, cause):
    with pytest.raises(InputError, match=cause):
        asr.Emissions.from_ctc(logits, tokens, shift)


@pytest.mark.parametrize("language_model", [None, NGRAM])
def test_transcribing_gives_the_words_of_decoding(language_model):
    texts = "the zebra sat on a mut", "call", "the cat sat on the gnu " * 36
    speech = [letters(text, seed=seed)[0] for seed, text in enumerate(texts)]
    noise = np.random.default_rng(0).normal(0, 3, speech[0].scores.shape).astype(np.float32)
    speech += [speech[0]._replace(scores=speech[0].scores + change) for change in (noise, np.nan)]
    decoder = asr.Decoder(LETTERS, language_model)
    assert speech[2].duration > decoder.longest_segment
    expected = [None if one.status == "failed" else one.text for one in decoder.decode(speech)]
    assert decoder.transcribe(speech) == expected and expected[-1] is None


def test_transcribing_turns_down_what_a_grammar_lacks():
    decoder = asr.Decoder(LETTERS, language.phrase_grammar(["call home"]))
    speech = [letters(text)[0] for text in ("call home", "the zebra sat")]
    assert decoder.transcribe(speech) == ["call home", ""]


@pytest.mark.parametrize(
    ("tokens", "words"),
    [
        (["the", "c", "##a", "##t", ""], [["the"], ["c", "##a", "##t"]]),
        (["<pad>", "Ġthe", "Ġc", "at", "Ã", "##"], [["Ġthe"], ["Ġc", "at"]]),
        (["<blk>", "▁the", "▁c", "at", "###"], [["▁the"], ["▁c", "at"]]),
        (["a", "-", *"|cehtz", "<BLANK>"], ["the", "cat"]),
        ([*"_|ACEHTaceht"], ["the", "cat"]),
    ],
)
def test_tokens_of_each_usual_kind(tokens, words):
    emissions, truth = spoken(words, tokens)
    closed = asr.Decoder(tokens, NGRAM, open_vocabulary=False)
    results = asr.Decoder(tokens).decode([emissions]) + closed.decode([emissions])
    for result in [*results, asr.align_emissions(emissions, "the cat")]:
        assert (result.status, result.text) == ("ok", "the cat")
        np.testing.assert_allclose(times(result), truth)


@pytest.mark.parametrize("word", [["Ġcaf", "Ã", "©"], ["Ġcaf", "Ã©"], ["▁caf", "<0xC3>", "<0xA9>"]])
def test_bytes_are_joined_into_characters(word):
    tokens = ["<blank>", *word]
    assert asr.Decoder(tokens).decode([spoken([word], tokens)[0]])[0].text == "café"


def test_a_hyphen_among_letters_is_not_taken_for_the_blank():
    with pytest.raises(InputError, match="blank"):
        asr.Ctc.of(["<unk>", "|", "-", "a"])


def test_a_tag_of_the_language_model_is_not_spelt():
    ngram = language.train_ngram(["the [noise]"] * 9 + ["a noise"])
    decoder = asr.Decoder(LETTERS, ngram)
    assert "[noise]" in ngram.words
    assert decoder.transcribe([letters("the noise")[0]]) == ["the noise"]
