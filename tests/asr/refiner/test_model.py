from dataclasses import replace

import numpy as np
import pytest

from jaxnn import asr, io
from jaxnn.acoustic import Frontend
from jaxnn.asr.align.refiner.chains import UNMODELLED, Segments
from jaxnn.asr.align.refiner.model import BoundaryRefiner, trust_for

LABELS = ["a", "i", "s", "m", "aː", "u"]  # The last two are never heard in training.
SPECTRA = np.random.default_rng(0).normal(size=(5, 40)) * 0.5 + [[-2], [0], [0], [0], [0]]


def spoken(random, phones=None, late=3):
    """A first alignment whose inner bounds are late and uneven, and the true bounds."""
    phones = np.array(phones or [0, *random.permutation([1, 2, 3, 4]), 0])
    lengths = random.integers(9, 20, len(phones))
    frames = np.repeat(SPECTRA[phones], lengths, axis=0)
    frames = (frames + 0.2 * random.normal(size=frames.shape)).astype(np.float32)
    truth = np.append(0, lengths.cumsum())
    bounds = truth.copy()
    bounds[1:-1] += late + random.integers(-2, 3, len(phones) - 1)
    return Segments(frames, phones, bounds), truth


@pytest.fixture(scope="module")
def refiner():
    random = np.random.default_rng(1)
    return BoundaryRefiner.fit(
        Frontend(), [spoken(random)[0] for _ in range(40)], LABELS, trust=0.0
    )


def test_it_learns_true_bounds_from_late_ones(refiner):
    random = np.random.default_rng(2)
    firsts, truths = zip(*(spoken(random) for _ in range(20)), strict=True)
    errors = (np.array(refiner.place(firsts)) - truths)[:, 1:-1]
    assert np.abs(errors).mean() < 0.5
    assert abs(errors.mean()) < 0.2


def test_it_finds_silence_that_the_first_alignment_missed_and_invents_none(refiner):
    (frames, phones, bounds), truth = spoken(np.random.default_rng(3))
    stretched = Segments(frames, phones[1:-1], np.delete(bounds, [1, -2]))
    np.testing.assert_allclose(refiner.place([stretched])[0], truth[1:-1], atol=1)
    trimmed, truth = spoken(np.random.default_rng(3), [1, 3, 2])
    assert refiner.place([trimmed])[0][[0, -1]].tolist() == [0, truth[-1]]


def test_noise_that_hides_part_of_the_spectrum_moves_no_boundary(refiner):
    random, floor = np.random.default_rng(7), np.where(np.arange(40) < 28, 1.5, -2).astype("f")
    firsts, truths = zip(*(spoken(random) for _ in range(20)), strict=True)
    noisy = [one._replace(frames=np.maximum(one.frames, floor)) for one in firsts]
    errors = (np.array(refiner.place(noisy)) - truths)[:, 1:-1]
    assert np.abs(errors).mean() < 1


def test_an_unmodelled_stretch_keeps_its_bounds(refiner):
    first, _ = spoken(np.random.default_rng(4))
    first.phones[2] = UNMODELLED
    assert refiner.place([first])[0][2:4].tolist() == first.bounds[2:4].tolist()


def test_more_trust_keeps_bounds_nearer_to_the_first_ones(refiner):
    first, _ = spoken(np.random.default_rng(5))
    moved = [
        np.abs(replace(refiner, trust=trust).place([first])[0] - first.bounds)[1:-1].sum()
        for trust in (0.0, 3.0, 100.0)
    ]
    assert moved[0] > moved[1] > moved[2] == 0
    assert trust_for(500) < trust_for(5000) < trust_for(1e6) == trust_for(1e7)


def test_an_unheard_phone_takes_after_its_relative(refiner):
    np.testing.assert_allclose(refiner.means[5], refiner.means[1], atol=0.3)
    assert np.abs(refiner.means[6] - refiner.means[1]).max() > 0.3


def test_any_alignment_stays_in_order_whatever_shares_its_batch(refiner):
    random, firsts = np.random.default_rng(6), []
    for _ in range(60):
        phones = random.integers(UNMODELLED, 7, random.integers(1, 9))
        bounds = np.append(0, random.choice([3, 3, 4, 20, 200], len(phones)).cumsum())
        firsts.append(Segments(random.normal(size=(bounds[-1], 40)).astype("f"), phones, bounds))
    for first, bounds in zip(firsts, refiner.place(firsts), strict=True):
        assert 0 <= bounds[0] <= bounds[-1] <= len(first.frames)
        assert (np.diff(bounds) >= np.where(first.phones == 0, 0, 2)).all()
        np.testing.assert_allclose(refiner.place([first])[0], bounds, atol=0.11)


def test_a_saved_model_places_words_with_no_lead_or_lag(tones, model_file):
    said = [tones.say(["saw", "easy", "oh", "ace"], seed) for seed in range(10)]
    results = asr.Aligner(io.load_model(model_file)).align([utterance for utterance, _ in said])
    found = [[(word.start, word.end) for word in result.words] for result in results]
    errors = np.subtract(found, [times for _, times in said])
    assert abs(errors.mean()) < 0.003
    assert np.abs(errors).mean() < 0.01
