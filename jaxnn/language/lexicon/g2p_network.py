"""The G2P network: residual convolutions over letters, trained with the CTC loss.

Words lie end to end on lines of one length, with a gap after each, and no convolution reads across
a gap. Each letter has a few output slots, since it may stand for several phones.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn import hmm, nn
from jaxnn.nn.layers import dense, drop, rms_normalise

BLANK, GAP, FIRST_PHONE = range(3)  # The output classes.
TRAINING_LINE = 32
_PLACES = 8  # Each letter's distance from the two ends of its word is embedded, up to this.
_LITTLE_WORK = 100_000  # Training on fewer letters than this takes less time than compiling.
_DILATIONS = 1, 2, 1, 3

Numbers = Sequence[int]  # A word's letters counted from 1, or its phones' classes.
Array = Any  # NumPy's or JAX's.


class Weights(NamedTuple):
    embeddings: Array  # [2 * _PLACES + 1 + letters, width]
    widen: Array  # [depth, 3 * width, hidden]
    biases: Array  # [depth, hidden]
    narrow: Array  # [depth, hidden, width]
    output: Array  # [width, slots * classes]
    output_biases: Array  # [slots, classes]

    @staticmethod
    def shapes(
        letters: int, phones: int, slots: int, width: int, hidden: int, depth: int
    ) -> list[tuple[int, ...]]:
        classes = FIRST_PHONE + phones
        blocks = [(depth, 3 * width, hidden), (depth, hidden), (depth, hidden, width)]
        ends = [(width, slots * classes), (slots, classes)]
        return [(2 * _PLACES + 1 + letters, width), *blocks, *ends]


class Plan(NamedTuple):
    """The network's size and training."""

    width: int
    hidden: int
    depth: int
    epochs: int
    batch_size: int  # In lines.
    learning_rate: float
    dropout: float

    @classmethod
    def suiting(cls, num_letters: int, effort: float) -> "Plan":
        """A plan whose work grows as the lexicon's size to the power 2/3, up to a ceiling."""
        work = effort * 350 * min(num_letters, 300_000) ** (2 / 3)  # Letters, over all epochs.
        sizes = [(_LITTLE_WORK, (32, 64, 1)), (4e6, (64, 80, 4)), (2e7, (96, 128, 5))]
        size = next((size for most, size in sizes if work < most), (128, 192, 7))
        epochs = max(1, round(work / num_letters))
        batch_size = 2 ** round(math.log2(max(2, work**0.5 / 45)))
        dropout = 0.1 if epochs > 15 and work >= _LITTLE_WORK else 0.0
        return cls(*size, epochs, batch_size, 0.012 if work < 4e6 else 0.008, dropout)


def lines_of(words: Iterable[Numbers], length: int) -> Iterator[list[Numbers]]:
    """The words in order, as many to a line as fit."""
    line: list[Numbers] = []
    used = 0
    for word in words:
        if used + len(word) >= length:
            yield line
            line, used = [], 0
        line.append(word)
        used += len(word) + 1
    if line:
        yield line


def as_inputs(lines: Sequence[Sequence[Numbers]], length: int) -> np.ndarray:
    """[lines, length, 3]: each letter (0 in a gap), and how many precede and follow in its word."""
    letters = _padded(
        [[letter for word in line for letter in (*word, 0)] for line in lines], length
    )
    places = np.arange(length)
    starts = np.maximum.accumulate(np.where(letters, -1, places), axis=1)
    stops = np.minimum.accumulate(np.where(letters, length, places)[:, ::-1], axis=1)[:, ::-1]
    return np.stack([letters, places - starts - 1, stops - places - 1], -1, dtype=np.int32).clip(0)


@jax.jit
def probabilities(weights: Weights, lines: jax.Array) -> jax.Array:
    """[lines, length, slots, classes] for what `as_inputs` gives."""
    return jax.nn.softmax(_logits(weights, lines))


def fit(
    examples: Sequence[tuple[Numbers, Numbers]],
    sizes: tuple[int, int, int],
    plan: Plan,
    seed: int,
    on_progress: Callable[[int, int], None] | None,
) -> Weights:
    """Train on pairs of letters and phones. `sizes` counts the letters, phones and slots."""
    import optax  # It is slow to import, and guessing does without it.

    random = np.random.default_rng(seed)
    words, sounds = zip(*(examples[at] for at in random.permutation(len(examples))), strict=True)
    lines, unsaid = list(lines_of(words, TRAINING_LINE)), iter(sounds)
    labels = [[label for _ in line for label in (*next(unsaid), GAP)] for line in lines]
    counts = np.array([len(row) for row in labels], np.int32)
    steps = plan.epochs * -(-len(lines) // plan.batch_size)

    if on_progress:
        on_progress(0, steps)

    def loss(logits: jax.Array, targets: tuple[jax.Array, jax.Array]) -> jax.Array:
        (said, lengths), frames = targets, logits.reshape(len(logits), -1, logits.shape[-1])
        if plan.epochs * len(lines) * TRAINING_LINE > 1.5 * _LITTLE_WORK:
            return hmm.ctc_loss(frames, np.full(len(frames), frames.shape[1]), said, lengths)
        # For little work optax's slower loss wins: it needs no Numba kernels, and JAX caches it.
        padding = np.arange(said.shape[1])[None] >= lengths[:, None]
        return optax.ctc_loss(frames.clip(-1e4), np.zeros(frames.shape[:2]), said, 1.0 * padding)

    def schedule(step: jax.Array) -> jax.Array:
        return plan.learning_rate * jnp.minimum(1, (1.01 - step / steps) / 0.7)

    stacked = optax.contrib.MuonDimensionNumbers(1, 2)
    optimizer = optax.contrib.muon(
        schedule,
        ns_steps=4,
        beta=0.9,
        weight_decay=0.1,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=Weights(None, stacked, None, stacked, None, None),  # type: ignore[arg-type]
    )
    shapes = Weights.shapes(*sizes, plan.width, plan.hidden, plan.depth)
    scales = 0.5, (3 * plan.width) ** -0.5, 0, 0.3 * plan.hidden**-0.5, 0.3 * plan.width**-0.5, 0
    start = Weights(
        *(s * random.standard_normal(n, np.float32) for s, n in zip(scales, shapes, strict=True))
    )
    # Train on one device: the batches are small, and every process has the whole lexicon.
    with jax.default_device(jax.default_device.value or jax.local_devices()[0]):
        trained = nn.train(
            nn.Network(lambda key: start, _logits, partial(_training_logits, plan.dropout)),
            start,
            (as_inputs(lines, TRAINING_LINE), (_padded(labels, counts.max()), counts)),
            optimizer=optimizer,
            loss=loss,
            batch_size=plan.batch_size,
            epochs=plan.epochs,
            seed=seed,
            on_progress=on_progress,
        )
    return Weights(*map(np.asarray, trained.params))


def _padded(rows: Sequence[Numbers], length: int) -> np.ndarray:
    return np.array([[*row, *[0] * (length - len(row))] for row in rows], np.int32)


def _logits(
    weights: Weights, lines: jax.Array, dropout: float = 0.0, key: jax.Array | None = None
) -> jax.Array:
    letters, before, after = lines.reshape(-1, 3).T
    indices = (
        2 * _PLACES + letters,
        before.clip(max=_PLACES - 1),
        (_PLACES + after).clip(max=2 * _PLACES - 1),
    )
    rows = jnp.asarray(weights.embeddings)[jnp.stack(indices)].sum(axis=0)
    for layer in range(len(weights.widen)):
        shift, seen = _DILATIONS[layer % len(_DILATIONS)], rms_normalise(rows)
        padded = jnp.pad(seen, ((shift, shift), (0, 0)))
        left = jnp.where(before[:, None] >= shift, padded[: -2 * shift], 0)
        right = jnp.where(after[:, None] >= shift, padded[2 * shift :], 0)
        widen = {"weights": weights.widen[layer], "bias": weights.biases[layer]}
        hidden = jax.nn.relu(dense(widen, jnp.concatenate([left, seen, right], axis=1)))
        rows += drop(hidden, dropout, key, layer) @ weights.narrow[layer]
    output = {"weights": weights.output, "bias": weights.output_biases.ravel()}
    logits = dense(output, rms_normalise(rows)).reshape(
        *lines.shape[:2], *weights.output_biases.shape
    )
    # Gaps, and only they, give the class GAP, which keeps each phone within its own word.
    is_gap = np.arange(logits.shape[-1])[None, None, None] == GAP
    return jnp.where((lines[..., :1, None] == 0) == is_gap, logits, -jnp.inf)


def _training_logits(
    dropout: float, weights: Weights, lines: jax.Array, key: jax.Array
) -> tuple[jax.Array, None]:
    return _logits(weights, lines, dropout, key), None
