"""Backpropagation by hand, in NumPy: what `jax.grad` does for the MLP, written out.

It reads the parameters of `nn.mlp` and keeps their dtype. `activations` names each layer's
activation, so `nn.mlp([39, 64, 10])` is `["relu", "linear"]`.

>>> params = [{"weights": np.zeros((1, 2)), "bias": np.zeros(2)}]
>>> data = np.array([[-1.0], [1.0]]), np.array([0, 1])
>>> params, losses = train(params, ["linear"], *data, learning_rate=1.0, epochs=20)
>>> posteriors(params, ["linear"], data[0]).argmax(axis=1)
array([0, 1])
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxnn.nn.batches import epoch_order

Array = np.ndarray
Layers = list[dict[str, Array]]
# (outputs, targets) -> the summed loss and its gradient, which may take the place of `outputs`.
Loss = Callable[[Array, Array], tuple[float, Array]]

_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _sigmoid(z: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * z)  # Unlike exp, tanh cannot overflow.


def _gelu_gate(z: Array) -> Array:
    return _sigmoid(2 * _GELU_SCALE * z * (1 + _GELU_CUBIC * z * z))


def _gelu_slope(z: Array, h: Array) -> Array:
    gate = _gelu_gate(z)
    return gate + h * (1 - gate) * 2 * _GELU_SCALE * (1 + 3 * _GELU_CUBIC * z * z)


# For each activation, h = f(z) and the slope f'(z). Where the slope needs only h, f overwrites z.
ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array, Array], Array] | None]] = {
    "linear": (lambda z: z, None),
    "sigmoid": (_sigmoid, lambda z, h: h * (1 - h)),
    "tanh": (lambda z: np.tanh(z, out=z), lambda z, h: 1 - h * h),
    "relu": (lambda z: np.maximum(z, 0, out=z), lambda z, h: h > 0),
    "leaky_relu": (lambda z: np.maximum(z, 0.01 * z, out=z), lambda z, h: np.where(h < 0, 0.01, 1)),
    "gelu": (lambda z: z * _gelu_gate(z), _gelu_slope),
    "silu": (lambda z: z * _sigmoid(z), lambda z, h: h + _sigmoid(z) * (1 - h)),
}


def cross_entropy(logits: Array, targets: Array) -> tuple[float, Array]:
    """For classes or probabilities. The gradient is the posteriors minus the targets."""
    logits -= logits.max(axis=1, keepdims=True)
    hard = targets.ndim == 1
    where = (np.arange(len(logits)), targets) if hard else ...
    hits = logits[where].sum() if hard else np.vdot(logits, targets)
    gradient = np.exp(logits, out=logits)
    totals = gradient.sum(axis=1, keepdims=True)
    gradient /= totals
    gradient[where] -= 1 if hard else targets
    return np.log(totals).sum() - hits, gradient


def squared_error(outputs: Array, targets: Array) -> tuple[float, Array]:
    """For targets of the outputs' shape. The gradient is the error itself."""
    error = outputs - targets
    return 0.5 * np.vdot(error, error), error


def forward(params: Layers, activations: Sequence[str], inputs: Array) -> list[tuple[Array, Array]]:
    """The inputs, and then each layer's (z, h): its weighted sums and its outputs."""
    trace = [(inputs, inputs)]
    for layer, name in zip(params, activations, strict=True):
        z = trace[-1][1] @ layer["weights"]
        z += layer["bias"]
        trace.append((z, ACTIVATIONS[name][0](z)))
    return trace


def backward(
    params: Layers,
    activations: Sequence[str],
    trace: list[tuple[Array, Array]],
    delta: Array,
    gradient: Layers,
) -> None:
    """The chain rule: carry `delta`, the gradient at the outputs, down to fill `gradient`."""
    for index in reversed(range(len(params))):
        if slope := ACTIVATIONS[activations[index]][1]:
            delta *= slope(*trace[index + 1])
        np.matmul(trace[index][1].T, delta, out=gradient[index]["weights"])
        delta.sum(axis=0, out=gradient[index]["bias"])
        if index:
            delta = delta @ params[index]["weights"].T


def value_and_gradient(
    params: Layers,
    activations: Sequence[str],
    inputs: Array,
    targets: Array,
    loss: Loss = cross_entropy,
    *,
    scale: float = 1.0,
    out: Layers | None = None,
) -> tuple[float, Layers]:
    """The mean loss of a batch, and `scale` times its gradient, written into `out` if given."""
    gradient = out or _copy(params)
    trace = forward(params, activations, inputs)
    outputs = trace[-1][1]  # The loss may overwrite them, and a nonlinear slope reads them.
    total, delta = loss(outputs if activations[-1] == "linear" else outputs.copy(), targets)
    delta *= scale / len(inputs)
    backward(params, activations, trace, delta, gradient)
    return float(total) / len(inputs), gradient


def train(
    params: Any,
    activations: Sequence[str],
    inputs: Array,
    targets: Array,
    *,
    learning_rate: float,
    loss: Loss = cross_entropy,
    batch_size: int = 32,
    epochs: int = 1,
    seed: int = 0,
) -> tuple[Layers, list[float]]:
    """The steps that `nn.train` takes with `optax.sgd`. Gives the layers and each epoch's loss."""
    params, step, losses = _copy(params), _copy(params), []
    pairs = [(p[name], s[name]) for p, s in zip(params, step, strict=True) for name in p]
    for epoch in range(epochs):
        order, total = epoch_order(len(inputs), seed, epoch), 0.0
        shuffled_inputs, shuffled_targets = inputs[order], targets[order]
        for start in range(0, len(inputs), batch_size):
            x, y = shuffled_inputs[start:][:batch_size], shuffled_targets[start:][:batch_size]
            # The rate scales the smallest array there is: the gradient at the outputs.
            mean, _ = value_and_gradient(
                params, activations, x, y, loss, scale=learning_rate, out=step
            )
            total += mean * len(x)
            for values, change in pairs:
                values -= change
        losses.append(total / len(inputs))
    return params, losses


def posteriors(params: Layers, activations: Sequence[str], inputs: Array) -> Array:
    """The softmax of the outputs."""
    scores = forward(params, activations, inputs)[-1][1]
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def _copy(params: Any) -> Layers:
    return [{name: np.array(values) for name, values in layer.items()} for layer in params]
