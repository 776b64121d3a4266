"""A neural language model, mixed with an n-gram."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from jaxnn.errors import InputError
from jaxnn.language.model import Sentences, as_lines
from jaxnn.language.neural import network as word_network
from jaxnn.language.neural.network import NeuralRecipe, Weights
from jaxnn.language.ngram import FIRST_WORD, START, train_ngram, trie
from jaxnn.language.ngram.model import NGram, sum_sentences

_MIN_SENTENCES = 2
_MAX_HELD_OUT = 2000  # Sentences that set the mixing weights.
# The network's weight depends on how well the n-gram knows the history, as measured by the cost of
# backing off from it. These edges sort histories into classes by that cost.
_COST_EDGES = np.array([-5, -4, -3, -2.25, -1.5, -1, -0.5])


@dataclass(frozen=True, eq=False, repr=False)
class NeuralModel:
    """A weighted sum of the probabilities that a network and an n-gram give each word.

    The network's last token stands for all the n-gram's words beyond its shortlist, which
    share its probability in proportion to their unigram probabilities.
    """

    ngram: NGram
    weights: Weights
    shares: np.ndarray  # [classes of history]: the network's share of the mixture.

    def __post_init__(self) -> None:
        if not (
            FIRST_WORD < len(self.weights.biases) <= FIRST_WORD + len(self.words)
            and self.ngram.unknown >= 0
            and self.shares.shape == (len(_COST_EDGES) + 1,)
            and ((self.shares > 0) & (self.shares < 1)).all()
        ):
            raise InputError("the neural model's parts do not fit together")
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(self.weights)):
            raise InputError("the neural model has weights that are not finite")

    @property
    def words(self) -> tuple[str, ...]:
        return self.ngram.words

    def score(self, sentences: Sentences) -> np.ndarray:
        """The natural log of each sentence's probability, its end included.

        Pass many sentences in one call: they run in batches, and each distinct history runs once.
        """
        tokens = self.ngram.encode(sentences)
        return sum_sentences(self.score_tokens(tokens), tokens)

    def score_tokens(self, tokens: np.ndarray) -> np.ndarray:
        """The natural log of the probability of each token from `ngram.encode`; 0 for START."""
        network = _network_scores(self.weights, self.ngram, tokens)
        ngram, classes = _ngram_scores(self.ngram, tokens)
        shares = self.shares[classes]
        mixed = np.logaddexp(np.log(shares) + network, np.log1p(-shares) + ngram)
        return np.where(tokens == START, 0, mixed)


def _network_scores(weights: Weights, ngram: NGram, tokens: np.ndarray) -> np.ndarray:
    rare = len(weights.biases) - 1
    unigrams = ngram.tables[0].weights
    within = unigrams[tokens] - np.logaddexp.reduce(unigrams[rare:], dtype=np.float64)
    scores = word_network.score_tokens(weights, np.minimum(tokens, rare))
    return scores + np.where(tokens >= rare, within, 0)


def _ngram_scores(ngram: NGram, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each token's score, and the class of its history."""
    scores, costs = trie.score_tokens(ngram.tables, tokens)
    return scores, np.digitize(costs, _COST_EDGES)


def train_neural(
    sentences: Sentences,
    recipe: NeuralRecipe | None = None,
    *,
    estimate: Callable[[Sentences], NGram] = train_ngram,
    seed: int = 0,
    on_progress: Callable[[int, int], None] | None = None,
) -> NeuralModel:
    """Train a network and an n-gram on the sentences, and mix them.

    A tenth of the sentences, or 2,000 at most, are kept from the network to set the mixing
    weights. `estimate` is `train_ngram` with any options. `on_progress` gets the steps done and
    the steps in all.
    """
    recipe = recipe or NeuralRecipe()
    if not all(value > 0 for value in recipe):
        raise InputError(f"every setting must be above 0: {recipe}")
    sentences = [line for line in as_lines(sentences) if line.strip()]
    if len(sentences) < _MIN_SENTENCES:
        raise InputError(f"a neural language model needs at least {_MIN_SENTENCES} sentences")
    order = np.random.default_rng(seed).permutation(len(sentences))
    split = min(_MAX_HELD_OUT, 1 + len(sentences) // 10)
    held_out, rest = ([sentences[i] for i in part] for part in np.split(order, [split]))

    ngram = estimate(sentences)
    tokens = ngram.encode(rest)
    repeated = int(np.sum(np.bincount(tokens)[FIRST_WORD:] > 1))
    rare = FIRST_WORD + min(recipe.shortlist, repeated, len(ngram.words) - 1)
    weights = word_network.fit(np.minimum(tokens, rare), rare + 1, recipe, seed, on_progress)

    # The mixing weights need an n-gram that has not seen the held-out sentences.
    blind = estimate(rest)
    tokens = blind.encode(held_out)
    used = (tokens != START) & (tokens != blind.unknown)
    network = _network_scores(weights, ngram, ngram.encode(held_out))
    scores, classes = _ngram_scores(blind, tokens)
    return NeuralModel(ngram, weights, _best_shares(network[used], scores[used], classes[used]))


def _best_shares(network: np.ndarray, ngram: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Maximise the mixture's likelihood by EM. A class with few tokens stays near the average."""
    size = len(_COST_EDGES) + 1
    shares = np.full(size, 0.5)
    odds = np.exp(np.clip(ngram - network, -50, 50))
    for _ in range(50):
        credit = 1 / (1 + odds * (1 / shares[classes] - 1))
        average = (credit.sum() + 1) / (len(credit) + 2)
        shares = (np.bincount(classes, credit, size) + 20 * average) / (
            np.bincount(classes, minlength=size) + 20
        )
    return shares
