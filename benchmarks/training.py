"""Training and posteriors beside manual backprop, PyTorch and scikit-learn.

Every contender gets the same NumPy arrays, initial parameters and batches, in float32. A timing is
one whole public call: an epoch of SGD on a ReLU network with cross-entropy, shuffling included, or
the posteriors of all the examples, a batch at a time. PyTorch's row is the faster of eager and
compiled. A share is the rate of the products that the network is defined by, over the best rate
at which this machine multiplies two 2048 × 2048 matrices.
"""

import functools
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import optax

from benchmarks import training_peers as peers
from benchmarks.harness import Row, Timing, race, row
from benchmarks.training_peers import LEARNING_RATE, Calls, Task
from jaxnn import nn

SMALL = [39, 64, 10]
CASES = [  # Name, sizes, batch size, steps.
    ("39-64-10", SMALL, 1, 4000),
    ("39-64-10", SMALL, 32, 2000),
    ("440-256×2-120", [440, 256, 256, 120], 128, 200),
    ("440-1024×3-2000", [440, *[1024] * 3, 2000], 256, 16),
    ("440-2048×4-2000", [440, *[2048] * 4, 2000], 256, 10),
]
SWEEP_MODELS = 32
Timer = Callable[[Calls], dict[str, Timing]]


def run() -> Iterator[Row]:
    rate = matrix_product_rate()
    for name, sizes, batch_size, steps in CASES:
        network = nn.mlp(sizes)
        task = make_task(network, sizes, batch_size, steps)
        yield from training(f"train {name}, batch {batch_size}", network, task, rate)
        yield from posteriors(f"posteriors {name}, batch {batch_size}", network, task, rate)
    # What a caller pays who has only one example at a time, which is all overhead.
    task = make_task(nn.mlp(SMALL), SMALL, batch_size=1, steps=1)
    many = functools.partial(race, rounds=500)
    for one in posteriors("fixed cost of a call for posteriors", nn.mlp(SMALL), task, rate, many):
        yield {**one, "context": True}
    yield from sweep(rate)
    yield from tdnn(rate)


def rested_race(calls: Calls) -> dict[str, Timing]:
    """A race with a pause before each call, as the last library's idle threads spin for a while."""
    paused: Calls = {}
    for name, call in calls.items():
        paused |= {f"before {name}": lambda: time.sleep(0.12), name: call}
    timings = race(paused, budget=8)
    return {name: timings[name] for name in calls}


def matrix_product_rate() -> float:
    """Operations a second, by NumPy or by JAX, whichever is faster."""
    matrix = np.random.default_rng(0).standard_normal((2048, 2048), np.float32)
    out, on_device = np.empty_like(matrix), jax.device_put(matrix)
    calls = [lambda: np.matmul(matrix, matrix, out=out), lambda: on_device @ on_device]
    return 2 * 2048**3 / min(race({"": call}, rounds=9)[""].seconds for call in calls)


def make_task(
    network: nn.Network, sizes: list[int], batch_size: int, steps: int, models: int = 1
) -> Task:
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((batch_size * steps, sizes[0]), np.float32)
    classes = (inputs @ rng.standard_normal((sizes[0], sizes[-1]), np.float32)).argmax(axis=1)
    params = [network.init(jax.random.key(seed)) for seed in range(models)]
    return Task(jax.tree.map(np.array, params), inputs, classes, batch_size)


def training(case: str, network: nn.Network, task: Task, rate: float) -> Iterator[Row]:
    params, optimizer = jax.device_put(task.models[0]), optax.sgd(LEARNING_RATE)
    options = {"optimizer": optimizer, "batch_size": task.batch_size}

    def ours() -> list[nn.Trained]:
        return [nn.train(network, params, (task.inputs, task.classes), **options)]

    return compare_training(case, task, ours, rate)


def sweep(rate: float) -> Iterator[Row]:
    network = nn.mlp(SMALL)
    task = make_task(network, SMALL, batch_size=32, steps=400, models=SWEEP_MODELS)
    options = {"optimizer": optax.sgd, "learning_rates": LEARNING_RATE, "batch_size": 32}

    def ours() -> list[nn.Trained]:
        return nn.sweep(network, (task.inputs, task.classes), seeds=range(SWEEP_MODELS), **options)

    return compare_training(f"sweep of {SWEEP_MODELS} 39-64-10, batch 32", task, ours, rate)


def compare_training(
    case: str, task: Task, ours: Callable[[], list[nn.Trained]], rate: float
) -> Iterator[Row]:
    # The first layer's change depends on every other layer, and it has no backward product.
    start = np.array([model[0]["weights"] for model in task.models])
    sizes = [layer["weights"].size for layer in task.models[0]]
    operations = len(task.models) * len(task.inputs) * (6 * sum(sizes) - 2 * sizes[0])
    calls = {
        "jaxnn": lambda: [trained.params[0]["weights"] for trained in ours()],
        **peers.training_calls(task),
    }
    return compare(case, calls, operations / rate, tolerance=0.02, origin=start)


def posteriors(
    case: str, network: nn.Network, task: Task, rate: float, timer: Timer = rested_race
) -> Iterator[Row]:
    params = jax.device_put(task.models[0])
    operations = 2 * len(task.inputs) * sum(layer["weights"].size for layer in params)
    calls = {
        "jaxnn": lambda: nn.posteriors(network, params, task.inputs, batch_size=task.batch_size),
        **peers.posterior_calls(task),
    }
    return compare(case, calls, operations / rate, tolerance=1e-4, timer=timer)


def tdnn(rate: float) -> Iterator[Row]:
    """The recogniser's network, with AdamW. Its share can pass 1, as it skips some products."""
    dilations, batch_size, chunks, rng = [1, 1, 2, 2, 3], 12, 240, np.random.default_rng(0)
    lengths = list(itertools.accumulate([48, *(2 * d for d in reversed(dilations))]))[::-1]
    network = nn.tdnn([280, 288, 2000], dilations=dilations, bottleneck=128)
    params, optimizer = network.init(jax.random.key(0)), optax.adamw(1e-3, weight_decay=0.01)
    inputs = rng.standard_normal((chunks, lengths[0], 280), np.float32)
    data = inputs, rng.integers(50, size=(chunks, 48))
    task = Task([jax.tree.map(np.array, params)], *data, batch_size)
    sizes = np.array([layer["weights"].size for layer in params]) * [*lengths, 48, 48]

    def ours() -> float:
        trained = nn.train(network, params, data, optimizer=optimizer, batch_size=batch_size)
        return trained.history[0]["loss"]

    calls = {"jaxnn": ours, **peers.tdnn_calls(task, dilations, {"lr": 1e-3, "weight_decay": 0.01})}
    ideal_seconds = float(chunks * (6 * sizes.sum() - 2 * sizes[0]) / rate)
    return compare("train TDNN 280-288×6-128-2000, 12 × 48 steps", calls, ideal_seconds, 1e-3)


def compare(
    case: str,
    calls: Calls,
    ideal_seconds: float,
    tolerance: float,
    origin: Any = 0,
    timer: Timer = rested_race,
) -> Iterator[Row]:
    """A row for each peer's fastest variant, once all results agree as measured from `origin`."""
    timings = timer(calls)
    ours = timings.pop("jaxnn")
    expected, fastest = np.array(ours.result), {}
    for name, theirs in timings.items():
        error = np.linalg.norm(theirs.result - expected) / np.linalg.norm(expected - origin)
        if not error < tolerance:
            raise AssertionError(f"{case}: the result of {name} is off by {error:.2g}")
        peer, _, variant = name.partition("/")
        if peer not in fastest or theirs.seconds < fastest[peer][0].seconds:
            fastest[peer] = theirs, {"variant": variant} if variant else {}
    for peer, (theirs, extra) in fastest.items():
        shares = {
            "share": ideal_seconds / ours.seconds,
            "peer_share": ideal_seconds / theirs.seconds,
        }
        yield row(case, peer, ours, theirs, **shares, **extra)
    yield row(case, "matrix-product rate", ours, ours._replace(seconds=ideal_seconds), context=True)
