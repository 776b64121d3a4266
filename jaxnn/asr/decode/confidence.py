"""How far to trust decoded words: by their lattice, and by how well they fit the sound.

A lattice knows only the language model's other words. So words also compete with the best unit of
each frame, which stands for any speech or noise at all. That alone tells against a grammar's
sentence, which often has no competitor in the lattice.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxnn.acoustic.emissions import Emissions
from jaxnn.asr.calibration import Calibration, beside, log_odds
from jaxnn.asr.graphs.alignment import Alignment
from jaxnn.asr.graphs.phone_graphs import NO_WORD
from jaxnn.asr.graphs.words import Word
from jaxnn.language.ngram import START, NGram

if TYPE_CHECKING:
    from jaxnn.hmm.lattice import Lattice

# Fitted to the English model and to wav2vec2: see docs/confidence.md. `train` refits the first.
TIED_STATES = Calibration(-7.82, (
    -0.2, -0.03, 0.04, 0.13, -0.02, 1.79, 5.02, -0.33, 0.03, 0.51, 4.44, -0.88, 0.2, 0.44, 0.52,
    0.47, 1.93,
))  # fmt: skip
CTC = Calibration(-4.98, (
    0.41, -0.64, -0.39, 1.09, 0.22, 2.73, 5.86, 0.67, -0.28, 0, 0, 0, 0, 0, 0, 0, 0,
))  # fmt: skip

# A GMM's scores lie much further apart than a network's, and its acoustic scale is smaller for it.
# Under this scale, distances from the best unit shrink by the square of the scales' ratio, so that
# a GMM's right words fall about as far short as a network's.
_NETWORK_SCALE = 0.11
_LIKELY = 0.01  # A word with a higher posterior counts as likely.
_NEARBY = 0.5  # Seconds over which the weight of a neighbouring word falls by a factor of e.
_FROM_HISTORY = -6.0, 10.0  # Bounds for what a word's history adds to its unigram score.
# Sound is taken to hold no words if their mean confidence and mean score are under the first two,
# and the lattice has more likely words at a time than the third, so that the search cannot choose.
_GARBAGE_CONFIDENCE, _GARBAGE_SCORE, _GARBAGE_WORDS = 0.1, 0.8, 2.5
# The evidence for a word that the lattice lacks at its time, or that alignment skipped.
_NO_LANGUAGE_SCORE, _NO_FIT, _NO_DURATION = -10.0, -0.9, 0.07
# In a grammar, a word's score is a share of the best units'. Under `_NOT_SAID` its sentence
# is turned down, and at `_EVEN` the word is as likely wrong as right.
_NOT_SAID, _EVEN, _SHARPNESS = 0.3, 0.45, 14.0
_LONGEST_COMMAND = 30  # Words. A longer sentence is not turned down for one of them.
_OTHER_SPEECH = 0.4  # Seconds of sound beside a grammar's words that no pause explains.


class _Fit(NamedTuple):
    """An alignment's sounds beside the best units. Scores are summed over frames."""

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
        weight = min(1.0, emissions.scale / _NETWORK_SCALE) ** 2
        scores = weight * alignment.scores + (1 - weight) * best
        return cls(owners, len(alignment.words), frames, scores, np.maximum(best, 1e-6))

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
    # The mean score of a frame for a model that is always sure. Shares of it suit any model.
    sure = -np.exp(emissions.log_priors) @ emissions.log_priors
    shortfalls = (fit.scores - fit.best) / fit.frames / sure
    mean_score = np.mean(fit.sums(fit.scores) / frames / sure)
    odds, language = log_odds(posteriors), np.maximum(language, 2 * _NO_LANGUAGE_SCORE)
    unigrams = unigram_scores(ngram, alignment.words)
    from_history = np.where(unigrams > -np.inf, np.clip(language - unigrams, *_FROM_HISTORY), 0)
    nearness = np.exp(-abs(times[:, None] - times) / _NEARBY)
    nearness /= nearness.sum(axis=1, keepdims=True)
    columns = [
        odds,
        competitors,
        beside(competitors),
        competitors.mean(),
        language,
        np.where(fit.phones, np.maximum(fit.sums(shortfalls) / phones, _NO_FIT), _NO_FIT),
        mean_score,
        np.log(phones),
        np.log(np.where(fit.phones, emissions.frame_shift * frames / phones, _NO_DURATION)),
        np.maximum(fit.least(shortfalls), 2 * _NO_FIT),
        fit.sums(fit.best) / frames / sure,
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
    shares = fit.sums(fit.scores / fit.best) / np.maximum(fit.phones, 1)
    posteriors = _in_lattice(lattice, alignment, fit).posteriors if lattice else 1
    confidences = np.minimum(posteriors, 1) * np.exp(
        -np.logaddexp(0, _SHARPNESS * (_EVEN - shares))
    )
    missed = np.maximum(fit.best - fit.scores, 0) * fit.frames / fit.best
    other = emissions.frame_shift * missed[fit.owners == NO_WORD].max(initial=0)
    worst = shares.min() if len(shares) <= _LONGEST_COMMAND else np.median(shares)
    spoken = emissions.frame_shift * fit.sums(fit.frames).sum()
    rejection, warning = "", ""
    if worst < _NOT_SAID or other > max(spoken, _OTHER_SPEECH):
        rejection = "no sentence of the grammar fits the audio"
    elif confidences.min() < 0.5:
        warning = f"unsure of “{alignment.words[confidences.argmin()].label}”"
    elif other > _OTHER_SPEECH:
        warning = "there is other speech or noise beside the grammar's words"
    return alignment._replace(word_confidences=confidences, rejection=rejection, warning=warning)


def unigram_scores(ngram: NGram, words: Sequence[Word]) -> np.ndarray:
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
