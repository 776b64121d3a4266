"""The network of Bengio et al. 2003: the embeddings of the last few words feed an MLP.

It predicts a vector, and a token's logit is that vector's product with the token's own embedding.
Tokens are those of an n-gram, and run from the commonest to the rarest.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn import nn
from jaxnn.language.ngram import START

_SAMPLES = 512  # Tokens that stand in for the whole vocabulary in a training step.
_SCORING_BATCH = 256


class NeuralRecipe(NamedTuple):
    """The network's size and training."""

    context: int = 5  # Words of history.
    embedding: int = 128
    hidden: int = 384
    shortlist: int = 16_000  # Words with their own embedding. All rarer ones share one.
    epochs: int = 3
    learning_rate: float = 5e-3


class Weights(NamedTuple):
    embeddings: jax.Array  # [tokens, embedding]
    biases: jax.Array  # [tokens]
    layers: nn.Params

    @property
    def context(self) -> int:
        return len(self.layers[0]["weights"]) // self.embeddings.shape[1]


def initial_weights(key: jax.Array, num_tokens: int, recipe: NeuralRecipe) -> Weights:
    first, second = jax.random.split(key)
    embeddings = 0.1 * jax.random.normal(first, (num_tokens, recipe.embedding), jnp.float32)
    mlp = _mlp(recipe.context * recipe.embedding, recipe.hidden, recipe.embedding)
    return Weights(embeddings, jnp.zeros(num_tokens, jnp.float32), mlp.init(second))


def fit(
    tokens: np.ndarray,
    num_tokens: int,
    recipe: NeuralRecipe,
    seed: int,
    on_progress: Callable[[int, int], None] | None,
) -> Weights:
    """Train on running text, with a softmax over a sample of the tokens (Jean et al. 2015)."""
    import optax  # It is slow to import, and scoring does without it.

    positions, starts = _positions(tokens)
    counts = np.bincount(tokens[positions], minlength=num_tokens) + 0.5
    proposal = counts**0.6 / np.sum(counts**0.6)
    # A small text needs many steps, and a large one cannot afford to update every embedding often.
    batch_size = int(np.clip(2 ** round(np.log2(len(positions)) / 2), 32, 2048))
    steps = recipe.epochs * -(-len(positions) // batch_size)
    warm_up = 1 + steps // 50
    schedule = optax.join_schedules(
        [
            optax.linear_schedule(0, recipe.learning_rate, warm_up),
            optax.linear_schedule(recipe.learning_rate, 0, steps - warm_up),
        ],
        [warm_up],
    )

    def init(key: jax.Array) -> Weights:
        unigrams = jnp.log(counts / counts.sum()).astype(jnp.float32)
        return initial_weights(key, num_tokens, recipe)._replace(biases=unigrams)

    def prepare(text: jax.Array, batch: tuple[jax.Array, jax.Array], key: jax.Array) -> tuple:
        # Evenly spaced draws cover the common tokens in every step, which lowers the variance.
        draws = (jax.random.uniform(key) + jnp.arange(_SAMPLES)) / _SAMPLES
        samples = jnp.searchsorted(proposal.cumsum()[:-1], draws)
        expected = _SAMPLES * jnp.asarray(proposal)[samples]
        targets = text[batch[0]]
        inputs = _histories(text, *batch, recipe.context), targets, samples, expected
        return inputs, jnp.zeros_like(targets)

    trained = nn.train(
        nn.Network(init, _target_and_rest),
        init(jax.random.key(seed)),
        (positions, starts),
        optimizer=optax.adamw(schedule, b2=0.995, weight_decay=0.05, mask=_matrices),
        batch_size=batch_size,
        epochs=recipe.epochs,
        seed=seed,
        prepare=prepare,
        shared=tokens,
        on_progress=on_progress,
    )
    return trained.params


def score_tokens(weights: Weights, tokens: np.ndarray) -> np.ndarray:
    """Each token's log probability in running text, with the whole softmax; 0 for START."""
    positions, starts = _positions(tokens)
    histories = _histories(tokens, positions, starts, weights.context)
    # The sentences of an N-best list share most of their histories: run each one once.
    histories, which = np.unique(histories, axis=0, return_inverse=True)
    order = np.argsort(which.ravel())
    positions, which = positions[order], which.ravel()[order]
    embeddings, biases = np.asarray(weights.embeddings), np.asarray(weights.biases)
    scores = np.zeros(len(tokens), np.float32)
    for first in range(0, len(histories), _SCORING_BATCH):
        batch = histories.take(first + np.arange(_SCORING_BATCH), axis=0, mode="clip")
        vectors, totals = map(np.asarray, _vectors_and_totals(weights, batch))
        span = slice(*np.searchsorted(which, [first, first + _SCORING_BATCH]))
        rows, targets = which[span] - first, tokens[positions[span]]
        logits = np.vecdot(vectors[rows], embeddings[targets]) + biases[targets]
        scores[positions[span]] = logits - totals[rows]
    return scores


def _positions(tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the tokens to predict are, and where each one's sentence starts."""
    places = np.arange(len(tokens), dtype=np.int32)
    starts = np.maximum.accumulate(np.where(tokens == START, places, 0))
    return places[tokens != START], starts[tokens != START]


def _histories(tokens, positions, starts, context):  # type: ignore[no-untyped-def]
    """[positions, context], with START repeated before a sentence. For NumPy and JAX alike."""
    return tokens[(positions[:, None] - np.arange(1, context + 1)[None]).clip(starts[:, None])]


def _mlp(*sizes: int) -> nn.Network:
    return nn.mlp(sizes, activation="gelu")


def _matrices(weights: Weights) -> Weights:
    return jax.tree.map(lambda leaf: leaf.ndim == 2, weights)


def _predict(weights: Weights, embedded: jax.Array) -> jax.Array:
    """[batch, context, embedding] -> [batch, embedding]."""
    mlp = _mlp(*weights.layers[0]["weights"].shape, embedded.shape[-1])
    return mlp.apply(weights.layers, embedded.reshape(len(embedded), -1))


def _target_and_rest(weights: Weights, inputs: tuple[jax.Array, ...]) -> jax.Array:
    """[batch, 2]: the target's logit, and an estimate of the log-sum-exp of all the others."""
    histories, targets, samples, expected = inputs
    # One gather, as the gradient of each gather is an array the size of the whole table.
    rows = weights.embeddings[jnp.concatenate([targets, samples, histories.ravel()])]
    own, others, embedded = jnp.split(rows, [len(targets), len(targets) + len(samples)])
    vectors = _predict(weights, embedded.reshape(*histories.shape, -1))
    target = jnp.sum(vectors * own, axis=1) + weights.biases[targets]
    rest = vectors @ others.T + (weights.biases[samples] - jnp.log(expected))[None]
    rest = jnp.where(samples[None] == targets[:, None], -jnp.inf, rest)
    return jnp.stack([target, jax.nn.logsumexp(rest, axis=1)], axis=1)


@jax.jit
def _vectors_and_totals(weights: Weights, histories: jax.Array) -> tuple[jax.Array, jax.Array]:
    vectors = _predict(weights, weights.embeddings[histories])
    logits = vectors @ weights.embeddings.T + weights.biases[None]
    return vectors, jax.nn.logsumexp(logits.at[:, START].set(-jnp.inf), axis=1)
