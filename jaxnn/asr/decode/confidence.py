"""How far to trust decoded words: by their lattice, and by how well they fit the sound.

A lattice knows only the language model's other words. So words also compete with the best unit of
each frame, which stands for any speech or noise at all. That alone tells against a grammar's
sentence, which often has no competitor in the lattice.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxnn.acoustic.emissions import Emissions
from jaxnn.asr.calibration import EVIDENCE, Calibration, beside, log_odds, right_words
from jaxnn.asr.graphs.alignment import Alignment
from jaxnn.asr.graphs.phone_graphs import NO_WORD
from jaxnn.asr.graphs.words import Word
from jaxnn.language.ngram import START, NGram

if TYPE_CHECKING:
    from jaxnn.hmm.lattice import Lattice

# Fitted by experiments/calibrations.py.
ENGLISH_WORDS = Calibration(
    -4.03, (-0.05, -0.14, 2.51, 6.73, -0.87, 1.16, 1.28, -1.08, 0.31, 0.3, 0.66, 0.69, -0.12)
)
CTC = Calibration(
    -14.3, (-0.13, 0.15, 2.38, 7.0, 0.97, -0.28, 6.0, -0.94, 0.27, 0.39, -0.21, 0.63, -0.42)
)
GRAMMAR = Calibration(3.19, (7.29, 2.19, 2.96, 1.83))
# For other models, until `train` refits it or `CTC`. They have heard fewer voices than the English
# one, and the same evidence from them is right less often.
TIED_STATES = ENGLISH_WORDS._replace(bias=ENGLISH_WORDS.bias - 1.25)

_GMM_SCALE, _NETWORK_SCALE = 0.075, 0.11  # A GMM's acoustic scale is under the first.
_LIKELY = 0.01  # A word with a higher posterior counts as likely.
_NEARBY = 0.5  # Seconds over which the weight of a neighbouring word falls by a factor of e.
_FROM_HISTORY = -6.0, 10.0  # Bounds for what a word's history adds to its unigram score.
# Sound is taken to hold no words if their mean confidence and mean score are under the first two,
# and the lattice has more likely words at a time than the third, so that the search cannot choose.
_GARBAGE_CONFIDENCE, _GARBAGE_SCORE, _GARBAGE_WORDS = 0.1, 0.6, 2.5
# The evidence for a word that the lattice lacks at its time, or that alignment skipped.
_NO_LANGUAGE_SCORE, _NO_FIT = -10.0, -0.8
_NO_FIT_SECONDS = -0.3  # The same, for a shortfall that is summed over time.
# A grammar's sentence is `ok` if each word's confidence reaches the first, and is turned down if
# a word's is under the second. A long one is kept if no more than a share of its words are.
_SAID, _NOT_SAID, _MISFITS_KEPT = 0.5, 0.1, 0.2
_OTHER_SPEECH = 0.4  # Seconds of sound beside a grammar's words that no pause explains.


class _Fit(NamedTuple):
    """An alignment's sounds beside the best units.

    Scores are summed over frames. So that they suit any model, their unit is the mean score of a
    frame of speech for a model that is always sure.
    """

    owners: np.ndarray  # The word of each sound.
    num_words: int
    frames: np.ndarray
    scores: np.ndarray
    best: np.ndarray

    @classmethod
    def of(cls, alignment: Alignment, emissions: Emissions) -> "_Fit":
        bounds = np.minimum(
            np.rint(alignment.bounds / emissions.frame_shift), len(emissions.scores)
        )
        best = np.append(0, emissions.scores.max(axis=1).cumsum(dtype=float))
        owners = np.array([sound.word for sound in alignment.sounds])
        frames, best = np.maximum(np.diff(bounds), 1), np.diff(best[bounds.astype(int)])
        speech = np.delete(emissions.log_priors, emissions.topology.silent_units)
        sure = -np.average(speech, weights=np.exp(speech))
        scores, best = alignment.scores / sure, np.maximum(best / sure, 1e-6)
        return cls(owners, len(alignment.words), frames, scores, best)

    @property
    def mean_shortfalls(self) -> np.ndarray:
        """For each word, the mean over its phones of how far each frame is from the best unit."""
        means = self.sums((self.scores - self.best) / self.frames) / np.maximum(self.phones, 1)
        return np.where(self.phones, np.maximum(means, _NO_FIT), _NO_FIT)

    @property
    def worst_shortfalls(self) -> np.ndarray:
        return np.maximum(self.least((self.scores - self.best) / self.frames), 2 * _NO_FIT)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Over each word's sounds."""
        spoken = self.owners != NO_WORD
        return np.bincount(self.owners[spoken], values[spoken], self.num_words)

    def least(self, values: np.ndarray) -> np.ndarray:
        """Among each word's sounds, and -inf for a word that has none."""
        spoken, found = self.owners != NO_WORD, np.where(self.phones, np.inf, -np.inf)
        np.minimum.at(found, self.owners[spoken], values[spoken])
        return found

    @property
    def phones(self) -> np.ndarray:
        """For each word. One that alignment skipped has none."""
        return self.sums(np.ones(len(self.owners)))


class _InLattice(NamedTuple):
    """What a lattice holds at the middle of each of an alignment's words."""

    times: np.ndarray
    posteriors: np.ndarray
    competitors: np.ndarray  # The log of the number of likely words.
    others: np.ndarray  # The log of the number of all words.
    language: np.ndarray  # The word's language score.


def tempered(emissions: Emissions) -> Emissions:
    """A GMM's scores drawn towards each frame's best, until they are as far apart as a network's.

    As they stand, right words would seem to fit badly, and alignment would even skip some.
    """
    if emissions.scale >= _GMM_SCALE:
        return emissions
    best = emissions.scores.max(axis=1, keepdims=True)
    scores = best + (emissions.scores - best) * np.float32(emissions.scale / _NETWORK_SCALE) ** 2
    return emissions._replace(scores=scores, scale=_NETWORK_SCALE)


def judged(
    alignment: Alignment,
    emissions: Emissions,
    lattice: "Lattice",
    ngram: NGram,
    calibration: Calibration,
) -> Alignment:
    """An n-gram's words with their confidences, or turned down as garbage."""
    fit = _Fit.of(alignment, emissions)
    times, posteriors, competitors, others, language = _in_lattice(lattice, alignment, fit)
    phones, frames = np.maximum(fit.phones, 1), np.maximum(fit.sums(fit.frames), 1)
    mean_score = np.mean(fit.sums(fit.scores) / frames)
    odds, language = log_odds(posteriors), np.maximum(language, 2 * _NO_LANGUAGE_SCORE)
    unigrams = _unigram_scores(ngram, alignment.words)
    from_history = np.where(unigrams > -np.inf, np.clip(language - unigrams, *_FROM_HISTORY), 0)
    nearness = np.exp(-abs(times[:, None] - times) / _NEARBY)
    nearness /= nearness.sum(axis=1, keepdims=True)
    columns: list[Any] = [
        odds,
        language,
        fit.mean_shortfalls,
        mean_score,
        np.log(phones),
        fit.worst_shortfalls,
        fit.sums(fit.best) / frames,
        nearness @ others,
        nearness @ from_history,
        odds * mean_score,
        language / phones,
        beside(np.log(phones)),
        1 / fit.num_words,
    ]
    evidence = np.column_stack(np.broadcast_arrays(*columns))
    confidences = calibration.confidences(evidence)
    is_garbage = confidences.mean() < _GARBAGE_CONFIDENCE and mean_score < _GARBAGE_SCORE
    is_garbage &= competitors.mean() > np.log(_GARBAGE_WORDS)
    rejection = "no words could be made out" if is_garbage else ""
    return alignment._replace(evidence=evidence, word_confidences=confidences, rejection=rejection)


def judged_in_grammar(
    alignment: Alignment, emissions: Emissions, lattice: "Lattice | None"
) -> Alignment:
    """A grammar's sentence with its confidences, or turned down as speech outside the grammar."""
    fit = _Fit.of(alignment, emissions)
    # The longest sound between the words that a pause does not explain, in seconds.
    missed = np.maximum(1 - fit.scores / fit.best, 0) * fit.frames
    other = emissions.frame_shift * missed[fit.owners == NO_WORD].max(initial=0)
    columns: list[Any] = [
        fit.mean_shortfalls,
        fit.worst_shortfalls,
        np.maximum(emissions.frame_shift * fit.least(fit.scores - fit.best), _NO_FIT_SECONDS),
        np.log(fit.num_words),  # Of many words, a given one is seldom the near miss.
    ]
    evidence = np.column_stack(np.broadcast_arrays(*columns))
    confidences = GRAMMAR.confidences(evidence)
    weak = np.quantile(confidences, _MISFITS_KEPT, method="lower")
    if lattice:
        confidences *= np.minimum(_in_lattice(lattice, alignment, fit).posteriors, 1)
    spoken = emissions.frame_shift * fit.sums(fit.frames).sum()
    rejection, warning = "", ""
    if weak < _NOT_SAID or other > max(spoken, _OTHER_SPEECH):
        rejection = "no sentence of the grammar fits the audio"
    elif confidences.min() < _SAID:
        warning = f"unsure of “{alignment.words[int(confidences.argmin())].label}”"
    elif other > _OTHER_SPEECH:
        warning = "there is other speech or noise beside the grammar's words"
    return alignment._replace(
        evidence=evidence, word_confidences=confidences, rejection=rejection, warning=warning
    )


def marked(
    references: Iterable[str], alignments: Iterable[Alignment]
) -> tuple[np.ndarray, np.ndarray]:
    """The evidence for all the words that a search decoded, and which of them are right."""
    evidence, right = [np.zeros((0, len(EVIDENCE)))], [np.zeros(0, bool)]
    for reference, one in zip(references, alignments, strict=True):
        if one.evidence is not None:
            evidence.append(one.evidence)
            right.append(right_words(reference, [word.label for word in one.words]))
    return np.vstack(evidence), np.concatenate(right)


def _unigram_scores(ngram: NGram, words: Sequence[Word]) -> np.ndarray:
    """-inf for a word that the n-gram lacks."""
    tokens = ngram.encode([[word.label] for word in words])
    tokens = tokens[1:][tokens[:-1] == START]
    return np.where(tokens == ngram.unknown, -np.inf, ngram.unigrams.weights[tokens])


def _in_lattice(lattice: "Lattice", alignment: Alignment, fit: _Fit) -> _InLattice:
    middles, found = (alignment.bounds[:-1] + alignment.bounds[1:]) / 2, np.flatnonzero(fit.phones)
    times = np.linspace(0, alignment.duration, fit.num_words + 2)[1:-1]
    if len(found):
        known = fit.sums(fit.frames * middles)[found] / fit.sums(fit.frames)[found]
        times = np.interp(np.arange(fit.num_words), found, known)
    first, last = np.searchsorted(times + 1e-4, lattice.times[[lattice.sources, lattice.targets]])
    arcs = np.repeat(np.arange(len(first)), last - first)  # Once for each middle that it covers.
    places = np.arange(len(arcs)) + np.repeat(last - (last - first).cumsum(), last - first)
    shares, shape = lattice.posteriors()[arcs], (fit.num_words, len(lattice.words) + 1)
    cells = np.ravel_multi_index((places, lattice.labels[arcs] + 1), shape)  # Pauses come first.
    posteriors, weighed = (
        np.bincount(cells, values, shape[0] * shape[1]).reshape(shape)
        for values in (shares, shares * lattice.language[arcs])
    )
    own = (
        np.arange(fit.num_words),
        [lattice.words.index(one.label) + 1 for one in alignment.words],
    )
    language = np.where(
        posteriors[own] > 0, weighed[own] / (posteriors[own] + 1e-30), _NO_LANGUAGE_SCORE
    )
    counts = (np.log(np.maximum((posteriors > least).sum(axis=1), 1)) for least in (_LIKELY, 0))
    return _InLattice(times, posteriors[own], next(counts), next(counts), language)
