import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxnn import features
from jaxnn.features.blocks import blockwise
from jaxnn.features.context import host_deltas

FRAMES = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)


def test_deltas_are_slopes_of_fitted_lines():
    def slopes(rows):
        return np.array([np.polyfit(range(5), rows[t : t + 5], 1)[0] for t in range(len(rows) - 4)])

    first = slopes(np.pad(FRAMES, ((4, 4), (0, 0)), mode="edge"))
    expected = np.hstack([FRAMES, first[2:-2], slopes(first)])
    np.testing.assert_allclose(features.deltas(FRAMES), expected, atol=1e-5)
    np.testing.assert_allclose(host_deltas(FRAMES), expected, atol=1e-5)


def test_windows_are_slices_with_repeated_edges():
    padded = np.pad(FRAMES, ((2, 2), (0, 0)), mode="edge")
    expected = [[padded[t : t + 5].ravel() for t in row] for row in ([0, 7], [28, 29])]
    np.testing.assert_array_equal(features.windows(FRAMES, [[0, 7], [28, 29]], 2), expected)


def test_gain_and_digital_silence_leave_the_speech_as_it_was(tones):
    samples = tones.say(["easy", "saw"])[0].samples
    silence = np.zeros(32000, np.float32)
    plain, changed = features.extract([samples, np.concatenate([silence, samples / 32, silence])])
    plain, changed = features.level(plain), features.level(changed)
    np.testing.assert_allclose(changed[205:-205], plain[5:-5], atol=0.05)
    assert abs(changed[:190].mean() - plain[:8].mean()) < 0.5


def test_a_mean_from_little_speech_stays_near_the_prior():
    little, much = (features.speech_mean([np.ones((n, 2))], np.zeros(2)) for n in (5, 5000))
    assert little.max() < 0.1 and much.min() > 0.98


def test_augmentation_follows_its_key_and_its_strength():
    frames = np.random.default_rng(0).normal(size=(100, 40)).astype(np.float32)
    one, other = jax.random.key(1), jax.random.key(2)
    np.testing.assert_allclose(features.augment(one, frames, 0.0), frames, atol=1e-6)
    np.testing.assert_array_equal(features.augment(one, frames), features.augment(one, frames))
    assert not np.allclose(features.augment(one, frames), features.augment(other, frames))


@given(st.lists(st.integers(0, 300), min_size=1, max_size=9), st.integers(1, 3))
def test_blocks_give_each_sequence_what_it_would_get_alone(lengths, hop):
    sequences = np.split(np.arange(sum(lengths), dtype=np.float32), np.cumsum(lengths)[:-1])
    expected = [(one[:-2] + one[2:])[::hop].tolist() for one in sequences]

    def compute(block):
        return jax.device_put((block[:-2] + block[2:])[::hop])

    found = blockwise(compute, sequences, list(map(len, expected)), span=3, hop=hop, blocks=(4, 7))
    assert [one.tolist() for one in found] == expected
