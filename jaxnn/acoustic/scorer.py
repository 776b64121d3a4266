"""What scores the frames of a tied-state model: a GMM or a network."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np


class Scorer(Protocol):
    @property
    def log_priors(self) -> np.ndarray:
        """The log of each unit's share of the training frames, [units]."""

    @property
    def stride(self) -> int:
        """The frames that one row of coarse scores covers."""

    def scores(
        self,
        sequences: Sequence[np.ndarray],
        units: Sequence[np.ndarray] | None = None,
        *,
        coarse: bool = False,
    ) -> Iterator[np.ndarray]:
        """Scaled likelihoods, log p(unit | frame) - log p(unit), as [frames, units] each.

        Each sequence holds normalised log-mel frames. `units` names the columns wanted for each,
        which are then right up to a constant for each frame. `coarse` gives one row for every
        `stride` frames, which is quicker, and enough for adaptation. The work begins at once, and
        may go on in the background while the first results are in use.
        """


def log_priors_of(units: np.ndarray, num_units: int) -> np.ndarray:
    """Priors from aligned frames. Rare units get a floor, or dividing by it would favour them."""
    counts = np.bincount(units, minlength=num_units) + 0.05 * len(units) / num_units + 1
    return np.log(counts / counts.sum()).astype(np.float32)
