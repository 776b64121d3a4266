"""The rows of `accelerator` for the encoders of Whisper and wav2vec2, with random weights.

The peer is transformers, with PyTorch's fused attention. Both sides find their inputs on the
device and leave the last hidden state there. On an accelerator the weights are in bfloat16. On a
CPU they are float32, and there is one layer and one short input.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks.harness import Contest, on_cpu, peer, pytorch
from jaxnn import nn
from jaxnn.nn.precision import fastest
from jaxnn.pretrained import wav2vec2, whisper
from jaxnn.pretrained.wav2vec2_weights import convert
from jaxnn.pretrained.whisper_weights import read_config, read_encoder

BATCH = 1 if on_cpu() else 16


def whisper_encoder() -> Contest | None:
    if not (pytorch()[0] and (transformers := peer("transformers"))):
        return None
    layers, seconds = (1, 2) if on_cpu() else (6, 30)
    settings = transformers.WhisperConfig(
        d_model=512,
        encoder_layers=layers,
        encoder_attention_heads=8,
        encoder_ffn_dim=2048,
        decoder_attention_heads=8,
        decoder_ffn_dim=2048,
        max_source_positions=50 * seconds,
    )
    model = transformers.models.whisper.modeling_whisper.WhisperEncoder(settings)
    config = read_config(settings.to_dict())
    params = {"encoder": read_encoder(config, _arrays(model, "encoder."))}
    frames = np.random.default_rng(0).standard_normal((BATCH, 100 * seconds, 80), np.float32)
    return _contest(
        f"Whisper base's encoder, {BATCH} × {seconds} s",
        lambda params, inputs: whisper.encode(config, params, inputs)[-1],
        params,
        frames,
        model,
        frames.swapaxes(1, 2).copy(),
    )


def wav2vec2_encoder() -> Contest | None:
    if not (pytorch()[0] and (transformers := peer("transformers"))):
        return None
    layers, seconds = (1, 2) if on_cpu() else (12, 10)
    model = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(num_hidden_layers=layers))
    config, params = convert(model.config.to_dict(), _arrays(model), normalise=False)
    samples = np.random.default_rng(0).standard_normal((BATCH, 16000 * seconds), np.float32)
    case = f"wav2vec2 base, {BATCH} × {seconds} s"
    return _contest(case, wav2vec2.network(config).apply, params, samples, model, samples)


def _arrays(model: Any, prefix: str = "") -> dict[str, np.ndarray]:
    return {prefix + name: tensor.numpy() for name, tensor in model.state_dict().items()}


def _contest(
    case: str, apply: Callable, params: nn.Params, values: np.ndarray, model: Any, given: np.ndarray
) -> Contest:
    torch, device = pytorch()
    dtype, apply = torch.float32 if on_cpu() else torch.bfloat16, jax.jit(apply)
    params = fastest(params, integers=False).params
    inputs = jax.device_put(nn.Padded(values, np.full(BATCH, values.shape[1])))
    model, tensor = model.eval().to(device, dtype), torch.tensor(given, dtype=dtype, device=device)

    @torch.inference_mode()
    def theirs() -> Any:
        states = model(tensor).last_hidden_state
        if device == "cuda":
            torch.cuda.synchronize()
        return states

    calls = {"jaxnn": lambda: apply(params, inputs), "PyTorch": theirs}
    return Contest(case, calls, 1e-3 if on_cpu() else 0.05)
