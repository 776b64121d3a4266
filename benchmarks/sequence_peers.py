"""`nn.lstm` and `nn.conformer` on PyTorch's own layers, for the benchmark and the tests.

Each function takes jaxnn's parameters, with tensors for leaves, and gives the logits.
"""

from typing import Any

import torch
from torch.nn import functional


def lstm(params: Any, inputs: Any, lengths: Any, strides: list[int]) -> Any:
    rows, lengths = _front_end(params, inputs, lengths, strides)
    packed = bool(lengths.min() < rows.shape[1])  # Packing is slower, so only where it is needed.
    for layer in params["layers"]:
        weights = []
        for own in layer:
            weights += own["weights"].T, own["recurrent"].T, own["bias"], 0 * own["bias"]
        module = torch.nn.LSTM(
            rows.shape[2], len(layer[0]["recurrent"]), bidirectional=len(layer) > 1, device="meta"
        )
        named = dict(zip(dict(module.named_parameters()), weights, strict=True))
        given = rows.transpose(0, 1)
        if packed:
            given = torch.nn.utils.rnn.pack_padded_sequence(given, lengths, enforce_sorted=False)
        result = torch.func.functional_call(module, named, (given,))[0]
        if packed:
            result = torch.nn.utils.rnn.pad_packed_sequence(result, total_length=rows.shape[1])[0]
        rows = result.transpose(0, 1)
    return _output(params, rows)


def conformer(params: Any, inputs: Any, lengths: Any, strides: list[int], heads: int) -> Any:
    rows, lengths = _front_end(params, inputs, lengths, strides)
    mask = _mask(rows, lengths)
    for block in params["layers"]:
        rows = rows + 0.5 * _feed_forward(block["before"], rows)
        rows = rows + _attention(block["attention"], rows, mask, heads)
        rows = rows + _convolution(block["convolution"], rows, mask)
        rows = _norm(block["norm"], rows + 0.5 * _feed_forward(block["after"], rows))
    return _output(params, rows)


def _front_end(params: Any, rows: Any, lengths: Any, strides: list[int]) -> tuple[Any, Any]:
    for layer, stride in zip(params["front_end"], strides, strict=True):
        taps = layer["weights"].unflatten(0, (2 * stride + 1, -1)).permute(2, 1, 0)
        rows = (rows * _mask(rows, lengths)[..., None]).mT
        rows = functional.silu(functional.conv1d(rows, taps, layer["bias"], stride, stride).mT)
        rows, lengths = functional.rms_norm(rows, rows.shape[2:], eps=1e-6), -(-lengths // stride)
    return rows, lengths


def _attention(part: Any, rows: Any, mask: Any, heads: int) -> Any:
    rows = _norm(part["norm"], rows)
    split = [
        _linear(part[name], rows).unflatten(2, (heads, -1)).transpose(1, 2)
        for name in ("query", "key", "value")
    ]
    mixed = functional.scaled_dot_product_attention(*split, mask[:, None, None])
    return _linear(part["output"], mixed.transpose(1, 2).flatten(2))


def _convolution(part: Any, rows: Any, mask: Any) -> Any:
    rows = functional.glu(_linear(part["expand"], _norm(part["norm"], rows))) * mask[..., None]
    taps, bias = part["depthwise"]["weights"].T[:, None], part["depthwise"]["bias"]
    rows = functional.conv1d(rows.mT, taps, bias, padding="same", groups=len(bias)).mT
    return _linear(part["contract"], functional.silu(_norm(part["inner_norm"], rows)))


def _feed_forward(part: Any, rows: Any) -> Any:
    inner = _linear(part["expand"], _norm(part["norm"], rows))
    return _linear(part["contract"], functional.silu(inner))


def _output(params: Any, rows: Any) -> Any:
    for layer in params["output"]:
        rows = _linear(layer, rows)
    return rows


def _mask(rows: Any, lengths: Any) -> Any:
    ends = lengths[:, None].to(rows.device, non_blocking=True)
    return torch.arange(rows.shape[1], device=rows.device) < ends


def _linear(layer: Any, rows: Any) -> Any:
    return functional.linear(rows, layer["weights"].T, layer["bias"])


def _norm(norm: Any, rows: Any) -> Any:
    return functional.layer_norm(rows, rows.shape[2:], norm["scale"], norm["bias"])
