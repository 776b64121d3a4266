"""A first alignment as a chain of states, whose cuts are free to move a little."""

from typing import NamedTuple

import numpy as np

from jaxnn.acoustic.gmm import NUM_CEPSTRA, cepstra_of
from jaxnn.acoustic.tree import SILENCE, STATES_PER_PHONE
from jaxnn.asr.align.refiner.conventions import Conventions
from jaxnn.features.blocks import repeat_edges

UNMODELLED = -1  # In place of a phone number: a stretch that keeps the bounds it has.

_CHANGE_FRAMES = 3
_LOUDNESS = 0.7  # Change is measured on this power of the energies, since in logs a loud sound
# seems to change as soon as it touches the window.
_NEAR_SPEECH = 30  # Frames. Silence further from the words may be music, and unlike their pauses.
_REACH, _MOST_COST = 70, 10.0  # The most that a boundary moves: in frames, and in cost.


class Segments(NamedTuple):
    """A first alignment of one utterance."""

    frames: np.ndarray  # [frames, bins], normalised.
    phones: np.ndarray  # [phones]: the tree's numbers, or UNMODELLED.
    bounds: np.ndarray  # [phones + 1]: in frames, from 0 to their number.


class Chain(NamedTuple):
    """An utterance's states, and the times at which each cut before, between or after may fall."""

    seen: np.ndarray  # [frames, dim]
    pause: np.ndarray  # [1 + dim]: the count and the sum of the silent frames near its words.
    units: np.ndarray  # [units]: its rows of the flattened means, of which silence is the first.
    columns: np.ndarray  # [states]: each one's place in `units`.
    slack: np.ndarray  # [states]: by how many frames each may become shorter.
    first: np.ndarray  # [cuts]: their times in the first alignment.
    times: np.ndarray  # [cuts, choices], centred on those.
    weights: np.ndarray  # [cuts, choices]
    bounds: np.ndarray  # [phones + 1]: the cut for each of the alignment's bounds.
    phones: np.ndarray  # [merged]: with a pause at each end, and none twice in a row.
    edges: np.ndarray  # [merged + 1]: the cut before, between and after those.

    @classmethod
    def of(cls, alignment: Segments, trust: float, change_weight: float) -> "Chain":
        seen = cepstra_of(alignment.frames)
        phones = np.concatenate([[SILENCE], alignment.phones, [SILENCE]])
        bounds = np.concatenate([[0], alignment.bounds, [len(seen)]])
        silent = np.repeat(phones == SILENCE, np.diff(bounds))
        spoken = np.repeat(phones > SILENCE, np.diff(bounds))
        silent &= np.convolve(spoken, np.ones(2 * _NEAR_SPEECH + 1))[_NEAR_SPEECH:-_NEAR_SPEECH] > 0
        sizes = np.where(phones > SILENCE, STATES_PER_PHONE, 1)
        sizes[1:][(phones[:-1] == SILENCE) & (phones[1:] == SILENCE)] = 0  # Pauses in a row merge.
        owners, openings = np.repeat(np.arange(len(phones)), sizes), sizes.cumsum() - sizes
        said, positions = phones[owners], np.arange(len(owners)) - openings[owners]
        starts = bounds[owners] + np.diff(bounds)[owners] * positions // STATES_PER_PHONE
        first = np.append(starts, len(seen))

        reach = round(_MOST_COST / max(trust, _MOST_COST / _REACH))
        moves = np.arange(-reach, reach + 1)
        times = first[:, None] + moves[None]
        weights = _changes(alignment.frames, change_weight).take(times, mode="clip")
        weights -= (trust * np.abs(moves))[None]
        weights[:-1][positions > 0] = 0
        fixed = np.append(True, said == UNMODELLED) | np.append(said == UNMODELLED, True)
        weights[(times < 0) | (times > len(seen)) | np.outer(fixed, moves != 0)] = -np.inf
        units = np.maximum(said, SILENCE) * STATES_PER_PHONE + positions
        return cls(
            seen,
            np.append(silent.sum(), seen[silent].sum(axis=0)),
            *np.unique(units, return_inverse=True),
            np.maximum(np.diff(first) - (said > SILENCE), 0),
            first,
            times.astype(np.int32),
            weights,
            openings[1:],
            phones[sizes > 0],
            np.append(openings[sizes > 0], len(owners)),
        )

    def scores(
        self,
        centres: np.ndarray,
        scales: np.ndarray,
        sharpness: float,
        conventions: Conventions | None,
    ) -> np.ndarray:
        """What each choice adds to a path's score, [cuts, choices], given the units' `centres`."""
        seen, centres = self.seen * scales, centres * scales
        distances = (-2 * centres) @ seen.T + np.square(seen).sum(axis=1)
        distances += 1 + np.square(centres).sum(axis=1, keepdims=True)
        if conventions:
            distances[0] *= np.exp(-conventions.pause_bonus)
        # A state's score is the difference of its unit's running total between two cuts.
        running = np.zeros((len(centres), len(seen) + 1))
        np.cumsum(np.log(distances), axis=1, dtype=np.float64, out=running[:, 1:])
        ending, beginning = self._cells()
        scores = self.weights.astype(np.float64)
        scores[1:-1] += sharpness * (running.take(beginning[1:]) - running.take(ending[:-1]))
        if conventions:
            scores[self.edges[1:-1]] += conventions.direction_weight * self._advances(seen, centres)
        return scores

    def statistics(self, posteriors: np.ndarray) -> np.ndarray:
        """The expected count and sum [units, 1 + dim] of each unit's frames."""
        ending, beginning = self._cells()
        size = len(self.units) * (len(self.seen) + 1)
        steps = np.bincount(beginning.ravel(), posteriors[:-1].ravel(), size)
        steps -= np.bincount(ending.ravel(), posteriors[1:].ravel(), size)
        shares = steps.reshape(len(self.units), -1)[:, :-1].cumsum(axis=1)
        return np.column_stack([shares.sum(axis=1), shares @ self.seen])

    def medians(self, posteriors: np.ndarray) -> np.ndarray:
        """The time of each cut, with a choice's probability spread over the frame round it."""
        below = posteriors.cumsum(axis=1)
        middle = np.arange(len(below)), np.argmax(below >= 0.5, axis=1)
        times, shifts = self.times[middle], 0.5 - (below[middle] - 0.5) / posteriors[middle]
        return times + shifts * ((times > 0) & (times < len(self.seen)))

    def labelled(self, times: np.ndarray, conventions: Conventions) -> np.ndarray:
        """The times of the cuts, with those between phones moved as labellers would."""
        modelled, moved = self.phones != UNMODELLED, times.copy()
        moves = conventions.moves(np.maximum(self.phones, SILENCE), times[self.edges])
        moved[self.edges[1:-1]] += np.where(modelled[:-1] & modelled[1:], moves, 0)
        return moved

    def _advances(self, seen: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """How far the cepstra step from one phone towards the next, [inner edges, choices]."""
        middles = centres[self.columns[(self.edges[:-1] + self.edges[1:]) // 2], :NUM_CEPSTRA]
        directions = np.diff(middles, axis=0)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-6
        steps = np.diff(repeat_edges(seen[:, :NUM_CEPSTRA], 1, 1), axis=0)
        near = steps.take(self.times[self.edges[1:-1]], axis=0, mode="clip")
        return (near @ directions[:, :, None])[..., 0]

    def _cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each state may end and begin, as indices into a flat [units, frames + 1]."""
        rows, times = self.columns[:, None] * (len(self.seen) + 1), self.times
        times = np.minimum(np.maximum(times, 0), len(self.seen))
        return rows + times[1:], rows + times[:-1]


def _changes(frames: np.ndarray, weight: float) -> np.ndarray:
    """A log weight [frames + 1], from the distance between the spectra round each frame's start."""
    loudness = np.exp(np.float32(_LOUDNESS) * repeat_edges(frames, _CHANGE_FRAMES, _CHANGE_FRAMES))
    count = len(frames) + 1 + _CHANGE_FRAMES
    sums = np.sum([loudness[at : at + count] for at in range(_CHANGE_FRAMES)], axis=0)
    steps = sums[_CHANGE_FRAMES:] - sums[:-_CHANGE_FRAMES]
    changes = weight / 2 * np.log(np.einsum("fb,fb->f", steps, steps) + 1e-2)
    changes[[0, -1]] = changes.mean()  # Where a recording was cut, there is nothing to compare.
    return changes
