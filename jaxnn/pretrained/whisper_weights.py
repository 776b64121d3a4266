"""A Whisper checkpoint of transformers: its settings and its weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxnn.errors import InputError
from jaxnn.nn.network import Params
from jaxnn.pretrained.weights import Weights
from jaxnn.pretrained.whisper import Config

if TYPE_CHECKING:
    from tokenizers import Tokenizer


@dataclass(frozen=True, eq=False)
class Whisper:
    """A model with all that transcription needs, as `io.load_whisper` gives it."""

    config: Config
    params: Params
    tokenizer: "Tokenizer"
    languages: Mapping[str, int]  # The token of each code. A model for English alone has none.
    suppressed: tuple[int, ...]  # Tokens that stand for no speech, such as brackets and notes.
    alignment_heads: tuple[tuple[int, int], ...]  # Each (layer, head) that follows the audio.


def read_config(settings: Mapping[str, Any]) -> Config:
    """From the content of config.json."""
    usual = {
        "activation_function": "gelu",
        "scale_embedding": False,
        "decoder_attention_heads": settings["encoder_attention_heads"],
        "decoder_ffn_dim": settings["encoder_ffn_dim"],
    }
    for name, value in usual.items():
        if settings.get(name, value) != value:
            raise InputError(f"its {name} is {settings[name]!r}, and only {value!r} is supported")
    return Config(
        num_bins=settings["num_mel_bins"],
        width=settings["d_model"],
        inner=settings["encoder_ffn_dim"],
        heads=settings["encoder_attention_heads"],
        encoder_layers=settings["encoder_layers"],
        decoder_layers=settings["decoder_layers"],
        vocabulary=settings["vocab_size"],
        max_steps=settings["max_source_positions"],
        max_tokens=settings["max_target_positions"],
    )


def read_encoder(config: Config, tensors: Mapping[str, np.ndarray]) -> Params:
    weights, width = _model(tensors).under("encoder"), config.width

    def convolution(name: str, inputs: int) -> Params:
        taps = weights.array(f"{name}.weight", width, inputs, 3).transpose(2, 1, 0)
        return {"weights": taps.reshape(-1, width), "bias": weights.array(f"{name}.bias", width)}

    layers = [weights.under(f"layers.{index}") for index in range(config.encoder_layers)]
    return {
        "convolutions": [convolution("conv1", config.num_bins), convolution("conv2", width)],
        "positions": weights.array("embed_positions.weight", config.max_steps, width),
        "blocks": [_block(config, layer) for layer in layers],
        "norm": weights.norm("layer_norm", width),
    }


def read_decoder(config: Config, tensors: Mapping[str, np.ndarray]) -> Params:
    weights, width = _model(tensors).under("decoder"), config.width

    def block(layer: Weights) -> Params:
        return _block(config, layer) | {
            "cross_attention_norm": layer.norm("encoder_attn_layer_norm", width),
            "cross_attention": layer.attention("encoder_attn", width, key_bias=False),
        }

    decoder = {
        "embedding": weights.array("embed_tokens.weight", config.vocabulary, width),
        "positions": weights.array("embed_positions.weight", config.max_tokens, width),
        "blocks": [block(weights.under(f"layers.{at}")) for at in range(config.decoder_layers)],
        "norm": weights.norm("layer_norm", width),
    }
    if "proj_out.weight" in tensors:  # Usually it is tied to the embedding, and not stored.
        decoder["head"] = Weights(tensors).dense("proj_out", width, config.vocabulary, bias=False)
    return decoder


def _model(tensors: Mapping[str, np.ndarray]) -> Weights:
    return Weights(tensors, "" if "encoder.conv1.weight" in tensors else "model.")


def _block(config: Config, layer: Weights) -> Params:
    return {
        "attention_norm": layer.norm("self_attn_layer_norm", config.width),
        "attention": layer.attention("self_attn", config.width, key_bias=False),
        "feed_forward_norm": layer.norm("final_layer_norm", config.width),
        "expand": layer.dense("fc1", config.width, config.inner),
        "contract": layer.dense("fc2", config.inner, config.width),
    }
