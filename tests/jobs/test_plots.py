from io import BytesIO

import matplotlib.image
import numpy as np
import pytest

from jaxnn import asr
from jaxnn.jobs.plots import as_png


def draw(model, utterance, result):
    return matplotlib.image.imread(BytesIO(as_png(model, utterance, result)))


def red(picture):
    return np.sum((np.abs(picture[..., :3] - [0.91, 0.376, 0.298]) < 0.01).all(axis=2))


@pytest.mark.filterwarnings("error")
def test_a_wrong_word_shows_in_red_whatever_its_letters(tones, model):
    utterance, _ = tones.say(["easy", "ace", "Sea"], id="$a_b^$")
    texts = [utterance.text, 'easy "$\\ʃːɾ不$" Sea']
    right, wrong = asr.Aligner(model).align([utterance._replace(text=text) for text in texts])
    assert red(draw(model, utterance, wrong)) > red(draw(model, utterance, right)) + 1000


@pytest.mark.parametrize("count", [30, 400])
def test_a_long_recording_fits_on_a_page(tones, model, count):
    utterance, _ = tones.say(["easy", "saw"] * (count // 2))
    (result,) = asr.Aligner(model).align([utterance])
    height, width, _ = draw(model, utterance, result).shape
    assert 600 < height < 2200 and 1000 < width < 1800
