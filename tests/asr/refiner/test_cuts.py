from itertools import product

import numpy as np
import pytest

from jaxnn.asr.align.refiner.cuts import cut_posteriors


def enumerated(scores, slack):
    cuts, choices = scores.shape
    totals = np.zeros_like(scores)
    for path in product(range(choices), repeat=cuts):
        if (-np.diff(path) <= slack).all():
            totals[range(cuts), path] += np.exp(scores[range(cuts), path].sum())
    return totals / totals.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(5))
def test_posteriors_equal_those_of_enumeration_for_unequal_lengths(seed):
    random = np.random.default_rng(seed)
    scores = [3 * random.normal(size=(cuts, 5)) for cuts in (4, 2, 3)]
    for own in scores:
        own[:, [0, 1, 3, 4]] += np.where(random.random((len(own), 4)) < 0.3, -np.inf, 0)
    slack = [random.integers(0, 7, len(own) - 1) for own in scores]
    for found, *item in zip(cut_posteriors(scores, slack), scores, slack, strict=True):
        np.testing.assert_allclose(found, enumerated(*item), atol=1e-12)
