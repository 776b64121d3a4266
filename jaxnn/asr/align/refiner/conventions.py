"""Where people who label one language put boundaries, beyond what its sound alone would say."""

from dataclasses import dataclass

import jax
import numpy as np

from jaxnn.acoustic.pytrees import static

_FURTHEST = 4.0  # In frames. A vowel may be held for far longer than its usual share.
_MOST_WEIGHT = 20.0
_MOST_TAKEN = 0.4  # Of the phone that a boundary moves into, so that none vanishes.


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Conventions:
    """Tables by the tree's phone numbers, with the phone before a boundary first. Times are frames.

    Between a vowel and a glide the spectrum moves smoothly, and labellers divide the two by their
    usual lengths. `pulls` says how far a boundary goes towards that point, from 0 to 1.
    """

    offsets: np.ndarray  # [phones, phones]
    pulls: np.ndarray  # [phones, phones]
    durations: np.ndarray  # [phones]
    pause_bonus: float = static(0.0)  # For each frame of a pause, so it takes a word's dying echo.
    direction_weight: float = static(0.0)  # Of change from the one phone towards the other.

    def suit(self, num_phones: int) -> bool:
        """Whether the tables are for so many phones, and all values make sense."""
        tables, weights = (self.offsets, self.pulls), (self.pause_bonus, self.direction_weight)
        return (
            all(one.shape == (num_phones, num_phones) and np.isfinite(one).all() for one in tables)
            and self.durations.shape == (num_phones,)
            and all(0 < duration < np.inf for duration in self.durations)
            and all(abs(weight) <= _MOST_WEIGHT for weight in weights)
        )

    def moves(self, phones: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """How far each of the inner `bounds` [phones + 1] is to move.

        >>> halves = Conventions(np.zeros((2, 2)), np.full((2, 2), 0.5), np.ones(2))
        >>> halves.moves(np.array([1, 1]), np.array([0.0, 12.0, 20.0])).tolist()
        [-1.0]
        """
        pairs, lengths, usual = (phones[:-1], phones[1:]), np.diff(bounds), self.durations[phones]
        before, after = lengths[:-1], lengths[1:]
        lacking = (before + after) * usual[:-1] / (usual[:-1] + usual[1:]) - before
        moves = np.clip(self.pulls[pairs] * lacking, -_FURTHEST, _FURTHEST) + self.offsets[pairs]
        moves = np.clip(moves, -_MOST_TAKEN * before, _MOST_TAKEN * after)
        return np.where(np.minimum(before, after) >= 1, moves, 0)  # No pause is opened.
