import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from jaxnn import nn
from jaxnn.errors import InputError
from jaxnn.pretrained import wav2vec2, wav2vec2_windows
from jaxnn.pretrained.wav2vec2_weights import convert

RNG = np.random.default_rng(0)
SMALL = {
    "conv_dim": [8, 6, 8],
    "conv_kernel": [10, 3, 2],
    "conv_stride": [5, 2, 2],
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 4,
    "vocab_size": 7,
}
LARGE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}
TINY = wav2vec2.Config((8, 8), (10, 2), (5, 2), True, 8, 16, 2, 1, False, 4, 2, tokens=3)


def random_params():
    shapes = jax.eval_shape(wav2vec2.network(TINY).init, jax.random.key(0))
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda leaf: 0.4 * rng.standard_normal(leaf.shape, np.float32), shapes)


def reference(kind, **settings):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    model = getattr(transformers, kind)(transformers.Wav2Vec2Config(**SMALL | settings)).eval()
    model.requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.2 * torch.randn_like(parameter)
    tensors = {name: tensor.numpy() for name, tensor in model.state_dict().items()}

    def run(samples):
        values = transformers.Wav2Vec2FeatureExtractor()(samples, sampling_rate=16000).input_values
        return model(torch.tensor(values[0])[None], output_hidden_states=True)

    return run, *convert(model.config.to_dict(), tensors)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Wav2Vec2ForCTC", {}),
        ("Wav2Vec2Model", LARGE | {"adapter_attn_dim": 4, "num_conv_pos_embeddings": 5}),
    ],
)
def test_a_padded_batch_agrees_with_transformers_on_each_utterance_alone(kind, settings):
    run, config, params = reference(kind, **settings)
    samples = np.cumsum(RNG.standard_normal((2, 900), np.float32), axis=1)
    samples[1, 517:] = np.nan
    inputs, network = nn.Padded(samples, np.array([900, 517])), wav2vec2.network(config)
    # Releases of transformers differ on whether the last hidden state includes the final norm.
    ours = [*network.hidden(params, inputs)[:-1], network.apply(params, inputs)]
    for item, length in enumerate(inputs.lengths):
        theirs = run(samples[item, :length])
        for mine, expected in zip(ours, [*theirs.hidden_states[:-1], theirs[0]], strict=True):
            assert_allclose(mine[item, : config.frames(length)], expected[0], atol=1e-4)
    early = wav2vec2.hidden_states(config, params, inputs, layers=1)
    assert len(early) == 2 and np.array_equal(early[1], ours[1])


def test_fine_tuning_by_ctc_learns_and_spares_the_front_end():
    network, labels = wav2vec2.network(TINY), np.array([[1, 2], [2, 1]])
    inputs = nn.Padded(RNG.standard_normal((2, 120), np.float32), np.array([120, 90]))

    def loss(logits, targets):
        padding = ~nn.Padded(logits, targets[1]).mask()
        with jax.numpy_rank_promotion("allow"):
            return optax.ctc_loss(logits, 1.0 * padding, targets[0], 0.0 * targets[0])

    params, data = network.init(jax.random.key(0)), (inputs, (labels, TINY.frames(inputs.lengths)))
    trained = nn.train(network, params, data, optimizer=optax.adam(0.03), loss=loss, epochs=40)
    assert trained.history[-1]["loss"] < 0.1 * trained.history[0]["loss"]
    assert jax.tree.all(
        jax.tree.map(np.array_equal, params["front_end"], trained.params["front_end"])
    )


@pytest.mark.parametrize(("exact", "tolerance"), [(True, 1e-4), (False, 0.1)])
def test_the_runner_gives_what_the_whole_network_gives(exact, tolerance):
    params, samples = random_params(), RNG.standard_normal(777, np.float32)
    whole = wav2vec2.network(TINY).apply(params, nn.Padded(samples[None], np.array([777])))
    runner = wav2vec2_windows.Runner(TINY, params, exact=exact)
    empty, logits = runner.logits([samples[:9], samples])
    assert empty.shape == (0, 3)
    assert_allclose(logits, whole[0], atol=tolerance)


@pytest.mark.parametrize("length", [0, 14, 15, 12_814, 12_815, 23_614, 23_615, 99_999])
def test_windows_keep_each_frame_once(length):
    windows = wav2vec2_windows.cut(TINY, np.arange(length))
    starts = [window.samples[:: TINY.shift][window.kept] for window in windows]
    assert np.array_equal(np.concatenate(starts), TINY.shift * np.arange(TINY.frames(length)))
    assert all(window.kept.stop <= TINY.frames(len(window.samples)) <= 1280 for window in windows)


def test_what_cannot_be_run_is_named():
    with pytest.raises(InputError, match="add_adapter"):
        convert({"add_adapter": True}, {})
    with pytest.raises(InputError, match="15 samples or more"):
        wav2vec2.hidden_states(TINY, {}, nn.Padded(np.zeros((1, 14)), np.array([14])))
