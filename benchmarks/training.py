"""Training and posteriors beside manual backprop, PyTorch and scikit-learn.

Every contender gets the same NumPy arrays, initial parameters and batches, in float32. A timing is
one whole public call: an epoch of SGD on a ReLU network with cross-entropy, shuffling included, or
the posteriors of all the examples, a batch at a time. PyTorch's row is the faster of eager and
compiled. A share is the rate of the products that the network is defined by, over the best rate
at which this machine multiplies two 2048 × 2048 matrices.

On a GPU the only peer is PyTorch, which replays its training steps as CUDA graphs. Both
find their training data on the card, and multiply in TF32, or in bfloat16 for the TDNN, which gets
a larger batch. The matrices are 8192 × 8192.
"""

import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import optax
from threadpoolctl import threadpool_limits

from benchmarks import sequences
from benchmarks import training_peers as peers
from benchmarks.harness import Calls, Contest, Row, Timing, judged, race
from benchmarks.training_peers import LEARNING_RATE, ON_GPU, Task
from jaxnn import nn
from jaxnn.machine import usable_cores

SMALL = [39, 64, 10]
CASES = [  # Name, sizes, batch size, steps.
    ("39-64-10", SMALL, 1, 4000),
    ("39-64-10", SMALL, 32, 2000),
    ("440-256×2-120", [440, 256, 256, 120], 128, 200),
    ("440-1024×3-2000", [440, *[1024] * 3, 2000], 256, 16),
    ("440-2048×4-2000", [440, *[2048] * 4, 2000], 256, 10),
]
SWEEP_MODELS = 32


def run() -> Iterator[Row]:
    with threadpool_limits(usable_cores()):  # For the peers, whatever OPENBLAS_NUM_THREADS says.
        yield from compare()


def compare() -> Iterator[Row]:
    rate = matrix_product_rate()
    for case, make in itertools.product(CASES, (training, posteriors)):
        yield from with_shares(make(*case), rate)
    # What a caller pays who has only one example at a time, which is all overhead.
    single = posteriors("of one example a call", SMALL, batch_size=1, steps=1)
    yield from judged(single, race(single.calls, rounds=500))
    yield from with_shares(sweep(), rate)
    with nn.fast_products():
        rate = matrix_product_rate() if ON_GPU else rate
    yield from with_shares(tdnn(), rate)
    for contest in map(sequences.training, sequences.NETWORKS):
        yield from judged(contest, rested_race(contest.calls))


def with_shares(contest: Contest, rate: float) -> Iterator[Row]:
    ideal = contest.operations / rate
    for one in judged(contest, rested_race(contest.calls)):
        yield {**one, "share": ideal / one["seconds"], "peer_share": ideal / one["peer_seconds"]}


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


def training(name: str, sizes: list[int], batch_size: int, steps: int) -> Contest:
    network = nn.mlp(sizes)
    task = make_task(network, sizes, batch_size, steps)
    params, optimizer = jax.device_put(task.models[0]), optax.sgd(LEARNING_RATE)
    data, options = resident(task), {"optimizer": optimizer, "batch_size": batch_size}

    def ours() -> list[nn.Trained]:
        return [nn.train(network, params, data, **options)]

    return training_contest(f"train {name}, batch {batch_size}", task, ours)


def sweep() -> Contest:
    network = nn.mlp(SMALL)
    task = make_task(network, SMALL, batch_size=32, steps=400, models=SWEEP_MODELS)
    options = {"optimizer": optax.sgd, "learning_rates": LEARNING_RATE, "batch_size": 32}
    data = resident(task)

    def ours() -> list[nn.Trained]:
        return nn.sweep(network, data, seeds=range(SWEEP_MODELS), **options)

    return training_contest(f"sweep of {SWEEP_MODELS} 39-64-10, batch 32", task, ours)


def training_contest(case: str, task: Task, ours: Callable[[], list[nn.Trained]]) -> Contest:
    # The first layer's change depends on every other layer, and it has no backward product.
    start = np.array([model[0]["weights"] for model in task.models])
    sizes = [layer["weights"].size for layer in task.models[0]]
    operations = len(task.models) * len(task.inputs) * (6 * sum(sizes) - 2 * sizes[0])
    calls = {
        "jaxnn": lambda: jax.device_get([trained.params[0]["weights"] for trained in ours()]),
        **peers.training_calls(task),
    }
    # Rounding to TF32 switches some ReLUs, which shows in a gradient far more than in an output.
    return Contest(case, calls, 0.2 if ON_GPU else 0.02, start, operations)


def posteriors(name: str, sizes: list[int], batch_size: int, steps: int) -> Contest:
    network = nn.mlp(sizes)
    task = make_task(network, sizes, batch_size, steps)
    params = jax.device_put(task.models[0])
    operations = 2 * len(task.inputs) * sum(layer["weights"].size for layer in params)
    calls = {
        "jaxnn": lambda: nn.posteriors(network, params, task.inputs, batch_size=batch_size),
        **peers.posterior_calls(task),
    }
    case = f"posteriors {name}, batch {batch_size}"
    return Contest(case, calls, 1e-2 if ON_GPU else 1e-4, operations=operations)


def tdnn() -> Contest:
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
        with nn.fast_products():
            trained = nn.train(network, params, data, optimizer=optimizer, batch_size=batch_size)
        return trained.history[0]["loss"]

    calls = {"jaxnn": ours, **peers.tdnn_calls(task, dilations, {"lr": 1e-3, "weight_decay": 0.01})}
    operations = float(chunks * (6 * sizes.sum() - 2 * sizes[0]))
    case = f"train TDNN 280-288×6-128-2000, {batch_size} × 48 steps"
    return Contest(case, calls, 2e-2 if ON_GPU else 1e-3, operations=operations)
