"""Grow the tree that ties states, with questions found by clustering the phones themselves."""

import heapq
from dataclasses import dataclass
from itertools import count

import numpy as np

from jaxnn.acoustic.tree import LEFT, NUM_PLACES, PLACE, RIGHT, SILENCE, STATES_PER_PHONE, Tree

_PRIOR_FRAMES = 10.0  # Draws a cluster's variance towards that of all frames.
_PLACE_QUESTIONS = [[0], [1], [2], [3], [1, 3], [2, 3]]


@dataclass
class _Node:
    members: np.ndarray  # The distinct contexts that reach this node.
    question: tuple[int, np.ndarray] | None = None
    children: tuple["_Node", ...] = ()


def grow_tree(
    contexts: np.ndarray,
    observations: np.ndarray,
    num_phones: int,
    *,
    max_units: int,
    min_frames: int = 50,
) -> Tree:
    """Split states greedily by the gain in likelihood of a single Gaussian.

    `contexts` [frames, 5] is as for `Tree.units`, and `observations` is [frames, dim].
    """
    width = max(num_phones, NUM_PLACES)
    distinct, moments = _gather(contexts, observations, width)
    by_state = _sum_by(
        distinct[:, 3] * STATES_PER_PHONE + distinct[:, 4], moments, width * STATES_PER_PHONE
    ).reshape(width, STATES_PER_PHONE, -1)
    questions = {
        LEFT: _cluster_phones(by_state[:, 1:]),  # What a phone ends like colours the next one.
        RIGHT: _cluster_phones(by_state[:, :-1]),
        PLACE: np.array([np.isin(np.arange(width), places) for places in _PLACE_QUESTIONS]),
    }
    candidates: list[tuple[float, int, _Node, int, np.ndarray]] = []
    order = count()

    def consider(node: _Node) -> None:
        own = moments[node.members]
        total, best = own.sum(axis=0), None
        for topic, sets in questions.items():
            yes = sets @ _sum_by(distinct[node.members, topic], own, width)
            gains = _likelihood(yes) + _likelihood(total - yes) - _likelihood(total)
            gains[np.minimum(yes[:, 0], total[0] - yes[:, 0]) < min_frames] = 0
            if gains.max(initial=0) > (-best[0] if best else 0):
                best = -gains.max(), next(order), node, topic, sets[gains.argmax()]
        if best:
            heapq.heappush(candidates, best)

    roots = []
    for phone, state in np.ndindex(num_phones, STATES_PER_PHONE):
        roots.append(_Node(np.flatnonzero((distinct[:, 3] == phone) & (distinct[:, 4] == state))))
        if phone != SILENCE:
            consider(roots[-1])
    for _ in range(max_units - len(roots)):
        if not candidates:
            break
        _, _, node, topic, question = heapq.heappop(candidates)
        answers = question[distinct[node.members, topic]]
        node.question = topic, question
        node.children = _Node(node.members[~answers]), _Node(node.members[answers])
        for child in node.children:
            consider(child)
    return _to_arrays(roots, width)


def _gather(
    contexts: np.ndarray, observations: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct contexts, and the count, sums and squares of their standardised frames."""
    shape = (width,) * contexts.shape[1]
    codes, index = np.unique(np.ravel_multi_index(tuple(contexts.T), shape), return_inverse=True)
    sums, squares = [], []
    for column in observations.T:
        values = column.astype(np.float64)
        values = (values - values.mean()) / (values.std() + 1e-6)
        sums.append(np.bincount(index, values))
        squares.append(np.bincount(index, values**2))
    moments = np.column_stack([np.bincount(index), *sums, *squares])
    return np.column_stack(np.unravel_index(codes, shape)), moments


def _sum_by(keys: np.ndarray, moments: np.ndarray, size: int) -> np.ndarray:
    sums = np.zeros((size, moments.shape[1]))
    np.add.at(sums, keys, moments)
    return sums


def _likelihood(moments: np.ndarray) -> np.ndarray:
    """The log-likelihood of frames under their own Gaussian, less terms that splits share."""
    frames = moments[..., :1]
    sums, squares = np.split(moments[..., 1:], 2, axis=-1)
    scatter = np.maximum(squares - sums**2 / np.maximum(frames, 1), 0)
    variances = (scatter + _PRIOR_FRAMES) / (frames + _PRIOR_FRAMES)
    return -0.5 * np.sum(frames * np.log(variances) + scatter / variances, axis=-1)


def _cluster_phones(moments: np.ndarray) -> np.ndarray:
    """Every set [sets, phones] formed on the way to merging all phones, the likest first."""
    sets = list(np.eye(len(moments), dtype=bool))
    moments, members = moments.copy(), np.array(sets)
    alive = np.ones(len(moments), bool)

    def costs_of(one: int) -> np.ndarray:
        apart = _likelihood(moments) + _likelihood(moments[one])
        costs = np.where(alive, (apart - _likelihood(moments + moments[one])).sum(axis=1), np.inf)
        costs[one] = np.inf
        return costs

    costs = np.array([costs_of(phone) for phone in range(len(moments))])
    for _ in range(len(moments) - 2):
        kept, gone = divmod(int(costs.argmin()), len(costs))
        moments[kept] += moments[gone]
        members[kept] |= members[gone]
        sets.append(members[kept].copy())
        alive[gone] = False
        costs[gone] = costs[:, gone] = np.inf
        costs[kept] = costs[:, kept] = costs_of(kept)
    return np.array(sets)


def _to_arrays(roots: list[_Node], width: int) -> Tree:
    topics: list[int] = []
    questions: list[np.ndarray] = []
    children: list[list[int]] = []
    num_units = 0

    def reference(node: _Node) -> int:
        nonlocal num_units
        if node.question is None:
            num_units += 1
            return ~(num_units - 1)
        children.append([reference(child) for child in node.children])
        topics.append(node.question[0])
        questions.append(node.question[1])
        return len(topics) - 1

    firsts, references = zip(*((num_units, reference(root)) for root in roots), strict=True)
    return Tree(
        roots=np.array(references, np.int32).reshape(-1, STATES_PER_PHONE),
        topics=np.array(topics, np.int32),
        questions=np.array(questions, bool).reshape(-1, width),
        children=np.array(children, np.int32).reshape(-1, 2),
        first_units=np.array([*firsts[::STATES_PER_PHONE], num_units], np.int32),
    )
