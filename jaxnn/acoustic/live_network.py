"""A hybrid's network for frames as they come. Each layer keeps the rows that it will read again.

Where it can, a TDNN runs in 8-bit integers (`nn.int8`). On the few rows of a chunk that is several
times as fast as XLA, and takes any number of them without compiling.
"""

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np

from jaxnn import nn
from jaxnn.acoustic.hybrid import Hybrid
from jaxnn.nn import int8


class LiveNetwork:
    """For a hybrid that `has_finite_reach`. Make it with `of`, so that streams share it."""

    def __init__(self, hybrid: Hybrid) -> None:
        assert hybrid.architecture
        network, self.framing = hybrid.network, hybrid.framing
        is_relu = hybrid.architecture.get("activation", "relu") == "relu"
        self.integers = int8.AVAILABLE and is_relu and network.advance is not None
        self._window = np.arange(2 * self.framing.context + 1)
        step = partial(_advance, network, self.framing.stride)
        row = np.zeros((1, hybrid.architecture["sizes"][0]), np.float32)
        _, past = jax.eval_shape(step, hybrid.params, hybrid.log_priors, row, None)
        self._zeros = jax.tree.map(lambda one: np.zeros(one.shape, one.dtype), past)
        weights = hybrid.params, np.asarray(hybrid.log_priors)
        if self.integers:
            weights = int8.quantize(weights[0]), weights[1]
            self._step = partial(step, *weights, log_softmax=int8.log_softmax)
        else:
            self._zeros, weights = jax.device_put((self._zeros, weights))
            self._step = partial(_compiled_advance, *step.args, *weights)

    @staticmethod
    def of(hybrid: Hybrid) -> "LiveNetwork":
        if hybrid not in _made:
            _made[hybrid] = LiveNetwork(hybrid)
        return _made[hybrid]

    def advance(self, frames: np.ndarray, past: Any = None) -> tuple[np.ndarray, Any]:
        """A score for each new frame, `reach` frames late, and the `past` for the next call.

        `frames` begins with the last `2 context` of the call before.
        """
        count = len(frames) - len(self._window) + 1
        rows = frames.take(np.arange(count)[:, None] + self._window, axis=0).reshape(count, -1)
        scores, past = self._step(rows, past or self._zeros)
        return np.asarray(scores), past


_made: WeakKeyDictionary[Hybrid, LiveNetwork] = WeakKeyDictionary()


def _advance(
    network: nn.Network,
    stride: int,
    params: nn.Params,
    log_priors: Any,
    rows: Any,
    past: Any,
    log_softmax: Any = jax.nn.log_softmax,
) -> tuple[Any, Any]:
    if network.advance:
        logits, past = network.advance(params, rows, past, stride)
    else:
        logits = network.apply(params, rows)
    return log_softmax(logits) - log_priors[None], past


_compiled_advance = jax.jit(_advance, static_argnums=(0, 1))
