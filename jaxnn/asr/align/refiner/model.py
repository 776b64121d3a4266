"""Where the boundaries fall, once the phones and their rough places are known.

A model that is trained to tell phones apart is free to move their boundaries, and does: a wide
context or a broad variance lets one phone take the start of the next. So a second pass places them
with a model too plain to do that. Each state of a phone is one point in cepstral space, all share
one spread, and a boundary is drawn to where the spectrum changes fastest. A boundary is its median
over all paths near the first one, which is finer than a frame.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from jaxnn.acoustic.clips import Clip
from jaxnn.acoustic.frontend import Frontend
from jaxnn.acoustic.gmm import NUM_CEPSTRA
from jaxnn.acoustic.pytrees import static
from jaxnn.acoustic.topology import FILLER, PAUSE, Topology
from jaxnn.acoustic.tree import SILENCE, STATES_PER_PHONE
from jaxnn.asr.align.refiner.chains import UNMODELLED, Chain, Segments
from jaxnn.asr.align.refiner.conventions import Conventions
from jaxnn.asr.align.refiner.cuts import cut_posteriors
from jaxnn.asr.graphs.alignment import Alignment
from jaxnn.asr.graphs.phone_graphs import NO_WORD, Sound
from jaxnn.asr.graphs.viterbi import batches, in_batches
from jaxnn.features.spectra import cosines

_PASSES, _TIED_PASSES = 8, 3  # In the first few, a phone's states and its relatives are one.
_RELATIVE_FRAMES = 30.0  # The weight of a phone's relatives.
_PAUSE_FRAMES = 5.0  # The weight of the usual silence, beside an utterance's own.
_UNDER_NOISE = 0.15  # In scaled log energy: about 2 dB.
_SLOPE_WEIGHT = 2.5  # Deltas say little of the speaker, and much of where a phone begins.
_SPREAD = 25.0  # Of the heavy-tailed density round each point, in variances.
_TRAINING_SHARPNESS = 2.8
_MOST_TRUST, _TRUSTED_FRAMES = 0.7, 50_000
_TRAINING_TRUST = 0.3  # Less trust in training, so as not to learn the first alignment's bias.
_CUTS_PER_BATCH = 2048  # So that a long chain does not make the others be padded to its length.
_LETTERS = re.compile(r"[A-Za-z]+|[^\W\d_]")  # An ASCII name, or one other letter.


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class BoundaryRefiner:
    """A `Refiner` for the phones that it was fitted to."""

    frontend: Frontend
    means: np.ndarray  # [phones, STATES_PER_PHONE, dim]. Silence uses only its first state.
    scales: np.ndarray  # [dim]: what makes distances comparable.
    trust: float = static()  # The cost of each frame by which a boundary is moved.
    sharpness: float = static(2.0)  # The weight of a frame's log density.
    change_weight: float = static(2.5)  # The weight of the spectrum's change at a boundary.
    conventions: Conventions | None = None

    @classmethod
    def fit(
        cls, frontend: Frontend, alignments: Sequence[Segments], labels: Sequence[str], trust: float
    ) -> "BoundaryRefiner":
        """Train by EM from first alignments. `labels` are those of the phones after silence."""
        chains = [Chain.of(one, _TRAINING_TRUST * trust, cls.change_weight) for one in alignments]
        family = _families(labels)
        squares = np.sum([np.square(one.seen, dtype=np.float64).sum(axis=0) for one in chains], 0)
        weights = np.where(np.arange(len(squares)) < NUM_CEPSTRA, 1, _SLOPE_WEIGHT) / _SPREAD
        found: Iterator[tuple[int, np.ndarray]]
        found = enumerate(chain.times == chain.first[:, None] for chain in chains)
        for done in range(_PASSES):
            totals = np.zeros((len(family) * STATES_PER_PHONE, 1 + len(squares)))
            pauses = np.zeros((len(chains), totals.shape[1]))
            for at, posteriors in found:
                own = chains[at].statistics(posteriors)
                totals[chains[at].units] += own
                pauses[at] = own[0]
            by_phone = totals.reshape(len(family), STATES_PER_PHONE, -1)
            means = _smoothed(by_phone, family, tied=done < _TIED_PASSES).astype(np.float32)
            silences = _shrunk(pauses, means[SILENCE, 0], _PAUSE_FRAMES)
            centres = np.vstack([silences, means.reshape(len(totals), -1)[1:]])
            counts, sums = np.split(np.vstack([pauses, totals[1:]]), [1], axis=1)
            scatter = squares + np.sum(centres * (counts * centres - 2 * sums), axis=0)
            scales = np.sqrt(weights / (scatter / counts.sum() + 1e-6)).astype(np.float32)
            refiner = cls(frontend, means, scales, trust)
            found = _posteriors(refiner, chains, _TRAINING_SHARPNESS)
        return refiner

    def refine(
        self, clips: Sequence[Clip], alignments: Iterable[Alignment], topology: Topology
    ) -> Iterator[Alignment]:
        shift, numbers = self.frontend.bank.shift_ms / 1000, topology.numbers
        pairs = zip(alignments, self.frontend.features(clips), strict=True)
        for batch in in_batches(pairs, lambda pair: pair[0].duration):
            usable = [segments_of(*pair, shift, numbers) for pair in batch if not pair[0].problem]
            bounds = iter(self.place(usable))
            for one, _ in batch:
                yield one if one.problem else one._replace(bounds=shift * next(bounds))

    def place(self, alignments: Sequence[Segments]) -> list[np.ndarray]:
        """Better bounds for each alignment, in frames, to a tenth of one.

        Silence that the first alignment missed at either end is left outside the bounds, and a
        pause may shrink to nothing.
        """
        chains, bounds = [Chain.of(one, self.trust, self.change_weight) for one in alignments], {}
        for at, posteriors in _posteriors(self, chains, self.sharpness):
            times = chains[at].medians(posteriors)
            if self.conventions:
                times = chains[at].labelled(times, self.conventions)
            bounds[at] = times[chains[at].bounds].round(1)
        return [bounds[at] for at in range(len(chains))]


def segments_of(
    alignment: Alignment, frames: np.ndarray, shift: float, numbers: Mapping[str, int]
) -> Segments:
    """An alignment in frames of `shift` seconds. A filler or a noise tag will keep its bounds."""

    def phone(sound: Sound) -> int:
        noise = sound.label == FILLER or (sound.label == PAUSE and sound.word != NO_WORD)
        return UNMODELLED if noise else numbers[sound.label]

    bounds = np.append(np.rint(alignment.bounds[:-1] / shift).astype(int), len(frames))
    return Segments(frames, np.array([*map(phone, alignment.sounds)]), bounds)


def trust_for(frames_per_phone: float) -> float:
    """The more speech there is of each phone, the better a first alignment is."""
    return _MOST_TRUST * min(1, frames_per_phone / _TRUSTED_FRAMES)


def _posteriors(
    refiner: BoundaryRefiner, chains: Sequence[Chain], sharpness: float
) -> Iterator[tuple[int, np.ndarray]]:
    """The index of each chain, and the probability [cuts, choices] of each of its choices."""
    basis = cosines(refiner.frontend.bank.num_bins, NUM_CEPSTRA)

    def scores_of(chain: Chain) -> np.ndarray:
        centres = refiner.means.reshape(-1, len(refiner.scales))[chain.units]
        centres[0] = _shrunk(chain.pause, centres[0], _PAUSE_FRAMES)
        # Noise hides whatever part of a phone's spectrum is fainter than it.
        spectra = centres[:, :NUM_CEPSTRA] @ basis.T
        centres[:, :NUM_CEPSTRA] = np.maximum(spectra, spectra[0] - _UNDER_NOISE) @ basis
        return chain.scores(centres, refiner.scales, sharpness, refiner.conventions)

    for group in batches([len(chain.first) for chain in chains], _CUTS_PER_BATCH):
        scores = [scores_of(chains[at]) for at in group]
        yield from zip(
            group, cut_posteriors(scores, [chains[at].slack for at in group]), strict=True
        )


def _families(labels: Sequence[str]) -> np.ndarray:
    """A number for silence and for each phone, shared by those that differ only in their marks.

    >>> _families(["t", "tʰ", "t͡s", "ⁿd", "d:", "ã", "a1", "AA", "AE"]).tolist()
    [0, 1, 1, 1, 2, 2, 3, 3, 4, 5]
    """

    def base(label: str) -> str:
        letters = _LETTERS.findall(unicodedata.normalize("NFD", label))
        return next((one for one in letters if unicodedata.category(one[0]) != "Lm"), label)

    numbers: dict[str, int] = {}
    return np.array([0, *(numbers.setdefault(base(one), len(numbers) + 1) for one in labels)])


def _smoothed(totals: np.ndarray, family: np.ndarray, tied: bool) -> np.ndarray:
    """Means from counts and sums [phones, states, 1 + dim]. Rare phones borrow from relatives."""
    if tied:
        totals = np.broadcast_to(totals.sum(axis=1, keepdims=True), totals.shape)
    pooled = np.zeros_like(totals)
    np.add.at(pooled, family, totals)
    speech = _shrunk(totals[SILENCE + 1 :].sum(axis=0), 0, _RELATIVE_FRAMES)
    relatives = _shrunk(pooled, speech, _RELATIVE_FRAMES)[family]
    return relatives if tied else _shrunk(totals, relatives, _RELATIVE_FRAMES)


def _shrunk(totals: np.ndarray, prior: np.ndarray | float, weight: float) -> np.ndarray:
    return (totals[..., 1:] + weight * prior) / (totals[..., :1] + weight)
