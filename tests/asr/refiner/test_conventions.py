from dataclasses import replace

import numpy as np
import pytest

from jaxnn import asr, io
from jaxnn.asr.align.refiner.chains import UNMODELLED, Segments
from jaxnn.asr.align.refiner.conventions import Conventions
from jaxnn.errors import InputError

NONE = Conventions(np.zeros((6, 6)), np.zeros((6, 6)), np.ones(6))


def following(model, **changes):
    return replace(model, refiner=replace(model.refiner, conventions=replace(NONE, **changes)))


def bounds(model, utterance):
    (result,) = asr.Aligner(model).align([utterance])
    return np.array([result.phones[0].start, *(phone.end for phone in result.phones)])


def test_an_offset_moves_the_boundary_of_its_pair_and_no_other(tones, model):
    utterance, offsets = tones.say(["saw"])[0], np.zeros((6, 6))
    offsets[tuple(1 + model.phones.index(phone) for phone in "SO")] = -1.5
    moved = bounds(following(model, offsets=offsets), utterance) - bounds(model, utterance)
    np.testing.assert_allclose(moved, [0, -0.015, 0, 0], atol=1e-5)


def test_a_pause_bonus_shortens_words_at_both_ends(tones, model):
    utterance = tones.say(["saw"])[0]
    moved = bounds(following(model, pause_bonus=3.0), utterance) - bounds(model, utterance)
    assert moved[0] > 0 > moved[-1]


def test_a_pull_divides_two_phones_by_their_usual_lengths_but_not_a_held_one():
    whole = replace(NONE, pulls=np.ones((6, 6)), durations=np.arange(1.0, 7))
    assert whole.moves(np.array([1, 3]), np.array([0, 8, 18.0])).tolist() == [-2]
    assert whole.moves(np.array([1, 3]), np.array([0, 8, 108.0])).tolist() == [4]


def test_any_conventions_keep_bounds_in_order_and_unmodelled_ones_in_place(model):
    random = np.random.default_rng(0)
    tables = 9 * random.normal(size=(6, 6)), random.random((6, 6)), 1 + random.random(6)
    refiner = replace(model.refiner, conventions=Conventions(*tables, 0.3, 3.0))
    for _ in range(60):
        phones = random.integers(UNMODELLED, 6, random.integers(1, 9))
        first = np.append(0, random.choice([3, 3, 4, 20, 200], len(phones)).cumsum())
        frames = random.normal(size=(first[-1], 40)).astype("f")
        (placed,) = refiner.place([Segments(frames, phones, first)])
        assert 0 <= placed[0] <= placed[-1] <= len(frames)
        assert (np.diff(placed) >= np.where(phones == 0, 0, 0.3)).all()
        fixed = np.flatnonzero(phones == UNMODELLED)
        np.testing.assert_array_equal(placed[[fixed, fixed + 1],], first[[fixed, fixed + 1],])


def test_a_model_file_keeps_them_and_is_refused_if_they_do_not_fit(tones, model, tmp_path):
    changed, utterance = following(model, offsets=np.ones((6, 6))), tones.say(["saw"])[0]
    io.save_model(tmp_path / "x.model", changed)
    loaded = io.load_model(tmp_path / "x.model")
    np.testing.assert_array_equal(bounds(loaded, utterance), bounds(changed, utterance))
    io.save_model(tmp_path / "x.model", following(model, durations=np.ones(3)))
    with pytest.raises(InputError, match="refiner"):
        io.load_model(tmp_path / "x.model")
