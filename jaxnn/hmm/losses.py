"""Sequence losses, and CTC forced alignment. Each loss is one number an item, in nats.

An item that no path explains has an infinite loss and no gradient, and leaves the others alone.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.errors import InputError
from jaxnn.hmm.builders import ctc_graph
from jaxnn.hmm.checks import Array, as_array, as_integers, check_range, check_shapes, is_on_host
from jaxnn.hmm.graph import Graph
from jaxnn.hmm.inference import log_total, viterbi
from jaxnn.nn.indexing import take_columns


class CtcAlignment(NamedTuple):
    """Where an item has no path, its score is -inf and all else is -1."""

    classes: jax.Array  # int32 [batch, frames]: a label or the blank, and -1 past the length
    starts: jax.Array  # int32 [batch, labels]: each label's first frame, and -1 past the labels
    ends: jax.Array  # int32 [batch, labels]: one past its last frame, and -1 past the labels
    score: jax.Array  # [batch]: the path's log probability


def ctc_loss(
    logits: Array, num_frames: Array, labels: Array, num_labels: Array, *, blank: int = 0
) -> jax.Array:
    """Connectionist temporal classification: the negative log probability of each item's labels.

    `logits` is [batch, frames, classes], normalised or not, and `labels` is [batch, labels].
    Two frames are too few for a repeated label, which needs a blank in between:

    >>> ctc_loss(jnp.zeros((2, 2, 3)), [2, 2], [[1, 2], [1, 1]], [2, 2]).round(2)
    Array([2.2, inf], dtype=float32)
    """
    return _ctc_loss(*_checked(logits, num_frames, labels, num_labels, blank), blank)


def ctc_align(
    logits: Array, num_frames: Array, labels: Array, num_labels: Array, *, blank: int = 0
) -> CtcAlignment:
    """The likeliest way in which any CTC model says `labels`. It takes what `ctc_loss` takes.

    >>> logits = 5 * jax.nn.one_hot(jnp.array([[0, 2, 2, 0, 1]]), 3)
    >>> alignment = ctc_align(logits, [5], [[2, 1]], [2])
    >>> alignment.starts.tolist(), alignment.ends.tolist()
    ([[1, 4]], [[3, 5]])
    """
    return _ctc_align(*_checked(logits, num_frames, labels, num_labels, blank), blank)


def mmi_loss(
    numerator: Graph, denominator: Graph, scores: Array, lengths: Array | None = None
) -> jax.Array:
    """Lattice-free maximum mutual information: the denominator's log total less the numerator's.

    `numerator` holds the right transcript and `denominator` every transcript. `scores` is [batch,
    frames, units] and need not be normalised. The loss is a negative log probability, never below
    0, when the numerator's paths are among the denominator's and have the same weights there.

    >>> from jaxnn.hmm import chain, from_dense
    >>> mmi_loss(chain([0, 1]), from_dense(np.zeros((2, 2))), jnp.zeros((1, 2, 2))).round(2)
    Array([1.39], dtype=float32)
    """
    whole, part = (log_total(graph, scores, lengths) for graph in (denominator, numerator))
    return _log_ratio(whole, part)


@jax.jit
def _log_ratio(whole: jax.Array, part: jax.Array) -> jax.Array:
    ratio = whole - part
    # Rounding can make the loss slightly negative. Raise it to 0, and keep its gradient.
    rounding = (ratio < 0) & (ratio > -1e-5 * (1 + abs(whole)))
    ratio -= jax.lax.stop_gradient(jnp.where(rounding, ratio, 0))
    return jnp.where((whole == -jnp.inf) | (part == -jnp.inf), jnp.inf, ratio)


def _checked(
    logits: Array, num_frames: Array, labels: Array, num_labels: Array, blank: int
) -> tuple[Array, Array, Array, Array]:
    logits, labels = as_array(logits), as_integers("labels", labels)
    num_frames = as_integers("num_frames", num_frames)
    num_labels = as_integers("num_labels", num_labels)
    check_shapes(
        ("logits", logits, "batch frames classes"),
        ("num_frames", num_frames, "batch"),
        ("labels", labels, "batch labels"),
        ("num_labels", num_labels, "batch"),
    )
    _, frames, classes = logits.shape
    if not 0 <= blank < classes:
        raise InputError(f"blank is {blank}, but must be from 0 to {classes - 1}")
    check_range("num_frames", num_frames, 0, frames)
    check_range("num_labels", num_labels, 0, labels.shape[1])
    if is_on_host(labels) and is_on_host(num_labels):
        wrong = np.argwhere(
            _wrong_labels(np.asarray(labels), np.asarray(num_labels), classes, blank)
        )
        if len(wrong):
            raise InputError(
                f"labels{wrong[0].tolist()} is {labels[tuple(wrong[0])]}, but must be "
                f"from 0 to {classes - 1} and not the blank, {blank}"
            )
    return logits, num_frames, labels, num_labels


def _wrong_labels(labels: Array, num_labels: Array, classes: int, blank: int) -> Array:
    counted = np.arange(labels.shape[1])[None] < num_labels[:, None]
    return counted & ((labels < 0) | (labels >= classes) | (labels == blank))


def _ctc_problem(
    logits: jax.Array, num_frames: jax.Array, labels: jax.Array, num_labels: jax.Array, blank: int
) -> tuple[jax.Array, tuple[Graph, jax.Array, jax.Array]]:
    """The log total of all sequences of classes, and the labels' graph, scores and lengths.

    Bad labels get a bad length, whose result is NaN.
    """
    wrong = _wrong_labels(labels, num_labels, logits.shape[2], blank).any(axis=1)
    wrong |= (num_labels < 0) | (num_labels > labels.shape[1])
    in_length = jnp.arange(logits.shape[1])[None, :, None] < num_frames[:, None, None]
    logits = jnp.where(in_length, logits.astype(jnp.promote_types(logits.dtype, jnp.float32)), 0)
    # A frame whose logits are all -inf must make the item impossible, and not NaN.
    top = jax.lax.stop_gradient(logits.max(axis=2, keepdims=True))
    logits -= jnp.where(top == -jnp.inf, 0, top)
    normalisers = jnp.log(jnp.exp(logits).sum(axis=2, keepdims=True) + (top == -jnp.inf))
    graph = ctc_graph(labels, num_labels, blank=blank)
    if logits.shape[2] > 4 * labels.shape[1]:  # Of a large vocabulary, keep the classes in use.
        used = jnp.pad(labels, [(0, 0), (1, 0)], constant_values=blank)
        logits = jax.vmap(take_columns)(logits, used)
        states = np.arange(graph.units.shape[1])
        columns = np.where(states % 2, states // 2 + 1, 0)
        graph = graph._replace(units=np.broadcast_to(columns, graph.units.shape))
    whole = jnp.where(in_length, normalisers, 0).sum(axis=(1, 2))
    return whole, (graph, logits, jnp.where(wrong, -1, num_frames))


@functools.partial(jax.jit, static_argnames="blank")
def _ctc_loss(
    logits: jax.Array, num_frames: jax.Array, labels: jax.Array, num_labels: jax.Array, blank: int
) -> jax.Array:
    whole, problem = _ctc_problem(logits, num_frames, labels, num_labels, blank)
    return _log_ratio(whole, log_total(*problem))


@functools.partial(jax.jit, static_argnames="blank")
def _ctc_align(
    logits: jax.Array, num_frames: jax.Array, labels: jax.Array, num_labels: jax.Array, blank: int
) -> CtcAlignment:
    whole, problem = _ctc_problem(logits, num_frames, labels, num_labels, blank)
    states, score = viterbi(*problem)
    units = ctc_graph(labels, num_labels, blank=blank).units
    classes = jnp.where(states >= 0, jnp.take_along_axis(units, states, axis=1), -1)
    rising = jnp.where(states >= 0, states, units.shape[1])
    label_states = 2 * jnp.arange(labels.shape[1]) + 1
    starts, ends = (
        jax.vmap(functools.partial(jnp.searchsorted, v=label_states, side=side))(rising)
        for side in ("left", "right")
    )
    aligned = starts < ends
    return CtcAlignment(
        classes, jnp.where(aligned, starts, -1), jnp.where(aligned, ends, -1), score - whole
    )
