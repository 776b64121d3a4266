"""Diagonal Gaussian mixtures, one for each unit, trained by EM on frames aligned to units.

A Gaussian's log density is linear in (1, x, x²), and those are also its sufficient statistics.
So scoring is one matrix product, and the statistics are another.
"""

from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import cycle
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.machine import own_devices
from jaxnn.nn.indexing import add_at

_EXACT = jax.lax.Precision.HIGHEST  # The terms are large and nearly cancel.
_TILE, _TILES_PER_CALL = 64, 256
_PRIOR_FRAMES = 20.0  # The weight of the pooled variance, and of a mean that is being tuned.
_FRAMES_PER_GAUSSIAN = 40
_SPLIT_DISTANCE = 0.3  # In standard deviations.


class Mixtures(NamedTuple):
    """A unit with few frames leaves components unused, with a log weight of -inf."""

    log_weights: np.ndarray  # [units, components]
    means: np.ndarray  # [units, components, dim]
    variances: np.ndarray  # [units, components, dim]

    def coefficients(self) -> np.ndarray:
        """What multiplies (1, x, x²) in each weighted log density: [units, components, terms]."""
        means, variances = self.means, self.variances
        constant = np.sum(np.log(2 * np.pi * variances) + means**2 / variances, axis=-1)
        terms = [(self.log_weights - constant / 2)[..., None], means / variances, -0.5 / variances]
        return np.concatenate(terms, axis=-1, dtype=np.float32)


def log_likelihoods(coefficients: jax.Array, observations: jax.Array) -> jax.Array:
    """log p(observation | unit), as [frames, units], for `observations` [frames, dim].

    `coefficients` is transposed to [components, terms, units]. With a product for each component,
    their sum fuses into one pass, which is far faster than a reduction over an axis.
    """
    terms = _terms(observations)
    densities = [jnp.matmul(terms, own[1:], precision=_EXACT) + own[:1] for own in coefficients]
    top = reduce(jnp.maximum, densities)
    return top + jnp.log(sum(jnp.exp(one - top) for one in densities)) if densities[1:] else top


def fit_mixtures(
    observations: np.ndarray,
    units: np.ndarray,
    num_units: int,
    *,
    start: Mixtures | None = None,
    components: int = 1,
    iterations: int = 3,
    shared_variance: bool = False,
) -> Mixtures:
    """Fit each unit's mixture to its frames, doubling its Gaussians up to `components`.

    Each size gets `iterations` of EM. A unit with no frames gets the mean of all frames.
    """
    tiles: Iterable[tuple[jax.Array, ...]] = _tile(observations, units, num_units)
    if components > 1 or start:  # One pass needs no copy of all the frames.
        tiles = list(tiles)
    counts = np.bincount(units, minlength=num_units)
    ones = np.ones((num_units, 1, observations.shape[1]), np.float32)
    mixtures = start or Mixtures(np.zeros((num_units, 1), np.float32), 0 * ones, ones)
    while True:
        size = mixtures.log_weights.shape[1]
        for _ in range(iterations if size > 1 else 1):
            mixtures = _maximise(_statistics(mixtures, tiles), shared_variance)
        if 2 * size > components:
            return mixtures
        mixtures = _split(mixtures, counts)


def tune_mixtures(mixtures: Mixtures, observations: np.ndarray, units: np.ndarray) -> Mixtures:
    """Move each mean towards new frames, as far as their number warrants (MAP adaptation)."""
    statistics = _statistics(mixtures, _tile(observations, units, len(mixtures.means)))
    counts, sums = statistics[..., :1], statistics[..., 1 : 1 + observations.shape[1]]
    means = (sums + _PRIOR_FRAMES * mixtures.means) / (counts + _PRIOR_FRAMES)
    return mixtures._replace(means=means.astype(np.float32))


def _terms(observations: jax.Array) -> jax.Array:
    return jnp.concatenate([observations, observations**2], axis=-1)


def _tile(
    observations: np.ndarray, units: np.ndarray, num_units: int
) -> Iterator[tuple[jax.Array, ...]]:
    """Sort the frames into tiles of one unit each, so that no frame meets another's Gaussians.

    The devices take turns to hold a call's worth of tiles.
    """
    counts = np.bincount(units, minlength=num_units)
    sizes = -(-counts // _TILE)
    total = -(-sizes.sum() // _TILES_PER_CALL) * _TILES_PER_CALL
    padding = sizes * _TILE - counts
    slots = np.arange(len(units)) + np.repeat(np.cumsum(padding) - padding, counts)
    rows = np.full(total * _TILE, -1)
    rows[slots] = np.argsort(units, kind="stable")
    owners = np.resize(np.repeat(np.arange(num_units, dtype=np.int32), sizes), total)
    calls = rows.reshape(-1, _TILES_PER_CALL, _TILE), owners.reshape(-1, _TILES_PER_CALL)
    for call, owner, device in zip(*calls, cycle(own_devices()), strict=False):
        yield jax.device_put((observations[call], call >= 0, owner), device)


def _statistics(mixtures: Mixtures, tiles: Iterable[tuple[jax.Array, ...]]) -> np.ndarray:
    """Each Gaussian's expected count, sums and squares, [units, components, terms]."""
    host = mixtures.coefficients()
    coefficients = {device: jax.device_put(host, device) for device in own_devices()}
    totals = {device: jax.device_put(np.zeros_like(host), device) for device in coefficients}
    for call in tiles:
        device = call[0].device
        totals[device] = _accumulate(totals[device], coefficients[device], *call)
    return np.array(jax.device_get(list(totals.values())), np.float64).sum(axis=0)


@partial(jax.jit, donate_argnums=0)
def _accumulate(
    totals: jax.Array,
    coefficients: jax.Array,
    observations: jax.Array,
    present: jax.Array,
    owners: jax.Array,
) -> jax.Array:
    own, terms = coefficients[owners], _terms(observations)
    densities = jnp.einsum("nct,nft->ncf", own[..., 1:], terms, precision=_EXACT) + own[..., :1]
    shares = jax.nn.softmax(densities, axis=1) * present[:, None]
    sums = jnp.einsum("ncf,nft->nct", shares, terms, precision=_EXACT)
    sums = jnp.concatenate([shares.sum(-1, keepdims=True), sums], axis=-1)
    return add_at(totals, owners, sums)


def _maximise(statistics: np.ndarray, shared_variance: bool) -> Mixtures:
    counts = statistics[..., :1]
    sums, squares = np.split(statistics[..., 1:], 2, axis=-1)
    overall = sums.sum(axis=(0, 1)) / counts.sum()
    means = (sums + 1e-3 * overall) / (counts + 1e-3)
    scatter = np.maximum(squares - 2 * means * sums + counts * means**2, 0)
    pooled = scatter.sum(axis=(0, 1)) / counts.sum() + 1e-6
    if shared_variance:
        variances = np.broadcast_to(pooled, means.shape)
    else:
        variances = (scatter + _PRIOR_FRAMES * pooled) / (counts + _PRIOR_FRAMES)
    weights = counts[..., 0]
    heaviest = np.arange(weights.shape[1]) == weights.argmax(axis=1)[:, None]
    weights = np.where(heaviest, weights + 1e-9, np.where(weights < 2, 0, weights))
    with np.errstate(divide="ignore"):
        log_weights = np.log(weights / weights.sum(axis=1, keepdims=True))
    return Mixtures(*(array.astype(np.float32) for array in (log_weights, means, variances)))


def _split(mixtures: Mixtures, counts: np.ndarray) -> Mixtures:
    """Twice the components. Each Gaussian with frames enough becomes two, a little apart."""
    log_weights, means, variances = mixtures
    splits = np.exp(log_weights) * counts[:, None] >= 2 * _FRAMES_PER_GAUSSIAN
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), means.shape)
    shifts = _SPLIT_DISTANCE * np.sqrt(variances) * signs * splits[..., None]
    halved = log_weights - np.float32(np.log(2))
    return Mixtures(
        np.hstack([np.where(splits, halved, log_weights), np.where(splits, halved, -np.inf)]),
        np.hstack([means + shifts, means - shifts]),
        np.hstack([variances, variances]),
    )
