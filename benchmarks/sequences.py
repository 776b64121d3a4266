"""The rows of `training` for the LSTM and the Conformer: an epoch of AdamW beside PyTorch.

Sequences fill their batch, which spares PyTorch's LSTM the cost of packing. PyTorch runs eagerly.
"""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import optax

from benchmarks.harness import Row, peer, race, row
from benchmarks.training_peers import Calls
from jaxnn import nn
from jaxnn.nn.batches import epoch_order

SIZES, STRIDES, BATCH, FRAMES, STEPS = [40, 256, 500], [3], 16, 300, 4
CASES = [  # Name, network, and what the peer must be told of it.
    ("lstm", nn.lstm(SIZES, layers=3, strides=STRIDES), {}),
    ("conformer", nn.conformer([40, 144, 500], layers=4, strides=STRIDES), {"heads": 4}),
]


def run() -> Iterator[Row]:
    for name, network, options in CASES if peer("torch") else ():
        ours, theirs = race(_calls(name, network, options), rounds=5).values()
        if not abs(ours.result - theirs.result) < 1e-2:
            raise AssertionError(f"{name}: the losses are {ours.result} and {theirs.result}")
        yield row(f"train {name}, {BATCH} × {FRAMES} frames", "PyTorch", ours, theirs)


def _calls(name: str, network: nn.Network, options: dict[str, Any]) -> Calls:
    """Calls that return the mean loss of an epoch."""
    import torch

    from benchmarks import sequence_peers

    rng, count = np.random.default_rng(0), BATCH * STEPS
    inputs = rng.standard_normal((count, FRAMES, SIZES[0]), np.float32)
    classes, lengths = rng.integers(50, size=(count, FRAMES // STRIDES[0])), np.full(count, FRAMES)
    params, optimizer = network.init(jax.random.key(0)), optax.adamw(1e-3, weight_decay=0.01)
    data = nn.Padded(inputs, lengths), classes, np.ones(classes.shape, bool)
    forward = functools.partial(getattr(sequence_peers, name), strides=STRIDES, **options)
    device = "cuda" if jax.default_backend() == "gpu" and torch.cuda.is_available() else "cpu"

    def ours() -> float:
        trained = nn.train(network, params, data, optimizer=optimizer, batch_size=BATCH)
        return trained.history[0]["loss"]

    def tensor(leaf: jax.Array) -> Any:
        """Laid out as PyTorch's own layers keep their weights."""
        return torch.tensor(np.asarray(leaf).T.copy(), device=device).t().requires_grad_()

    def theirs() -> float:
        tensors, losses = jax.tree.map(tensor, params), []
        adamw = torch.optim.AdamW(jax.tree.leaves(tensors), 1e-3, weight_decay=0.01, fused=True)
        for rows in np.split(epoch_order(count, seed=0, epoch=0), STEPS):
            values, targets = (torch.from_numpy(x[rows]).to(device) for x in (inputs, classes))
            logits = forward(tensors, values, torch.from_numpy(lengths[rows]))
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.ravel())
            adamw.zero_grad()
            loss.backward()
            adamw.step()
            losses.append(loss.detach())
        return torch.stack(losses).mean().item()

    return {"jaxnn": ours, "PyTorch": theirs}
