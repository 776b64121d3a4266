import os

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from jaxnn import io, nn
from jaxnn.errors import InputError
from jaxnn.nn import int8
from jaxnn.pretrained import whisper
from jaxnn.pretrained.whisper_inference import Runner
from jaxnn.pretrained.whisper_weights import read_config, read_decoder, read_encoder

RNG = np.random.default_rng(0)
TINY = whisper.Config(6, 16, 24, 2, 1, 1, vocabulary=11, max_steps=120, max_tokens=12)
real_weights = pytest.mark.skipif(
    not os.environ.get("JAXNN_DOWNLOADS"), reason="set JAXNN_DOWNLOADS=1 to test real weights"
)


@pytest.fixture(scope="module")
def params():
    return jax.device_get(whisper.network(TINY).init(jax.random.key(0)))


def assert_agrees(model, config, params, frames, tokens):
    torch = pytest.importorskip("torch")
    with torch.no_grad():
        theirs = model(
            torch.tensor(frames).swapaxes(1, 2),
            decoder_input_ids=torch.tensor(tokens),
            output_hidden_states=True,
        )
    inputs = nn.Padded(frames, np.full(len(frames), frames.shape[1])), tokens
    hidden = whisper.network(config).hidden(params, inputs)
    expected = [*theirs.encoder_hidden_states, *theirs.decoder_hidden_states, theirs.logits]
    for ours, own in zip([*hidden, whisper.logits(params, hidden[-1])], expected, strict=True):
        assert_allclose(ours, own, atol=1e-3, rtol=1e-4)


def test_every_hidden_state_and_the_logits_agree_with_transformers():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    settings = transformers.WhisperConfig(
        **{f"{part}_{name}": n for part in ("encoder", "decoder") for name, n in sizes.items()},
        **{f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")},
        d_model=16,
        vocab_size=11,
        num_mel_bins=6,
        max_source_positions=10,
    )
    model = transformers.WhisperForConditionalGeneration(settings).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.2 * torch.randn_like(parameter)
    tensors = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    config = read_config(settings.to_dict())
    params = {"encoder": read_encoder(config, tensors), "decoder": read_decoder(config, tensors)}
    frames = RNG.standard_normal((2, 20, 6), np.float32)
    assert_agrees(model, config, params, frames, RNG.integers(11, size=(2, 5)))


@real_weights
def test_real_weights_agree_with_transformers():
    transformers, loaded = (
        pytest.importorskip("transformers"),
        io.load_whisper("openai/whisper-tiny"),
    )
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    samples = np.pad(0.1 * RNG.standard_normal(32000, np.float32), (0, 448000))
    tokens = np.array([loaded.tokenizer.encode(" Hello there.").ids])
    assert_agrees(
        model.eval(), loaded.config, loaded.params, whisper.log_mel(samples)[None], tokens
    )


@pytest.mark.parametrize("bins", [80, 128])
def test_frames_agree_with_transformers(bins):
    extractor = pytest.importorskip("transformers").WhisperFeatureExtractor(bins, chunk_length=1)
    samples = np.pad(0.1 * RNG.standard_normal(9000, np.float32), (0, 7000))
    expected = extractor(samples, sampling_rate=16000).input_features[0].T
    assert_allclose(whisper.log_mel(samples, bins), expected, atol=1e-4)
    compiled = jax.jit(whisper.log_mel, static_argnums=1)
    assert_allclose(compiled(samples[None], bins)[0], expected, atol=1e-4)


def test_padding_changes_neither_outputs_nor_gradients(params):
    frames, tokens = RNG.standard_normal((1, 13, 6), np.float32), np.array([[1, 2, 3]])
    padded = np.pad(frames, [(0, 0), (0, 7), (0, 0)], constant_values=np.nan)

    @jax.jit
    @jax.value_and_grad
    def run(params, frames, tokens):
        outputs = whisper.network(TINY).apply(params, (nn.Padded(frames, np.array([13])), tokens))
        return (outputs[:, :3] ** 2).mean()

    with jax.numpy_rank_promotion("raise"):
        results = run(params, frames, tokens), run(params, padded, np.pad(tokens, [(0, 0), (0, 2)]))
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-5), *results)


def test_the_encoder_works_under_vmap_and_stops_at_any_layer(params):
    frames = nn.Padded(RNG.standard_normal((3, 1, 8, 6), np.float32), np.array([[8], [5], [2]]))
    mapped = jax.jit(jax.vmap(lambda one: whisper.encode(TINY, params, one, layers=0)))(frames)
    together = jax.jit(whisper.encode, static_argnums=0)(
        TINY, params, nn.Padded(*(a[:, 0] for a in frames))
    )
    assert (len(mapped), len(together)) == (1, 2)
    assert_allclose(mapped[0][:, 0], together[0], atol=1e-5)
    with pytest.raises(InputError, match=r"at most 240 frames, 6\], not \[1, 241, 6\]"):
        whisper.encode(TINY, params, nn.Padded(np.zeros((1, 241, 6)), np.array([241])))


def test_fine_tuning_learns_to_tell_two_sounds_apart(params):
    frames = nn.Padded(RNG.standard_normal((2, 8, 6), np.float32), np.array([8, 5]))
    tokens, network = np.array([[0, 1, 2, 3], [0, 4, 5, 3]]), whisper.network(TINY)
    data = (frames, tokens[:, :-1]), tokens[:, 1:]
    trained = nn.train(network, params, data, optimizer=optax.adam(0.01), epochs=40)
    assert np.array_equal(network.apply(trained.params, data[0]).argmax(-1), data[1])


@pytest.mark.parametrize("integers", [False, True])
def test_a_token_at_a_time_with_swapped_beams_gives_the_logits_of_the_whole(params, integers):
    if integers and not int8.AVAILABLE:
        pytest.skip("needs AVX2")
    runner, samples = Runner(TINY, params, integers), 0.1 * RNG.standard_normal(9000, np.float32)
    frames = whisper.log_mel(np.pad(samples, (0, 120 * 320 - 9000)), 6)
    tokens = np.array([[1, 2, 3], [4, 5, 6]])
    inputs = nn.Padded(np.stack([frames] * 2), np.array([240, 240])), tokens
    expected = whisper.network(TINY).apply(params, inputs)[:, -1]
    memory = runner.remember([runner.encode(samples, thinned=False)])
    _, cache = runner.advance(tokens[None, ::-1, :2], memory, runner.empty_cache(1, 2, 3))
    logits, _ = runner.advance(
        tokens[None, :, 2:], memory, runner.reorder(cache, np.array([[1, 0]]))
    )
    assert_allclose(logits[0], expected, atol=0.05 if integers else 1e-4)


def test_thinned_padding_gives_the_same_output_where_its_steps_are_alike(params, monkeypatch):
    flat = params | {"encoder": params["encoder"] | {"positions": np.zeros((120, 16), np.float32)}}
    runner, samples = Runner(TINY, flat, False), 0.1 * RNG.standard_normal(3200, np.float32)
    thin = runner.encode(samples)
    monkeypatch.setattr("jaxnn.pretrained.whisper_inference._THINNING", 1)
    whole = runner.encode(samples)
    assert len(whole.rows) == 120
    assert len(thin.rows) < 45 and np.exp(thin.bias).sum() == pytest.approx(120)
    assert_allclose(thin.rows[:10], whole.rows[:10], atol=1e-4)
