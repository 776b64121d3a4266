import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from jaxnn.acoustic import Gmm, fit_mixtures, mixtures


def densities(model, rows):
    """[frames, units, components], straight from the definition."""
    each = norm.logpdf(rows[:, None, None], model.means, np.sqrt(model.variances))
    return each.sum(axis=-1) + model.log_weights


@pytest.fixture(scope="module")
def data():
    """Unit 0 has two clusters, unit 1 has one, unit 2 has no frames and unit 3 has three."""
    random = np.random.default_rng(0)
    centres = np.repeat([[-3, 0], [3, 1], [0, 6], [9, 9]], [700, 300, 500, 3], axis=0)
    units = np.repeat([0, 1, 3], [1000, 500, 3])
    order = random.permutation(len(units))
    return (centres + random.normal(size=centres.shape)).astype(np.float32)[order], units[order]


def test_em_finds_the_clusters_and_leaves_every_unit_finite(data):
    model = fit_mixtures(*data, 4, components=2, iterations=25)
    order = model.means[0, :, 0].argsort()
    np.testing.assert_allclose(model.means[0, order], [[-3, 0], [3, 1]], atol=0.15)
    np.testing.assert_allclose(np.exp(model.log_weights[0, order]), [0.7, 0.3], atol=0.02)
    scores = mixtures.log_likelihoods(model.coefficients().transpose(1, 2, 0), data[0])
    np.testing.assert_allclose(scores, logsumexp(densities(model, data[0]), axis=2), atol=1e-3)
    assert np.isfinite(scores).all()


def test_a_step_of_em_equals_the_textbook_one(data):
    rows, units = data
    before = fit_mixtures(rows, units, 4, components=2, iterations=1)
    after = fit_mixtures(rows, units, 4, start=before, components=2, iterations=1)
    own = densities(before, rows[units == 0])[:, 0]
    shares = np.exp(own - logsumexp(own, axis=1, keepdims=True))
    means = shares.T @ rows[units == 0] / shares.sum(axis=0)[:, None]
    np.testing.assert_allclose(after.means[0], means, atol=1e-3)
    np.testing.assert_allclose(np.exp(after.log_weights[0]), shares.mean(axis=0), atol=1e-4)


def test_tuning_moves_only_the_units_that_have_frames(data):
    rows, units = data
    before = fit_mixtures(rows, units, 4)
    after = mixtures.tune_mixtures(before, rows[units == 1] + 2, units[units == 1])
    np.testing.assert_allclose((after.means - before.means)[:, 0, 0], [0, 2, 0, 0], atol=0.1)


def test_chosen_units_score_as_all_do_up_to_a_constant():
    random = np.random.default_rng(0)
    seen = random.normal(size=(3000, 39)).astype(np.float32)
    gmm = Gmm.fit(seen, random.integers(0, 300, 3000), 300, 1)
    frames, wanted = random.normal(size=(300, 40)).astype(np.float32), np.arange(5, 290, 2)
    (full,), (some,) = gmm.scores([frames]), gmm.scores([frames], [wanted])
    np.testing.assert_allclose(np.exp(full + gmm.log_priors).sum(axis=1), 1, atol=1e-4)
    assert np.ptp(full[:, wanted] - some, axis=1).max() < 1e-3


SPREAD = """
import jax, numpy as np
from jaxnn.acoustic import Gmm, mixtures

random = np.random.default_rng(0)
seen, units = random.normal(size=(60000, 39)).astype("f"), random.integers(0, 50, 60000)
frames = [random.normal(size=(count, 40)).astype("f") for count in (9000, 7, 300)]
wanted = [np.arange(50), np.array([3]), np.arange(9, 45)]

def run():
    gmm = Gmm.fit(seen, units, 50, 2)
    return *gmm.mixtures, *gmm.scores(frames, wanted)

assert len({call[0].device for call in mixtures._tile(seen, units, 50)}) == 3
spread = run()
with jax.default_device(jax.devices()[0]):
    for several, one in zip(spread, run(), strict=True):
        np.testing.assert_allclose(several, one, atol=1e-3)
"""


def test_three_devices_fit_and_score_as_one_does():
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    subprocess.run([sys.executable, "-c", SPREAD], env=environment, check=True)
