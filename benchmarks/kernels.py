"""What the CPU's kernels gain over the same recursions in JAX, in a training step.

A step is the loss and its gradient through a TDNN, at the sizes that the default recipe gives to
0.7 and 5.3 hours of speech. A kernel is worth keeping if it makes a step 1.3 times as fast.
"""

import functools
from collections.abc import Callable, Iterator
from unittest import mock

import jax
import numpy as np
from numpy.testing import assert_allclose

from benchmarks.harness import Row, race, row
from jaxnn import hmm, nn
from jaxnn.hmm import bigram, cpu, recursion

FEATURES, BOTTLENECK, LETTERS = 280, 128, 32
CHUNK_STEPS, UTTERANCE_STEPS = 48, 400
SIZES = {  # The batch, the width, the dilations and the units.
    "0.7 h": (22, 160, [1, 1, 2], 586),
    "5.3 h": (64, 288, [1, 1, 2, 2, 3], 1612),
}


def compare(case: str, network: nn.Network, inputs: np.ndarray, loss: Callable) -> Row:
    arguments = jax.device_put((network.init(jax.random.key(0)), inputs))

    def compiled() -> Callable:
        jax.clear_caches()
        step = jax.value_and_grad(lambda *arguments: loss(network.apply(*arguments)).mean())
        with nn.fast_products():
            return functools.partial(jax.jit(step).lower(*arguments).compile(), *arguments)

    with mock.patch.multiple(cpu, answer=recursion.answer, solve_bigram=bigram.by_products):
        in_jax = compiled()
    timings = race({"kernel": compiled(), "jax": in_jax}, rounds=7, budget=2.0)
    assert_allclose(timings["kernel"].result[0], timings["jax"].result[0], rtol=1e-4)
    return row(case, "jaxnn in pure JAX", timings["kernel"], timings["jax"], context=True)


def cases(name: str, batch: int, width: int, dilations: list[int], units: int) -> Iterator[Row]:
    rng, margins = np.random.default_rng(0), 2 * sum(dilations)
    tdnn = functools.partial(nn.tdnn, dilations=dilations, bottleneck=BOTTLENECK)

    pairs, log_priors = rng.integers(units, size=(2, 50 * units)), np.full(units, -np.log(units))
    inputs = rng.standard_normal((batch, CHUNK_STEPS + margins, FEATURES), np.float32)
    loss = hmm.Bigram.fit(*pairs, log_priors).log_total
    yield compare(f"MMI step, {name}", tdnn([FEATURES, width, units]), inputs, loss)

    batch = round(batch * CHUNK_STEPS / UTTERANCE_STEPS)
    inputs = rng.standard_normal((batch, UTTERANCE_STEPS + margins, FEATURES), np.float32)
    labels = rng.integers(1, LETTERS, (batch, UTTERANCE_STEPS * 2 // 5))
    loss = functools.partial(
        hmm.ctc_loss,
        num_frames=np.full(batch, UTTERANCE_STEPS),
        labels=labels,
        num_labels=np.full(batch, labels.shape[1]),
    )
    yield compare(f"CTC step, {name}", tdnn([FEATURES, width, LETTERS]), inputs, loss)


def run() -> Iterator[Row]:
    if jax.default_backend() == "cpu":
        for name, sizes in SIZES.items():
            yield from cases(name, *sizes)
