"""Knowledge distillation: a network also learns the posteriors of a better one, its teacher."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from jaxnn.acoustic import Examples, Hybrid

_DRAWS = 8  # From each frame's posteriors. They take far less room than the posteriors would.


def with_teacher(
    examples: Sequence[Examples], teacher: Hybrid, heard: Sequence[Examples], seed: int = 0
) -> list[Examples]:
    """`examples` with the alignments of `heard`, and with soft targets from the teacher.

    `heard` holds the same shards in the teacher's own features, as `train_on_encoder` gives them.
    """
    taught, random = [], np.random.default_rng(seed)
    for own, other in zip(examples, heard, strict=True):
        draws = [
            _drawn(np.exp(scores + teacher.log_priors), random).repeat(teacher.stride, axis=0)
            for scores in teacher.scores(other.sequences(), coarse=True)
        ]
        soft = np.concatenate([one[:count] for one, count in zip(draws, own.lengths, strict=True)])
        taught.append(own._replace(units=other.units, soft=partial(np.asarray, soft)))
    return taught


def _drawn(posteriors: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Units [steps, draws] at evenly spaced quantiles, which is systematic sampling."""
    steps, units = posteriors.shape
    totals = np.cumsum(posteriors, dtype=np.float64)  # Through all the steps.
    edges = np.append(0, totals[units - 1 :: units])[:, None]
    quantiles = (np.arange(_DRAWS) + random.random((steps, 1))) / _DRAWS
    places = np.searchsorted(totals, edges[:-1] + quantiles * np.diff(edges, axis=0), "right")
    return (places % units).astype(np.int16)
