"""Logistic regression from the evidence for a word to the chance that it is right."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from jaxnn.language.text.scoring import compare

# What a search gives for each word, in order. Stored models have a weight for each.
EVIDENCE = (
    "the log odds of its posterior in the lattice",
    "its language score",
    "its phones' mean score, less that of the best unit in each frame",
    "the mean score of all the utterance's words",
    "the log of its number of phones",
    "its worst phone's mean score, less that of the best unit in each frame",
    "the mean score of the best unit in its frames",
    "the log of the number of all the lattice's words at a time, averaged round it",
    "what the history adds to a word's unigram score, averaged round it",
    "the product of its log odds and the mean score of the utterance's words",
    "its language score over its number of phones",
    "the log of the number of phones of the words on each side",
    "one over the number of words in the utterance",
)
_NEWTON_STEPS = 20
_BIAS_STIFFNESS = 1.0
_LEAST_PROBABILITY = 1e-3


class Calibration(NamedTuple):
    """A word's log odds are `bias` plus its evidence times `weights`.

    >>> evidence, right = np.array([[0.0], [1.0]] * 50), np.arange(100) % 4 > 0
    >>> Calibration(0.0, (0.0,)).refitted(evidence, right, 0.01).confidences(evidence[:2]).round(1)
    array([0.5, 1. ])
    """

    bias: float
    weights: tuple[float, ...]
    own_bias: float = 0.0  # Added with the model's own n-gram, which knows only the training text.

    def for_own_ngram(self) -> "Calibration":
        return Calibration(self.bias + self.own_bias, self.weights)

    def confidences(self, evidence: np.ndarray) -> np.ndarray:
        """For evidence [words, kinds]."""
        return np.exp(-np.logaddexp(0, -(self.bias + evidence @ np.array(self.weights))))

    def refitted(self, evidence: np.ndarray, right: np.ndarray, stiffness: float) -> "Calibration":
        """Fitted to words that are known to be `right` or not.

        Moving a weight costs `stiffness` times the square of its effect on the log odds, so a few
        words change little but the bias.
        """
        if not len(right):
            return self
        centre = evidence.mean(axis=0)
        inputs = np.column_stack([np.ones(len(evidence)), evidence - centre])
        prior = np.array([self.bias + centre @ self.weights, *self.weights])
        penalties, values = (
            np.append(_BIAS_STIFFNESS, stiffness * (evidence.var(axis=0) + 0.01)),
            prior.copy(),
        )
        for _ in range(_NEWTON_STEPS):
            chances = np.exp(-np.logaddexp(0, -inputs @ values))
            slope = inputs.T @ (chances - right) + penalties * (values - prior)
            curvature = (inputs.T * chances * (1 - chances)) @ inputs + np.diag(penalties)
            step = np.linalg.solve(curvature, slope)
            values -= step / max(1.0, np.abs(inputs @ step).mean())  # A long step may overshoot.
        return Calibration(float(values[0] - centre @ values[1:]), tuple(values[1:].tolist()))


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    bounded = np.clip(probabilities, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.log(bounded / (1 - bounded))


def beside(values: np.ndarray) -> np.ndarray:
    """The mean of each value's two neighbours. At an end, the value stands in for the missing one.

    >>> beside(np.array([0.0, 4.0, 2.0]))
    array([2., 1., 3.])
    """
    padded = np.pad(values, 1, "edge")
    return (padded[:-2] + padded[2:]) / 2


def right_words(reference: str, words: Sequence[str]) -> np.ndarray:
    """Which of the decoded words `score` counts as right. One that it splits must be so whole."""
    verdicts = iter(
        [said == heard for said, heard in compare(reference, " ".join(words)).pairs if heard]
    )
    sizes = [len(compare("", word).pairs) for word in words]
    return np.array([sum(islice(verdicts, size)) == size for size in sizes], bool)
