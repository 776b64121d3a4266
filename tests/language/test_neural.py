import numpy as np
import pytest

from jaxnn.errors import InputError
from jaxnn.language import NeuralRecipe, perplexity, train_neural

RECIPE = NeuralRecipe(context=4, embedding=16, hidden=32, shortlist=10, learning_rate=0.02)


def echoes(count, seed):
    """Sentences that end in their first word, which is too far back for a trigram to see."""
    rng = np.random.default_rng(seed)
    firsts, middles = rng.choice(list("abcdef"), count), rng.choice(list("xyz"), (count, 3))
    return [[first, *middle, first] for first, middle in zip(firsts, middles, strict=True)]


@pytest.fixture(scope="module")
def model():
    return train_neural([*echoes(800, seed=0), ["rare", "words", "here"]], RECIPE)


def test_learns_what_the_ngram_cannot(model):
    held_out = echoes(200, seed=1)
    best_possible = (6 * 3**3) ** (1 / 6)
    assert best_possible < perplexity(model, held_out).perplexity < 1.1 * best_possible
    assert perplexity(model.ngram, held_out).perplexity > 1.3 * best_possible


@pytest.mark.parametrize("history", [[], ["a", "x"], ["rare", "unheard"], list("axyzaxyz")])
def test_every_history_sums_to_one(model, history):
    sentences = [history, *[[*history, word] for word in model.words]]
    scores = [model.score_tokens(model.ngram.encode([s]))[len(history) + 1] for s in sentences]
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-5)


def test_a_score_does_not_depend_on_the_rest_of_the_batch(model):
    sentences = [[], ["UNHEARD"], *echoes(300, seed=2)]
    alone = [model.score([sentence])[0] for sentence in sentences[:20]]
    np.testing.assert_allclose(model.score(sentences)[:20], alone, rtol=1e-5)
    assert model.score([]).shape == (0,)


def test_trains_on_two_sentences_of_words_seen_once():
    text = [["hello"], ["good", "night"]]
    assert np.isfinite(train_neural(text, RECIPE).score(text)).all()


def test_refusals():
    with pytest.raises(InputError, match="at least 2 sentences"):
        train_neural([["hello"], []])
    with pytest.raises(InputError, match="above 0"):
        train_neural(echoes(9, seed=0), RECIPE._replace(epochs=0))
