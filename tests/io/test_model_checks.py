"""Model files whose checksum is right, and what float16 storage keeps."""

import numpy as np
import pytest

from jaxnn import asr, io
from jaxnn.errors import InputError
from jaxnn.io.model import MODEL


def rewritten(source, path, change):
    with MODEL.reading(source) as (settings, arrays):
        change(settings, arrays)
    MODEL.write(path, arrays, settings)
    return path


@pytest.mark.parametrize(
    "change",
    [
        lambda settings, _: settings["framing"].update(margin=10**9),
        lambda settings, _: settings["framing"].update(stride=0),
        lambda settings, _: settings["network"]["sizes"].__setitem__(1, 10**12),
        lambda settings, _: settings["network"].update(dilations=[1] * 10**5),
        lambda settings, _: settings["network"].update(dilations=[10**9]),
        lambda settings, _: settings["frontend"].update(num_bins=10**9),
        lambda settings, _: settings["frontend"]["bank"].update(window_ms=10**9),
        lambda settings, _: settings["fmllr"].update(pass_frames=[1] * 10**5),
        lambda settings, _: settings["refiner"].pop("sharpness"),
        lambda settings, _: settings.update(acoustic_scale=float("nan")),
        lambda settings, _: settings.update(phones=["A"]),
        lambda settings, _: settings["lexicon"]["symbols"].__setitem__(0, "odd"),
        lambda _, arrays: arrays["tree/first_units"].__setitem__(-1, 2**31 - 1),
        lambda _, arrays: arrays["tree/roots"].fill(0),
        lambda _, arrays: arrays.update({"lexicon/entries": np.zeros(9, np.uint8)}),
    ],
)
def test_absurd_sizes_are_refused(model_file, tmp_path, change):
    with pytest.raises(InputError, match=r"odd\.model: "):
        io.load_model(rewritten(model_file, tmp_path / "odd.model", change))


def test_an_array_of_any_other_shape_is_refused(model_file, tmp_path):
    with MODEL.reading(model_file) as stored:
        names = [name for name, array in stored.arrays.items() if array.size > 1]
    for name in names:

        def shorten(settings, arrays, name=name):
            arrays[name] = arrays[name][: len(arrays[name]) // 2]

        with pytest.raises(InputError, match=r"odd\.model: "):
            io.load_model(rewritten(model_file, tmp_path / "odd.model", shorten))
            pytest.fail(f"{name} was not checked")


def test_half_precision_is_smaller_and_hears_the_same(tones, model, model_file, tmp_path):
    io.save_model(tmp_path / "half", model, half=True)
    assert (tmp_path / "half").stat().st_size < 0.8 * model_file.stat().st_size
    loaded, speech = io.load_model(tmp_path / "half"), tones.corpus(6, seed=5)
    assert loaded.acoustic.scorer.params[0]["weights"].dtype == np.float32
    assert [result.text for result in asr.Recognizer(loaded).recognize(speech)] == [
        result.text for result in asr.Recognizer(model).recognize(speech)
    ]
