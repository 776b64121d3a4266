import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn import features


def noise(count, seed=0):
    return (0.1 * np.random.default_rng(seed).normal(size=count) + 0.02).astype(np.float32)


@pytest.mark.parametrize("cepstra", [None, 13])
@pytest.mark.parametrize(
    "bank",
    [
        features.Filterbank(),
        features.Filterbank(8000, 23, low_hz=100, high_hz=3700),
        features.Filterbank(22050, 64, window_ms=20, shift_ms=5, preemphasis=0.9),
    ],
)
def test_frames_match_kaldi(bank, cepstra):
    knf = pytest.importorskip("kaldi_native_fbank")
    options = knf.MfccOptions() if cepstra else knf.FbankOptions()
    options.use_energy = False
    frame, mel = options.frame_opts, options.mel_opts
    frame.dither, frame.snip_edges, frame.samp_freq = 0, False, bank.sample_rate
    frame.frame_length_ms, frame.frame_shift_ms = bank.window_ms, bank.shift_ms
    frame.preemph_coeff = bank.preemphasis
    mel.num_bins, mel.low_freq, mel.high_freq = bank.num_bins, bank.low_hz, bank.high_hz or 0
    recordings = [noise(count, count) for count in (700, 16079, 90_080)]
    for samples, ours in zip(recordings, features.extract(recordings, bank, cepstra), strict=True):
        theirs = (knf.OnlineMfcc if cepstra else knf.OnlineFbank)(options)
        theirs.accept_waveform(bank.sample_rate, (samples * 32768).tolist())
        theirs.input_finished()
        expected = [theirs.get_frame(index) for index in range(theirs.num_frames_ready)]
        np.testing.assert_allclose(ours, expected, atol=0.02 if cepstra else 0.005)


@given(st.lists(st.integers(0, 100_000), min_size=1, max_size=5))
def test_neighbours_change_nothing(counts):
    recordings = [noise(count, seed) for seed, count in enumerate(counts)]
    for samples, together in zip(recordings, features.extract(recordings), strict=True):
        assert together.shape == ((len(samples) + 80) // 160, 40)
        np.testing.assert_allclose(together, features.extract([samples])[0], atol=1e-4)


def test_the_pure_function_agrees_and_has_a_gradient():
    batch = np.stack([noise(4000, seed) for seed in range(2)])
    expected = features.extract(list(batch))
    np.testing.assert_allclose(jax.vmap(features.log_mel)(batch), expected, atol=1e-3)
    gradient = jax.grad(lambda samples: features.log_mel(samples).sum())(batch[0])
    assert np.isfinite(gradient).all() and np.abs(gradient).max() > 0


def test_a_click_peaks_in_the_frame_that_holds_it():
    samples = np.zeros(16000)
    samples[160 * 37 + 80] = 1
    assert features.log_mel(samples).sum(axis=1).argmax() == 37


def test_stereo_is_refused_with_its_shape():
    with pytest.raises(ValueError, match=r"\[800, 2\]"):
        features.extract([np.zeros((800, 2))])
