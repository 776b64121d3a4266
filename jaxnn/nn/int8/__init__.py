"""Run a network in integers on an x86 processor, at over twice the speed of XLA's products.

With parameters from `quantize`, the functions of `nn.attention` and a TDNN's `advance` take and
give NumPy arrays, and run at once in the calling thread. So they take any shape without compiling,
and threads can share the cores, but JAX cannot trace them. Importing this module imports Numba,
which is slow.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxnn.machine import aligned_empty
from jaxnn.nn import attention, layers
from jaxnn.nn.activations import Activation, relu
from jaxnn.nn.int8 import kernels
from jaxnn.nn.int8.tiles import AVAILABLE, PANEL
from jaxnn.nn.network import Params

__all__ = ["AVAILABLE", "log_softmax", "quantize"]


class _Dense(NamedTuple):
    panels: np.ndarray  # [outputs / PANEL, inputs / 4, PANEL] words of four bytes.
    scales: np.ndarray  # [outputs, in whole panels], as are the next two.
    totals: np.ndarray
    bias: np.ndarray
    inputs: int
    outputs: int


class _Norm(NamedTuple):
    scale: np.ndarray
    bias: np.ndarray


class _Attention(dict[str, _Dense]):
    """The four dense layers, as a type that `nn.attention` can dispatch on."""


class _Packed(NamedTuple):
    """Keys or values, for each item and head."""

    panels: np.ndarray
    scales: np.ndarray  # [items, heads, keys]


def _form_of(function: Any) -> Any:
    """`function.register`, untyped: these forms take and give other types than the first ones."""
    return function.register


def quantize(params: Params) -> Params:
    """Nested dicts and lists of parameters, with each dense layer and norm made for this module.

    It needs `AVAILABLE` to be true, which it is on processors with AVX2.
    """
    if isinstance(params, list):
        return [quantize(one) for one in params]
    if not isinstance(params, dict):
        return np.asarray(params)
    if "weights" in params and np.ndim(params["weights"]) == 2:
        return _quantize_dense(**params)
    if params.keys() == {"scale", "bias"}:
        return _Norm(_floats(params["scale"]), _floats(params["bias"]))
    inner = {name: quantize(one) for name, one in params.items()}
    return _Attention(inner) if "query" in params else inner


def _quantize_dense(weights: np.ndarray, bias: Any = 0.0) -> _Dense:
    inputs, outputs = weights.shape
    panels = _zeros(-(-outputs // PANEL), -(-inputs // 4), PANEL)
    scales, totals, shifts = np.zeros((3, len(panels) * PANEL), np.float32)
    kernels.pack_weights(_floats(np.asarray(weights).T), panels, scales, totals)
    shifts[:outputs] = bias
    return _Dense(panels, scales, totals, shifts, inputs, outputs)


@_form_of(layers.dense)
@_form_of(attention.project)
def _project(layer: _Dense, rows: np.ndarray, activation: Activation | None = None) -> Any:
    if rows.shape[-1] != layer.inputs:
        raise ValueError(f"the layer takes [..., {layer.inputs}], not {list(rows.shape)}")
    flat, fused = _floats(rows).reshape(-1, layer.inputs), activation is attention.gelu
    out = np.empty((len(flat), len(layer.scales)), np.float32)
    kernels.project(flat, *layer[:4], fused, out)
    outputs: Any = out[:, : layer.outputs].reshape(*rows.shape[:-1], layer.outputs)
    return outputs if fused or activation is None else np.asarray(activation(outputs))


@_form_of(layers.activate)
def _activate(layer: _Dense, outputs: Any, activation: Activation) -> np.ndarray:
    rows = np.array(outputs if activation is relu else activation(outputs), np.float32, order="C")
    kernels.rms_normalise(rows.reshape(-1, layer.outputs), activation is relu)
    return rows


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """`jax.nn.log_softmax` for NumPy's arrays."""
    rows = np.array(logits, np.float32, order="C")
    kernels.log_softmax(rows.reshape(-1, rows.shape[-1]))
    return rows


@_form_of(attention.layer_norm)
def _layer_norm(norm: _Norm, rows: np.ndarray, epsilon: float = 1e-5) -> np.ndarray:
    flat = _floats(rows).reshape(-1, len(norm.scale))
    out = np.empty_like(flat)
    kernels.layer_norm(flat, *norm, epsilon, out)
    return out.reshape(rows.shape)


@_form_of(attention.by_head)
def _by_head(
    layer: _Attention, keys: np.ndarray, values: np.ndarray, heads: int
) -> tuple[_Packed, _Packed]:
    keys, values = _split(keys, heads), _split(values, heads)
    items, count, _, size = keys.shape
    key_scales, value_scales = np.empty((2, items, heads, count), np.float32)
    key_panels = _zeros(items, heads, -(-count // PANEL), -(-size // 2), PANEL)
    value_panels = _zeros(items, heads, -(-size // PANEL), -(-count // 2), PANEL)
    kernels.pack_keys(keys, key_panels, key_scales)
    kernels.pack_values(values, value_panels, value_scales)
    return _Packed(key_panels, key_scales), _Packed(value_panels, value_scales)


@_form_of(attention.attend)
def _attend(
    layer: _Attention,
    rows: np.ndarray,
    keys: _Packed,
    values: _Packed,
    mask: np.ndarray | None,
    *,
    with_weights: bool = False,
) -> Any:
    items, heads, count = keys.scales.shape
    queries, leading = _split(_project(layer["query"], rows), heads), rows.shape[:-2]
    bias = np.zeros((1, count)) if mask is None else np.asarray(mask)
    bias = np.where(bias, 0, kernels.MASKED) if bias.dtype == bool else bias
    bias = np.broadcast_to(np.maximum(bias, kernels.MASKED), (*leading, bias.shape[-2], count))
    if len(queries) != items:
        raise ValueError(f"queries of {len(queries)} items cannot attend to keys of {items}")
    mixed = np.empty_like(queries)
    weights = np.zeros((items, heads, rows.shape[-2], count * with_weights), np.float32)
    bias = np.array(bias, np.float32, order="C").reshape(items, -1, count)
    kernels.attend(queries, *keys, *values, bias, mixed, weights)
    outputs = _project(layer["output"], mixed.reshape(rows.shape))
    return (outputs, weights.reshape(*leading, *weights.shape[1:])) if with_weights else outputs


def _split(rows: np.ndarray, heads: int) -> np.ndarray:
    return _floats(rows).reshape(-1, rows.shape[-2], heads, rows.shape[-1] // heads)


def _floats(array: Any) -> np.ndarray:
    """Numba would compile its kernels again for an array that is strided or read-only."""
    array = np.ascontiguousarray(array, np.float32)
    return array if array.flags.writeable else array.copy()


def _zeros(*shape: int) -> np.ndarray:
    words = aligned_empty(shape, np.int32)
    words.fill(0)
    return words
