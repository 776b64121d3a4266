"""Forward-backward over the cuts between segments, when each cut has only a few places to fall.

The work grows with the number of segments, not with their lengths. It is too little to be worth a
compilation, so it runs in NumPy. With `hmm.posteriors` over frames, aligning a corpus took 1.18
times as long, and one clip would pay about 0.4 s to load Numba, or 6 s to compile.
"""

from collections.abc import Sequence

import numpy as np

_NEGLIGIBLE = -40.0  # A log share. Most are under it, and `exp` is slow.


def cut_posteriors(scores: Sequence[np.ndarray], slack: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For a batch: the probability of each choice of each cut, given their scores [cuts, choices].

    A cut's choices are consecutive times. A path takes one for each cut, and may shorten a segment
    by no more than its `slack` [cuts - 1]: choice `i` can be followed by `j` if `i - j <= slack`.

    >>> cut_posteriors([np.zeros((2, 2))], [np.array([0])])[0].round(2).tolist()
    [[0.67, 0.33], [0.33, 0.67]]
    """
    cuts, choices = max(map(len, scores)), scores[0].shape[1]
    padded = np.zeros((cuts, len(scores), choices))
    gaps = np.full((cuts - 1, len(scores), 1), choices)  # The padding constrains no real cut.
    for item, (own, spare) in enumerate(zip(scores, slack, strict=True)):
        padded[: len(own), item], gaps[: len(spare), item, 0] = own, spare
    # The backward pass is the forward pass on reversed arrays, so one loop does both.
    both = _arriving(np.hstack([padded, padded[::-1, :, ::-1]]), np.hstack([gaps, gaps[::-1]]))
    totals = both[:, : len(scores)] + padded + both[::-1, len(scores) :, ::-1]
    totals -= totals.max(axis=2, keepdims=True)
    shares = np.exp(totals, where=totals > _NEGLIGIBLE, out=np.zeros_like(totals))
    shares /= shares.sum(axis=2, keepdims=True)
    return [shares[: len(own), item] for item, own in enumerate(scores)]


def _arriving(scores: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The log total of all ways to reach each choice, [cuts, batch, choices]."""
    _, batch, choices = scores.shape
    latest = np.minimum(np.arange(choices) + gaps, choices - 1)
    latest += choices * np.arange(batch)[:, None]
    totals = np.zeros(scores.shape)
    for cut, sources in enumerate(latest):
        totals[cut + 1] = np.logaddexp.accumulate(totals[cut] + scores[cut], axis=1).take(sources)
    return totals
