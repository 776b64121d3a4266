"""Forward-backward on a chain whose states each keep to a short run of frames.

The runs differ in place and length, which suits XLA badly, and their total grows only linearly.
"""

import numba
import numpy as np

_NEVER, _NEGLIGIBLE = -1e30, -16.0  # Logs.


@numba.njit(cache=True, nogil=True, fastmath=True)
def statistics(
    seen: np.ndarray,
    centres: np.ndarray,
    changes: np.ndarray,
    opening: np.ndarray,
    homes: np.ndarray,
    limits: np.ndarray,
    sharpness: float,
    trust: float,
) -> np.ndarray:
    """The expected count and sum [states, 1 + dim] of the frames of `seen` that each state takes.

    Within its `limits`, a state scores `-sharpness log(1 + squared distance)` from its centre, less
    `trust` outside its `homes`. Entering an `opening` state at a frame adds that frame's `changes`.
    """
    count, dims = centres.shape
    bases, size = np.empty(count, np.int64), 0  # A state's values lie at its base plus the frame.
    for state in range(count):
        bases[state] = size - limits[state, 0]
        size += limits[state, 1] - limits[state, 0]
    scores, forward = np.empty(size), np.empty(size)
    for state in range(count):
        base, running = bases[state], _NEVER
        for frame in range(limits[state, 0], limits[state, 1]):
            distance = np.float32(1)
            for dim in range(dims):
                distance += (seen[frame, dim] - centres[state, dim]) ** 2
            score = -sharpness * np.log(distance)
            if not homes[state, 0] <= frame < homes[state, 1]:
                score -= trust
            if state == 0:
                running = running if frame else 0.0
            elif limits[state - 1, 0] < frame <= limits[state - 1, 1]:
                before = forward[bases[state - 1] + frame - 1]
                running = _add(running, before + opening[state] * changes[frame])
            running += score
            scores[base + frame], forward[base + frame] = score, running

    totals = np.zeros((count, 1 + dims))
    for state in range(count - 1, -1, -1):
        base, running = bases[state], _NEVER
        for frame in range(limits[state, 1] - 1, limits[state, 0] - 1, -1):
            if state == count - 1:
                running = running if frame + 1 < len(seen) else 0.0
            elif limits[state + 1, 0] <= frame + 1 < limits[state + 1, 1]:
                after = scores[bases[state + 1] + frame + 1]
                running = _add(running, after + opening[state + 1] * changes[frame + 1])
            log_share = forward[base + frame] + running - forward[-1]
            if log_share > _NEGLIGIBLE:
                share = np.exp(log_share)
                totals[state, 0] += share
                for dim in range(dims):
                    totals[state, 1 + dim] += share * seen[frame, dim]
            running += scores[base + frame]
            scores[base + frame] = running  # From here on, it holds the backward score.
    return totals


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add(one: float, other: float) -> float:
    gap = -abs(one - other)
    return max(one, other) + (np.log1p(np.exp(gap)) if gap > _NEGLIGIBLE else 0.0)
