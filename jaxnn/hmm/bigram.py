"""A backed-off bigram over units: the denominator of lattice-free MMI, at a fraction of its cost.

Graphs are summed in logs, because a state that has fallen far behind may be the only way on. In a
backed-off bigram any unit reaches any other at a bounded cost, so such a state never matters again.
Plain probabilities, scaled in each frame, are then exact to rounding however peaked the scores, and
a step is a matrix product. The backward pass is the same recursion with the arcs turned round.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from jaxnn.errors import InputError
from jaxnn.hmm import cpu
from jaxnn.hmm.checks import Array, as_array, as_integers, check_range, check_shapes
from jaxnn.hmm.query import varying_like
from jaxnn.nn.devices import FAST_PRODUCTS

_BACK_OFF = 0.02  # The share of transitions that were never seen.
_ARCS_PER_UNIT = 24
_LEAST_LOG_PRIOR = -25.0  # A lower prior could underflow float32 within two frames.


class Bigram(NamedTuple):
    """P(j | i) is the share of the arc from i to j, if any, plus `back_offs[i] * priors[j]`.

    A sequence starts with the probabilities `priors`, and can end anywhere.
    """

    sources: Array  # int32 [arcs]
    targets: Array  # int32 [arcs]
    shares: Array  # float32 [arcs]
    back_offs: Array  # float32 [units]
    priors: Array  # float32 [units]

    @classmethod
    def fit(cls, before: Array, after: Array, log_priors: Array) -> "Bigram":
        """From pairs of neighbouring units. The commonest get arcs, and the rest back off."""
        before, after = as_integers("before", before), as_integers("after", after)
        log_priors = np.asarray(log_priors)
        check_shapes(
            ("before", before, "pairs"),
            ("after", after, "pairs"),
            ("log_priors", log_priors, "units"),
        )
        size = len(log_priors)
        check_range("before", before, 0, size - 1)
        check_range("after", after, 0, size - 1)
        if not ((log_priors >= _LEAST_LOG_PRIOR) & (log_priors <= 0)).all():
            raise InputError(f"log_priors must be from {_LEAST_LOG_PRIOR} to 0: smooth the counts")
        pairs, counts = np.unique(np.asarray(before, np.int64) * size + after, return_counts=True)
        leaving = np.bincount(before, minlength=size) + 1
        kept = np.sort(np.argsort(-counts, kind="stable")[: _ARCS_PER_UNIT * size])
        sources, targets = np.divmod(pairs[kept], size)
        shares = (1 - _BACK_OFF) * counts[kept] / leaving[sources]
        floats = shares, 1 - np.bincount(sources, shares, size), np.exp(log_priors)
        return cls(*map(np.int32, (sources, targets)), *map(np.float32, floats))

    def log_total(self, scores: Array) -> jax.Array:
        """The log of the sum over all sequences, [batch], for `scores` [batch, frames, units].

        Its gradient is the posteriors of units. Frames at the end whose scores are 0 add nothing.

        >>> bigram = Bigram.fit([0, 0, 1], [0, 1, 1], np.log([0.5, 0.5]))
        >>> jnp.exp(bigram.log_total(np.log([[[1.0, 0.5]]]))).round(2).tolist()
        [0.75]
        """
        scores = as_array(scores)
        check_shapes(("scores", scores, "batch frames units"), ("priors", self.priors, "units"))
        return _log_total(self, scores)


@jax.jit
def _log_total(bigram: Bigram, scores: jax.Array) -> jax.Array:
    return _total(*varying_like((bigram, scores.astype(jnp.float32)), scores))


@jax.custom_jvp
def _total(bigram: Bigram, scores: jax.Array) -> jax.Array:
    return _solve(bigram, scores)[0]


@functools.partial(_total.defjvp, symbolic_zeros=True)
def _total_jvp(inputs: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    if not all(isinstance(tangent, SymbolicZero) for tangent in tangents[0]):
        raise InputError("a Bigram has no gradient of its own: to learn transitions, use a Graph")
    total, posteriors = _solve(*inputs)
    return total, jnp.where(total == -jnp.inf, 0, (posteriors * tangents[1]).sum((1, 2)))


def _solve(bigram: Bigram, scores: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The totals and the posteriors."""
    return jax.lax.platform_dependent(bigram, scores, cpu=cpu.solve_bigram, default=by_products)


def by_products(bigram: Bigram, scores: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For accelerators: one dense product a frame, which serves both directions at once.

    The products are in float32, but under `nn.fast_products` they round as all others do. No term
    is negative, so their errors stay small beside the sums.
    """
    precision = FAST_PRODUCTS if jax.default_matmul_precision.value == FAST_PRODUCTS else "highest"
    matrix = jnp.outer(bigram.back_offs, bigram.priors)
    matrix = matrix.at[bigram.sources, bigram.targets].add(bigram.shares)
    matrices = jnp.stack([matrix, matrix.T])
    peaks = scores.max(axis=2, keepdims=True)
    likelihoods = jnp.exp(scores - jnp.where(peaks == -jnp.inf, 0, peaks)).swapaxes(0, 1)

    def step(predicted: jax.Array, likelihoods: jax.Array) -> tuple[jax.Array, tuple]:
        values = predicted * likelihoods  # [directions, batch, units]
        masses = values.sum(axis=2, keepdims=True)
        values /= jnp.where(masses == 0, 1, masses)
        return jnp.matmul(values, matrices, precision=precision), (predicted, masses[0, :, 0])

    ends = jnp.stack([bigram.priors, jnp.ones_like(bigram.priors)])[:, None].repeat(len(scores), 1)
    both_ways = jnp.stack([likelihoods, likelihoods[::-1]], axis=1)
    _, (predicted, masses) = jax.lax.scan(step, ends, both_ways, unroll=4)
    joint = (predicted[:, 0] * predicted[::-1, 1] * likelihoods).swapaxes(0, 1)
    totals = peaks.sum(axis=(1, 2)) + jnp.log(masses).sum(axis=0)
    posteriors = joint / joint.sum(axis=2, keepdims=True)
    return totals, jnp.where(jnp.isfinite(totals)[:, None, None], posteriors, 0)
