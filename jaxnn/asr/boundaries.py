"""Where the boundaries fall, once the phones and their rough places are known.

A model that is trained to tell phones apart is free to move their boundaries, and does: a wide
context or a broad variance lets one phone take the start of the next. So a second pass places them
with a model too plain to do that. Each state of a phone is one point in cepstral space, all share
one spread, and a boundary is drawn to where the spectrum changes fastest. A boundary is its mean
over all paths near the first one, which is finer than a frame.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnn.acoustic.gmm import NUM_CEPSTRA, observations
from jaxnn.acoustic.tree import SILENCE, STATES_PER_PHONE
from jaxnn.asr.boundary_kernel import statistics
from jaxnn.features.blocks import repeat_edges

UNMODELLED = -1  # In place of a phone number: a stretch that keeps the bounds it has.

_PASSES, _TIED_PASSES = 10, 3  # In the first few, a phone's states and its relatives are one.
_PRIOR_FRAMES = 30.0  # The weight of a phone's relatives, and of the usual silence.
_SLOPE_WEIGHT = 2.5  # Deltas say little of the speaker, and much of where a phone begins.
_SPREAD, _SHARPNESS = 40.0, 3.2  # Of the heavy-tailed density round each point.
_CHANGE_FRAMES, _CHANGE_WEIGHT = 3, 2.5
_LOUDNESS = 0.5  # Change is measured nearer to loudness than logs are, since loud sounds smear.
_REACH, _MOST_COST = 80, 10.0  # A boundary moves no more frames, nor further than that costs.
_MOST_TRUST, _HALF_TRUST_FRAMES = 0.7, 10_000
_LETTERS = re.compile(r"[A-Za-z]+|[^\W\d_]")  # An ASCII name, or one other letter.


class Segments(NamedTuple):
    """A first alignment of one utterance."""

    frames: np.ndarray  # [frames, bins]: normalised, and not adapted.
    phones: np.ndarray  # [phones]: the tree's numbers, or UNMODELLED.
    bounds: np.ndarray  # [phones + 1]: in frames, from 0 to their number.


class Placer(NamedTuple):
    """The model of the second pass."""

    means: np.ndarray  # [phones, STATES_PER_PHONE, dim]. Silence uses only its first state.
    scales: np.ndarray  # [dim]: what makes distances comparable.
    trust: float  # The cost of each frame that changes phone from the first alignment.

    @classmethod
    def fit(cls, alignments: Sequence[Segments], labels: Sequence[str], trust: float) -> "Placer":
        """Train by EM from first alignments. `labels` are those of the phones after silence."""
        chain, family = _Chain.of(alignments, trust), families(labels)
        squares = np.einsum("fd,fd->d", chain.seen, chain.seen, dtype=np.float64)
        weights = np.where(np.arange(len(squares)) < NUM_CEPSTRA, 1, _SLOPE_WEIGHT) / _SPREAD
        totals = chain.first_statistics()
        for done in range(_PASSES):
            by_unit = np.zeros((len(family), STATES_PER_PHONE, totals.shape[1]))
            np.add.at(by_unit, np.divmod(chain.units, STATES_PER_PHONE), totals)
            means = _smoothed(by_unit, family, tied=done < _TIED_PASSES).astype(np.float32)
            centres = chain.centres(means)
            scatter = squares + np.sum(centres * (totals[:, :1] * centres - 2 * totals[:, 1:]), 0)
            scales = np.sqrt(weights / (scatter / len(chain.seen) + 1e-6)).astype(np.float32)
            placer = cls(means, scales, trust)
            totals = chain.statistics(placer)
        return placer

    def place(self, alignments: Sequence[Segments]) -> list[np.ndarray]:
        """Better bounds for each alignment, in frames, to a tenth of one.

        Silence that the first alignment missed at either end is left outside the bounds, and a
        pause may shrink to nothing.
        """
        if not alignments:
            return []
        chain = _Chain.of(alignments, self.trust)
        lengths = np.bincount(chain.owners, chain.statistics(self)[:, 0], chain.num_phones)
        ends = np.cumsum([len(one.phones) + 2 for one in alignments])
        return [
            np.clip(own[:-1].cumsum() - 1, 0, len(one.frames)).round(1)
            for one, own in zip(alignments, np.split(lengths, ends[:-1]), strict=True)
        ]


def trust_for(frames_per_phone: float) -> float:
    """The more speech there is of each phone, the better a first alignment is."""
    return _MOST_TRUST * frames_per_phone / (frames_per_phone + _HALF_TRUST_FRAMES)


def families(labels: Sequence[str]) -> np.ndarray:
    """A number for silence and for each phone, shared by those that differ only in their marks.

    >>> families(["t", "tʰ", "t͡s", "ⁿd", "d:", "ã", "a1", "AA", "AE"]).tolist()
    [0, 1, 1, 1, 2, 2, 3, 3, 4, 5]
    """
    numbers: dict[str, int] = {}
    return np.array([0, *(numbers.setdefault(_base(one), len(numbers) + 1) for one in labels)])


def _base(label: str) -> str:
    letters = _LETTERS.findall(unicodedata.normalize("NFD", label))
    return next((one for one in letters if unicodedata.category(one[0]) != "Lm"), label)


class _Chain(NamedTuple):
    """Utterances laid end to end, as one chain of states."""

    seen: np.ndarray  # [frames, dim]
    changes: np.ndarray  # [frames]: the log weight of a phone's beginning there.
    units: np.ndarray  # [states]: a row of the flattened means.
    owners: np.ndarray  # [states]: the phone of the chain.
    utterances: np.ndarray  # [states]
    homes: np.ndarray  # [states, 2]: the frames of its phone in the first alignment.
    limits: np.ndarray  # [states, 2]: the frames that it may take.
    pauses: np.ndarray  # [utterances, 1 + dim]: the count and the sum of silent frames.
    num_phones: int

    @classmethod
    def of(cls, alignments: Sequence[Segments], trust: float) -> "_Chain":
        alignments = [_between_pauses(one) for one in alignments]
        reach = round(_MOST_COST / max(trust, _MOST_COST / _REACH))
        seen = observations([one.frames for one in alignments])
        phones = np.concatenate([one.phones for one in alignments])
        lengths = np.concatenate([np.diff(one.bounds) for one in alignments])
        utterances = np.repeat(np.arange(len(seen)), [len(one.phones) for one in alignments])
        bounds = np.append(0, lengths.cumsum())
        fixed = np.diff(utterances, prepend=-1, append=-1) != 0
        fixed[:-1] |= phones == UNMODELLED
        fixed[1:] |= phones == UNMODELLED
        earliest = np.maximum.accumulate(np.where(fixed, bounds, bounds - reach))
        latest = np.minimum.accumulate(np.where(fixed, bounds, bounds + reach)[::-1])[::-1]

        sizes = np.minimum(np.where(phones > SILENCE, STATES_PER_PHONE, 1), lengths)
        owners = np.repeat(np.arange(len(phones)), sizes)
        positions = np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]
        silent = [np.repeat(one.phones == SILENCE, np.diff(one.bounds)) for one in alignments]
        return cls(
            seen=np.concatenate(seen),
            changes=np.concatenate([_changes(one.frames) for one in alignments]),
            units=np.maximum(phones, SILENCE)[owners] * STATES_PER_PHONE + positions,
            owners=owners,
            utterances=utterances[owners],
            homes=np.column_stack([bounds[:-1], bounds[1:]])[owners],
            limits=np.column_stack([earliest[:-1], latest[1:]])[owners],
            pauses=np.array([[m.sum(), *(m @ rows)] for m, rows in zip(silent, seen, strict=True)]),
            num_phones=len(phones),
        )

    def centres(self, means: np.ndarray) -> np.ndarray:
        """The point of each state, [states, dim]. Each utterance has a silence of its own."""
        centres = means.reshape(-1, means.shape[2])[self.units]
        silent = self.units == SILENCE
        centres[silent] = _shrunk(self.pauses, means[SILENCE, 0])[self.utterances[silent]]
        return centres

    def first_statistics(self) -> np.ndarray:
        """As `statistics`, for the first alignment with each phone all in its first state."""
        totals = np.zeros((len(self.units), 1 + self.seen.shape[1]))
        first = self.units % STATES_PER_PHONE == 0
        starts, ends = self.homes[first].T
        totals[first] = np.column_stack([ends - starts, np.add.reduceat(self.seen, starts)])
        return totals

    def statistics(self, placer: Placer) -> np.ndarray:
        """The expected count and sum [states, 1 + dim] of each state's frames."""
        means, scales, trust = placer
        points = self.seen * scales, self.centres(means) * scales
        opening = self.units % STATES_PER_PHONE == 0
        totals = statistics(
            *points, self.changes, opening, self.homes, self.limits, _SHARPNESS, float(trust)
        )
        return totals / np.append(1, scales)


def _between_pauses(alignment: Segments) -> Segments:
    """With one more frame of pause at each end. The first of a run of pauses takes all of it."""
    frames, phones, bounds = alignment
    phones = np.concatenate([[SILENCE], phones, [SILENCE]])
    bounds = np.concatenate([[0], bounds + 1, [len(frames) + 2]])
    bounds[1:-1][(phones[:-1] == SILENCE) & (phones[1:] == SILENCE)] = bounds[-1]
    return Segments(repeat_edges(frames, 1, 1), phones, np.minimum.accumulate(bounds[::-1])[::-1])


def _changes(frames: np.ndarray) -> np.ndarray:
    """From the distance between the spectra just before and just after each frame's start."""
    loudness = np.exp(np.float32(_LOUDNESS) * repeat_edges(frames, _CHANGE_FRAMES, _CHANGE_FRAMES))
    sums = sum(loudness[at : len(frames) + _CHANGE_FRAMES + at] for at in range(_CHANGE_FRAMES))
    steps = sums[_CHANGE_FRAMES:] - sums[:-_CHANGE_FRAMES]
    changes = _CHANGE_WEIGHT / 2 * np.log(np.einsum("fb,fb->f", steps, steps) + 1e-2)
    changes[[1, -1]] = changes.mean()  # Where a recording was cut, there is nothing to compare.
    return changes


def _smoothed(totals: np.ndarray, family: np.ndarray, tied: bool) -> np.ndarray:
    """Means from counts and sums [phones, states, 1 + dim]. Rare phones borrow from relatives."""
    if tied:
        totals = np.broadcast_to(totals.sum(axis=1, keepdims=True), totals.shape)
    pooled = np.zeros_like(totals)
    np.add.at(pooled, family, totals)
    relatives = _shrunk(pooled, _shrunk(totals[SILENCE + 1 :].sum(axis=0), 0))[family]
    return relatives if tied else _shrunk(totals, relatives)


def _shrunk(totals: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
    return (totals[..., 1:] + _PRIOR_FRAMES * prior) / (totals[..., :1] + _PRIOR_FRAMES)
