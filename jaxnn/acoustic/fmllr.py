"""Speaker adaptation: an affine map of the frames, found by maximum likelihood (fMLLR).

Each unit has one Gaussian over a few smooth components of the spectrum and their deltas. A
speaker's map is the one under which their frames fit those Gaussians best. Which unit a frame
belongs to comes from the acoustic model's own posteriors, so no transcript and no search is needed.
The result is log-mel frames again, and a speaker who says little is left almost as they were.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from jaxnn.acoustic.mixtures import fit_mixtures
from jaxnn.acoustic.pytrees import static
from jaxnn.acoustic.scorer import Scorer
from jaxnn.features.context import host_deltas
from jaxnn.features.spectra import cosines

_COMPONENTS = 16
_ORDERS = 3  # The components, their deltas and their second deltas.
_SILENCE_WEIGHT = 0.1
_MOST_FRAMES = 6000  # Of one speaker.
_SHARED_FRAMES = 40_000
_SWEEPS = 5


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Fmllr:
    basis: np.ndarray  # [bins, components]
    targets: np.ndarray  # [units, 2, orders, components]: precisions, and means times them.
    weights: np.ndarray  # [units]: how much a frame of each unit counts.
    prior_frames: float = static(100.0)  # The weight of leaving the frames as they are.
    fewest_frames: int = static(400)  # A speaker with fewer is not adapted.
    # The frames used by each pass. The first only improves the posteriors for the second.
    pass_frames: tuple[int, ...] = static((1500, _MOST_FRAMES))
    sharpness: float = static(2.5)  # A power that brings posteriors nearer to an alignment.

    @classmethod
    def fit(
        cls,
        speakers: Sequence[Sequence[np.ndarray]],
        alignments: Sequence[Sequence[np.ndarray]],
        silent: np.ndarray,
        num_bins: int,
    ) -> tuple["Fmllr", list[np.ndarray]]:
        """The model, and the map of each speaker's sequences. `silent` is a mask over units."""
        basis = np.zeros((speakers[0][0].shape[1], _COMPONENTS), np.float32)
        basis[:num_bins] = cosines(num_bins, _COMPONENTS)
        weights = np.where(silent, _SILENCE_WEIGHT, 1).astype(np.float32)
        units = [np.concatenate(own) for own in alignments]
        seen = [_observe(own, basis) for own in speakers]

        # The part of the map that all speakers share goes into the basis, so that the identity
        # is the right prior for a new speaker.
        for _ in range(2):
            fmllr = cls(basis, _targets(seen, units, weights), weights)
            shared = fmllr._map(np.concatenate(seen), np.concatenate(units), _SHARED_FRAMES)
            turn = shared[:, :-1].T.astype(np.float32)
            basis = basis @ turn
            for own in seen:
                own[...] = own @ turn
        adapted = seen
        for _ in range(2):
            fmllr = cls(basis, _targets(adapted, units, weights), weights)
            maps = [fmllr._map(*own, _MOST_FRAMES) for own in zip(seen, units, strict=True)]
            adapted = [_mapped(own, matrix) for own, matrix in zip(seen, maps, strict=True)]
        return cls(basis, _targets(adapted, units, weights), weights), maps

    def apply(self, matrix: np.ndarray, sequences: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Sequences under a speaker's map [components, components + 1]."""
        return list(map(self.transform(matrix), sequences))

    def transform(self, matrix: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A speaker's map, as a function of log-mel frames."""
        back = np.linalg.pinv(self.basis)
        change = (matrix - np.eye(*matrix.shape)).T.astype(np.float32) @ back
        linear, shift = self.basis @ change[:-1], change[-1]
        return lambda frames: frames + frames @ linear + shift

    def adapt(self, scorer: Scorer, sequences: Sequence[np.ndarray]) -> list[np.ndarray]:
        """One speaker's sequences, as they suit the model best."""
        lengths = np.array([len(frames) for frames in sequences])
        if lengths.sum() < self.fewest_frames:
            return list(sequences)
        matrix = np.eye(_COMPONENTS, _COMPONENTS + 1)
        for most in self.pass_frames:
            room = most - (lengths.cumsum() - lengths)
            sample = [one[:left] for one, left in zip(sequences, room, strict=True) if left > 0]
            scores, expected = scorer.scores(self.apply(matrix, sample), coarse=True), []
            for frames, rows in zip(sample, scores, strict=True):
                steps = self.expected(rows + scorer.log_priors)
                expected.append(steps.repeat(scorer.stride, axis=0)[: len(frames)])
            matrix = self.estimate(sample, np.concatenate(expected))
        return self.apply(matrix, sequences)

    def expected(self, log_posteriors: np.ndarray) -> np.ndarray:
        """For each frame's posteriors of the units: its expected targets and, last, its weight."""
        shares = self.sharpness * log_posteriors
        np.exp(np.maximum(shares, -40, out=shares), out=shares)  # Subnormals are slow.
        return shares @ self._table / shares.sum(axis=1, keepdims=True)

    @cached_property
    def _table(self) -> np.ndarray:
        return np.column_stack([self.targets.reshape(len(self.weights), -1), self.weights])

    def estimate(self, sequences: Sequence[np.ndarray], expected: np.ndarray) -> np.ndarray:
        """The map for these sequences, given what is `expected` of all their frames."""
        targets = expected[:, :-1].reshape(-1, *self.targets.shape[1:])
        return _solve(_observe(sequences, self.basis), targets, expected[:, -1], self.prior_frames)

    def _map(self, seen: np.ndarray, units: np.ndarray, most: int) -> np.ndarray:
        """The map for frames whose units are known, from `most` of them at most."""
        if len(units) < self.fewest_frames:
            return np.eye(_COMPONENTS, _COMPONENTS + 1)
        some = slice(None, None, -(-len(units) // most))
        return _solve(
            seen[some], self.targets[units[some]], self.weights[units[some]], self.prior_frames
        )


def _targets(
    seen: Sequence[np.ndarray], units: Sequence[np.ndarray], weights: np.ndarray
) -> np.ndarray:
    rows = np.concatenate(seen).reshape(-1, _ORDERS * _COMPONENTS)
    _, means, variances = fit_mixtures(rows, np.concatenate(units), len(weights))
    targets = np.stack([1 / variances, means / variances], axis=1) * weights[:, None, None, None]
    return targets.reshape(-1, 2, _ORDERS, _COMPONENTS)


def _observe(sequences: Sequence[np.ndarray], basis: np.ndarray) -> np.ndarray:
    """The components of all frames, with their deltas: [frames, orders, components]."""
    seen = np.concatenate([host_deltas(frames @ basis) for frames in sequences], dtype=np.float32)
    return seen.reshape(-1, _ORDERS, basis.shape[1])


def _mapped(seen: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    mapped = (seen.reshape(-1, len(matrix)) @ matrix[:, :-1].T.astype(np.float32)).reshape(
        seen.shape
    )
    mapped[:, 0] += matrix[:, -1]
    return mapped


def _solve(seen: np.ndarray, targets: np.ndarray, weights: np.ndarray, prior: float) -> np.ndarray:
    """The likeliest map, by Gales's (1998) updates of one row at a time.

    `targets` [frames, 2, orders, components] are already multiplied by `weights` [frames].
    """
    size = seen.shape[-1]
    inputs = np.zeros((len(seen), _ORDERS, size + 1), np.float32)
    inputs[..., :-1], inputs[:, 0, -1] = seen, 1  # A shift changes no delta.
    inputs = inputs.reshape(-1, size + 1)
    precisions, pulls = (targets[:, part].reshape(-1, size) for part in range(2))
    quadratic = np.array([(inputs.T * column) @ inputs for column in precisions.T], np.float64)
    linear = (pulls.T @ inputs).astype(np.float64)
    count = _ORDERS * float(weights.sum())

    # The prior pulls the map towards the identity, with the weight of `prior` frames.
    matrix = np.eye(size, size + 1)
    stiffness = quadratic * (prior / weights.sum()) + 1e-3 * np.eye(size + 1)
    linear += np.einsum("rij,rj->ri", stiffness, matrix)
    inverses = np.linalg.inv(quadratic + stiffness)
    centres, cofactors = np.einsum("rij,rj->ri", inverses, linear), np.eye(size)
    for row in list(range(size)) * _SWEEPS:
        own = cofactors[row]  # Up to a factor: `cofactors` is the inverse of the map, transposed.
        direction = own @ inverses[row, :-1]
        a, b = direction[:-1] @ own, direction @ linear[row]
        step = (math.sqrt(b * b + 4 * a * count) - b) / (2 * a)  # The root that does not reflect.
        matrix[row] = step * direction + centres[row]
        # One row has changed, so the inverse follows by Sherman and Morrison's formula.
        overlaps = cofactors @ matrix[row, :-1]
        own = own / overlaps[row]
        cofactors -= overlaps[:, None] * own
        cofactors[row] = own
    return matrix
