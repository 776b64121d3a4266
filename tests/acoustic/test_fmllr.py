import numpy as np
import pytest

from jaxnn import features
from jaxnn.acoustic import Fmllr, Gmm
from jaxnn.acoustic.gmm import observations

UNITS = 30
COSINES = np.asarray(features.mfcc(np.eye(40), 16, lifter=0))


def speaker(seed, count, distortion):
    """Frames as they should be, the same under the speaker's own affine map, and their units."""
    random = np.random.default_rng(seed)
    units = random.integers(0, UNITS, count // 10).repeat(10)
    clean = np.random.default_rng(0).normal(size=(UNITS, 16))[units]
    clean += 0.3 * random.normal(size=clean.shape)
    spoken = clean + distortion * (
        clean @ random.normal(size=(16, 16)) / 4 + random.normal(size=16)
    )
    return *((rows @ COSINES.T).astype(np.float32) for rows in (clean, spoken)), units


@pytest.fixture(scope="module")
def trained():
    clean, _, units = speaker(1, 6000, 0)
    fmllr, _ = Fmllr.fit([[clean]], [[units]], np.zeros(UNITS, bool), 40)
    return fmllr, Gmm.fit(observations([clean])[0], units, UNITS, 1)


def test_a_speakers_distortion_is_undone_without_a_transcript(trained):
    fmllr, gmm = trained
    clean, spoken, _ = speaker(2, 4000, 0.3)
    adapted = np.concatenate(fmllr.adapt(gmm, [spoken[:1500], spoken[1500:]]))
    assert np.std(adapted - clean) < 0.25 * np.std(spoken - clean)


def test_a_short_clip_is_left_alone(trained):
    fmllr, gmm = trained
    spoken = speaker(2, 200, 0.3)[1]
    np.testing.assert_array_equal(fmllr.adapt(gmm, [spoken])[0], spoken)
