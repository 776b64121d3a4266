"""From the settings and tensors of a transformers checkpoint to those of `wav2vec2`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxnn.errors import InputError
from jaxnn.nn.convolution import grouped_layer
from jaxnn.nn.network import Params
from jaxnn.pretrained.wav2vec2 import Config
from jaxnn.pretrained.weights import Weights

_FIELDS = {  # Each field of `Config` that config.json holds as it is.
    "channels": "conv_dim",
    "kernels": "conv_kernel",
    "strides": "conv_stride",
    "width": "hidden_size",
    "inner": "intermediate_size",
    "heads": "num_attention_heads",
    "layers": "num_hidden_layers",
    "pre_norm": "do_stable_layer_norm",
    "position_kernel": "num_conv_pos_embeddings",
    "position_groups": "num_conv_pos_embedding_groups",
    "epsilon": "layer_norm_eps",
}
_REQUIRED = {"hidden_act": "gelu", "feat_extract_activation": "gelu", "add_adapter": False}


def convert(
    settings: Mapping[str, Any], tensors: Mapping[str, np.ndarray], *, normalise: bool = True
) -> tuple[Config, Params]:
    """The model that config.json's `settings` describe. `normalise` is the preprocessor's."""
    for name, value in _REQUIRED.items():
        if settings.get(name, value) != value:
            raise InputError(f"its {name} is {settings[name]!r}, and only {value!r} is supported")
    whole = Weights(tensors)
    fields: dict[str, Any] = {
        field: tuple(settings[name]) if isinstance(settings[name], list) else settings[name]
        for field, name in _FIELDS.items()
        if name in settings
    }
    config = Config(
        **fields,
        group_norm=settings.get("feat_extract_norm", "group") == "group",
        normalise=normalise,
        tokens=len(tensors["lm_head.bias"]) if whole.has("lm_head.bias") else 0,
    )
    if config.width % config.heads:
        raise InputError(f"{config.heads} heads do not divide its width of {config.width}")
    nested = whole.has("wav2vec2.feature_projection.projection.weight")
    model = whole.under("wav2vec2") if nested else whole
    projection, encoder = model.under("feature_projection"), model.under("encoder")
    params = {
        "front_end": _front_end(config, model.under("feature_extractor.conv_layers")),
        "projection_norm": projection.norm("layer_norm", config.channels[-1]),
        "projection": projection.dense("projection", config.channels[-1], config.width),
        "positions": _positions(config, encoder.under("pos_conv_embed.conv")),
        "norm": encoder.norm("layer_norm", config.width),
        "blocks": [
            _block(config, encoder.under(f"layers.{index}"), settings.get("adapter_attn_dim"))
            for index in range(config.layers)
        ],
    }
    if config.tokens:
        params["head"] = whole.dense("lm_head", config.width, config.tokens)
    return config, params


def _front_end(config: Config, weights: Weights) -> list[Params]:
    layers, inputs = [], 1
    for index, (outputs, kernel) in enumerate(zip(config.channels, config.kernels, strict=True)):
        own = weights.under(str(index))
        taps = own.array("conv.weight", outputs, inputs, kernel).T.reshape(-1, outputs)
        bias = own.array("conv.bias", outputs) if own.has("conv.bias") else np.zeros_like(taps[0])
        layer: dict[str, Any] = {"weights": taps, "bias": bias}
        if index == 0 or not config.group_norm:
            layer["norm"] = own.norm("layer_norm", outputs)
        layers.append(layer)
        inputs = outputs
    return layers


def _positions(config: Config, weights: Weights) -> Params:
    """The positional convolution, which is stored as a length and a direction for each tap."""
    groups, kernel, width = config.position_groups, config.position_kernel, config.width
    names = "weight_g", "weight_v"
    if not weights.has(names[0]):
        names = "parametrizations.weight.original0", "parametrizations.weight.original1"
    length = weights.array(names[0], 1, 1, kernel)
    direction = weights.array(names[1], width, width // groups, kernel)
    norm = np.sqrt(np.square(direction).sum(axis=(0, 1), dtype=np.float64)).astype(np.float32)
    taps = (direction * (length / norm)).reshape(groups, -1, *direction.shape[1:])
    return grouped_layer(taps.transpose(0, 3, 2, 1), weights.array("bias", width))


def _block(config: Config, weights: Weights, adapter: int | None) -> Params:
    width, inner = config.width, config.inner
    block = {
        "attention": weights.attention("attention", width),
        "attention_norm": weights.norm("layer_norm", width),
        "expand": weights.dense("feed_forward.intermediate_dense", width, inner),
        "contract": weights.dense("feed_forward.output_dense", inner, width),
        "feed_forward_norm": weights.norm("final_layer_norm", width),
    }
    if adapter and config.pre_norm:
        block["adapter"] = {
            "norm": weights.norm("adapter_layer.norm", width),
            "expand": weights.dense("adapter_layer.linear_1", width, adapter),
            "contract": weights.dense("adapter_layer.linear_2", adapter, width),
        }
    return block
