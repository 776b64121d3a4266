from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn.errors import InputError
from jaxnn.language import perplexity, train_ngram

corpora = st.lists(st.lists(st.sampled_from("abcde"), min_size=1, max_size=8), min_size=1)


def zipf_text(num_sentences, seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 9, num_sentences)
    return [[f"w{rank}" for rank in rng.zipf(1.4, length) % 400] for length in lengths]


def textbook(sentences, order):
    """P(word | history), straight from Chen and Goodman's equations."""
    raw = Counter()
    for sentence in sentences:
        line = ("<s>", *sentence, "</s>")
        for end in range(2, len(line) + 1):
            raw.update(line[start:end] for start in range(max(0, end - order), end))
    preceded = Counter(gram[1:] for gram in raw)
    after = defaultdict(dict)
    for gram, count in raw.items():
        plain = len(gram) == order or gram[0] == "<s>"
        after[gram[:-1]][gram[-1]] = count if plain else preceded[gram]
    discounts = []
    for size in range(order):
        n = Counter(c for h, counts in after.items() if len(h) == size for c in counts.values())
        y = n[1] / (n[1] + 2 * n[2])
        discounts.append([0, *(k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3))])

    def probability(history, word):
        lower = probability(history[1:], word) if history else 1 / (len(after[()]) + 1)
        if not (counts := after.get(history)):
            return lower
        discount, count = discounts[len(history)], counts.get(word, 0)
        spare = sum(discount[min(c, 3)] for c in counts.values())
        return (count - discount[min(count, 3)] + spare * lower) / sum(counts.values())

    return probability


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_matches_the_textbook(order):
    text, held_out = zipf_text(600, seed=0), zipf_text(30, seed=1)
    probability = textbook(text, order)
    expected = []
    for sentence in held_out:
        line = ("<s>", *sentence, "</s>")
        steps = [(line[max(0, i - order + 1) : i], line[i]) for i in range(1, len(line))]
        expected.append(sum(np.log(probability(*step)) for step in steps))
    np.testing.assert_allclose(train_ngram(text, order).score(held_out), expected, rtol=1e-5)


@given(corpora, st.integers(1, 5), st.integers(1, 3), st.none() | st.integers(1, 4))
def test_every_history_sums_to_one(text, order, min_count, max_words):
    model = train_ngram(text, order, min_count=min_count, max_words=max_words)
    for history in {tuple(sentence[:size]) for sentence in text for size in range(6)}:
        last = len(history) + 1
        sentences = [history, *[(*history, word) for word in model.words]]
        scores = [model.score_tokens(model.encode([sentence]))[last] for sentence in sentences]
        assert np.isfinite(scores).all()
        assert np.exp(scores).sum() == pytest.approx(1, abs=1e-5)


def test_pruning_keeps_exactly_the_frequent_ngrams():
    text = zipf_text(600, seed=0)
    lines = [("<s>", *sentence, "</s>") for sentence in text]
    model = train_ngram(text, 4, min_count=[2, 3])
    for size, least in [(2, 2), (3, 3), (4, 3)]:
        counts = Counter(line[i : i + size] for line in lines for i in range(len(line) - size + 1))
        assert model.sizes[size - 1] == sum(count >= least for count in counts.values())
    assert model.sizes[0] == train_ngram(text).sizes[0]


def test_rare_words_become_unknown():
    model = train_ngram([["a", "a", "b"], ["A", "c"]], max_words=1)
    assert model.words == ("a", "<unk>")
    assert perplexity(model, [["a", "b", "z"]])[1:] == (1, 3, 2)


def test_an_order_beyond_the_longest_sentence_changes_nothing():
    text = [["a"], ["b"], []]
    np.testing.assert_allclose(train_ngram(text, 6).score(text), train_ngram(text, 3).score(text))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ([], {}, "no words"),
        ([[], ["<unk>"]], {}, "no words"),
        ("a b", {}, "not one string"),
        ([["<S>"]], {}, "cannot be words"),
        ([["a"]], {"order": 0}, "order"),
        ([["a"]], {"min_count": [3, 2]}, "must not fall"),
        ([["a"]], {"max_words": 0}, "at least one word"),
    ],
)
def test_refusals(text, options, cause):
    with pytest.raises(InputError, match=cause):
        train_ngram(text, **options)
