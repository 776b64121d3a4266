"""Training runs for `test_devices.py`, which starts this file with the devices that it wants.

python scenarios.py OUT.npz [PORT PROCESS]
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen

from jaxnn import hmm, nn
from jaxnn.errors import InputError

RNG = np.random.default_rng(0)
INPUTS, CLASSES = RNG.standard_normal((29, 4), np.float32), RNG.integers(3, size=29)
SGD, PLAIN = optax.sgd(1.0), nn.mlp([4, 8, 3])  # At this rate, a step is the gradient itself.
TDNN = nn.tdnn([4, 8, 3], dilations=[2], dropout=0.2)


class Normalised(linen.Module):
    @linen.compact
    def __call__(self, inputs, train):
        inputs = linen.BatchNorm(use_running_average=not train, momentum=0.5)(inputs)
        return linen.Dense(3)(linen.Dropout(0.2, deterministic=not train)(inputs))


def chunks(shared, starts, key):
    """Noisy chunks of frames, whose targets hold a graph with no axis of examples."""
    frames, classes, graph = shared
    rows = (starts[:, None] + jnp.arange(9)[None]) % len(frames)
    noise = jax.vmap(lambda key: jax.random.normal(key, (9, 4)))(jax.random.split(key, len(rows)))
    return frames[rows] + 0.1 * noise, (classes[rows[:, 2:-2]], graph), rows[:, 2:-2] != 3


def sequence_loss(logits, targets):
    classes, graph = targets
    return nn.cross_entropy(logits, classes) + 0.1 * hmm.log_total(graph, logits)[:, None]


def fit(network, data, key=0, **options):
    params = jax.device_get(network.init(jax.random.key(key)))
    with jax.transfer_guard("disallow"):
        result = nn.train(network, params, data, **{"optimizer": SGD, **options})
    assert not any(leaf.committed for leaf in jax.tree.leaves(result.state))
    return result.state, result.history


def acoustic(frames):
    graph = hmm.from_arcs(
        [0, 1, 2], [0, 0, 1, 2], [0, 1, 2, 2], np.zeros(4), initial=np.zeros(3), final=np.zeros(3)
    )
    options = {"prepare": chunks, "shared": (frames, CLASSES, graph), "loss": sequence_loss}
    return fit(TDNN, np.arange(20), batch_size=12, **options)


def one_process():
    data, params = (INPUTS, CLASSES), PLAIN.init(jax.random.key(0))
    batches = [(INPUTS[:3], CLASSES[:3]), (INPUTS[3:5], CLASSES[3:5])]
    return {
        "dropout": fit(nn.mlp([4, 8, 3], dropout=0.2), batches),
        "statistics": fit(nn.from_linen(Normalised(), INPUTS), data, batch_size=11),
        "acoustic": acoustic(INPUTS),
        "sweep": nn.sweep(PLAIN, data, optimizer=optax.sgd, learning_rates=[0.1, 1], batch_size=16),
        "evaluate": nn.evaluate(PLAIN, params, data),
        "posteriors": nn.posteriors(PLAIN, params, INPUTS, batch_size=8),
        **share_of(0, 1),
    }


def share_of(process, processes):
    """Two processes have 15 and 14 examples, and start from different parameters."""
    data = INPUTS[process::processes], CLASSES[process::processes]
    options = {"batch_size": 7, "epochs": 2, "shuffle": False, "validation": data}
    return {"shares": fit(PLAIN, data, key=process, **options)}


def refusal(data, **options):
    try:
        fit(PLAIN, data, **options)
    except InputError as error:
        return str(error)
    return "accepted"


def two_processes(process):
    data = INPUTS, CLASSES
    refusals = [
        refusal(data, epochs=1 + process),
        refusal((INPUTS[:process], CLASSES[:process])),
        refusal(data, shared=INPUTS[process:]),
        refusal([data]),
        refusal(data, validation=(INPUTS, CLASSES + 3 * (1 - process)), epochs=2),
    ]
    return {
        **share_of(process, 2),
        "acoustic": acoustic(INPUTS + process),
        "statistics": fit(nn.from_linen(Normalised(), INPUTS), (INPUTS + process, CLASSES)),
        "refusals": refusals,
    }


if __name__ == "__main__":
    jax.config.update("jax_numpy_rank_promotion", "raise")
    path, *launch = sys.argv[1:]
    if launch:
        address, process = f"127.0.0.1:{launch[0]}", int(launch[1])
        jax.distributed.initialize(
            address,
            num_processes=2,
            process_id=process,
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )
    results = two_processes(process) if launch else one_process()
    flat = {name: list(map(np.ravel, jax.tree.leaves(tree))) for name, tree in results.items()}
    np.savez(path, **{name: np.concatenate(leaves) for name, leaves in flat.items()})
