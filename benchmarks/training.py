"""Training and posteriors beside manual backprop, PyTorch and scikit-learn.

Every contender gets the same NumPy arrays, initial parameters and batches, in float32. A timing is
one whole public call: an epoch of SGD on a ReLU network with cross-entropy, shuffling included, or
the posteriors of all the examples, a batch at a time. PyTorch's row is the faster of eager and
compiled. A share is the rate of the products that the network is defined by, over the best rate
at which this machine multiplies two 2048 × 2048 matrices.

On a GPU, jaxnn and PyTorch find their training data on the card, and multiply in TF32, or in
bfloat16 for the TDNN, which gets a larger batch. PyTorch is compiled for the TDNN alone, since each
compilation takes many seconds. The other peers stay on the host. The matrices are 8192 × 8192.
"""

import functools
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import optax

from benchmarks import sequences
from benchmarks import training_peers as peers
from benchmarks.harness import Row, Timing, race, row
from benchmarks.training_peers import LEARNING_RATE, ON_GPU, Calls, Task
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
    with nn.fast_products():
        yield from tdnn(matrix_product_rate() if ON_GPU else rate)
    yield from sequences.run()


def rested_race(calls: Calls) -> dict[str, Timing]:
    """A race with a pause before each call, as the last library's idle threads spin for a while."""
    if ON_GPU:  # Those threads are not in a GPU's way.
        return race(calls, budget=1)
    paused: Calls = {}
    for name, call in calls.items():
        paused |= {f"before {name}": lambda: time.sleep(0.12), name: call}
    timings = race(paused, rounds=9, budget=12)
    return {name: timings[name] for name in calls}


def matrix_product_rate() -> float:
    """Operations a second, by NumPy or by JAX, whichever is faster."""
    if ON_GPU:
        square = jax.numpy.tile(np.random.default_rng(0).standard_normal((1024, 1024)), (8, 8))
        return 2 * 8192**3 / race({"": lambda: square @ square}, rounds=9)[""].seconds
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


def resident(task: Task) -> Any:
    data = task.inputs, task.classes
    return jax.device_put(data) if ON_GPU else data


def training(case: str, network: nn.Network, task: Task, rate: float) -> Iterator[Row]:
    params, optimizer = jax.device_put(task.models[0]), optax.sgd(LEARNING_RATE)
    data, options = resident(task), {"optimizer": optimizer, "batch_size": task.batch_size}

    def ours() -> list[nn.Trained]:
        return [nn.train(network, params, data, **options)]

    return compare_training(case, task, ours, rate)


def sweep(rate: float) -> Iterator[Row]:
    network = nn.mlp(SMALL)
    task = make_task(network, SMALL, batch_size=32, steps=400, models=SWEEP_MODELS)
    options = {"optimizer": optax.sgd, "learning_rates": LEARNING_RATE, "batch_size": 32}
    data = resident(task)

    def ours() -> list[nn.Trained]:
        return nn.sweep(network, data, seeds=range(SWEEP_MODELS), **options)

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
    # Rounding to TF32 switches some ReLUs, which shows in a gradient far more than in an output.
    return compare(case, calls, operations / rate, 0.2 if ON_GPU else 0.02, origin=start)


def posteriors(
    case: str, network: nn.Network, task: Task, rate: float, timer: Timer = rested_race
) -> Iterator[Row]:
    params = jax.device_put(task.models[0])
    operations = 2 * len(task.inputs) * sum(layer["weights"].size for layer in params)
    calls = {
        "jaxnn": lambda: nn.posteriors(network, params, task.inputs, batch_size=task.batch_size),
        **peers.posterior_calls(task),
    }
    return compare(case, calls, operations / rate, 1e-2 if ON_GPU else 1e-4, timer=timer)


def tdnn(rate: float) -> Iterator[Row]:
    """The recogniser's network, with AdamW. Its share can pass 1, as it skips some products."""
    dilations, rng = [1, 1, 2, 2, 3], np.random.default_rng(0)
    batch_size, chunks = (128, 6144) if ON_GPU else (12, 240)
    lengths = list(itertools.accumulate([48, *(2 * d for d in reversed(dilations))]))[::-1]
    network = nn.tdnn([280, 288, 2000], dilations=dilations, bottleneck=128)
    params, optimizer = network.init(jax.random.key(0)), optax.adamw(1e-3, weight_decay=0.01)
    inputs = rng.standard_normal((chunks, lengths[0], 280), np.float32)
    classes = rng.integers(50, size=(chunks, 48))
    task = Task([jax.tree.map(np.array, params)], inputs, classes, batch_size)
    data = resident(task)
    sizes = np.array([layer["weights"].size for layer in params]) * [*lengths, 48, 48]

    def ours() -> float:
        trained = nn.train(network, params, data, optimizer=optimizer, batch_size=batch_size)
        return trained.history[0]["loss"]

    calls = {"jaxnn": ours, **peers.tdnn_calls(task, dilations, {"lr": 1e-3, "weight_decay": 0.01})}
    ideal_seconds = float(chunks * (6 * sizes.sum() - 2 * sizes[0]) / rate)
    case = f"train TDNN 280-288×6-128-2000, {batch_size} × 48 steps"
    return compare(case, calls, ideal_seconds, 2e-2 if ON_GPU else 1e-3)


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
