"""The rows of `training` for the LSTM and the Conformer: an epoch of AdamW beside PyTorch.

Sequences fill their batch, which spares PyTorch's LSTM the cost of packing. PyTorch runs eagerly.
"""

import functools
from typing import Any

import jax
import numpy as np
import optax

from benchmarks.harness import Contest, on_cpu, pytorch
from jaxnn import nn
from jaxnn.nn.batches import epoch_order

SIZES, STRIDES, FRAMES = [40, 256, 500], [3], 300
BATCH, STEPS = (16, 4) if on_cpu() else (64, 16)
NETWORKS = {  # Each with what the peer must be told of it.
    "lstm": (nn.lstm(SIZES, layers=3, strides=STRIDES), {}),
    "conformer": (nn.conformer([40, 144, 500], layers=4, strides=STRIDES), {"heads": 4}),
}


def training(name: str) -> Contest:
    """Each call returns the mean loss of an epoch."""
    (network, options), (torch, device) = NETWORKS[name], pytorch()
    rng, count = np.random.default_rng(0), BATCH * STEPS
    inputs = rng.standard_normal((count, FRAMES, SIZES[0]), np.float32)
    classes, lengths = rng.integers(50, size=(count, FRAMES // STRIDES[0])), np.full(count, FRAMES)
    params, optimizer = network.init(jax.random.key(0)), optax.adamw(1e-3, weight_decay=0.01)
    data = jax.device_put((nn.Padded(inputs, lengths), classes, np.ones(classes.shape, bool)))

    def ours() -> float:
        trained = nn.train(network, params, data, optimizer=optimizer, batch_size=BATCH)
        return trained.history[0]["loss"]

    contest = Contest(f"train {name}, {BATCH} × {FRAMES} frames", {"jaxnn": ours}, 2e-3)
    if not torch:
        return contest
    from benchmarks import sequence_peers

    forward = functools.partial(getattr(sequence_peers, name), strides=STRIDES, **options)
    resident = [torch.from_numpy(array).to(device) for array in (inputs, classes)]
    full = torch.full([BATCH], FRAMES)

    def tensor(leaf: jax.Array) -> Any:
        """Laid out as PyTorch's own layers keep their weights."""
        return torch.tensor(np.asarray(leaf).T.copy(), device=device).t()

    start = jax.tree.map(tensor, params)

    def theirs() -> float:
        tensors, losses = jax.tree.map(lambda leaf: leaf.clone().requires_grad_(), start), []
        adamw = torch.optim.AdamW(jax.tree.leaves(tensors), 1e-3, weight_decay=0.01, fused=True)
        order = torch.from_numpy(epoch_order(count, seed=0, epoch=0)).to(device)
        for values, targets in zip(*(x[order].split(BATCH) for x in resident), strict=True):
            logits = forward(tensors, values, full)
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.ravel())
            adamw.zero_grad()
            loss.backward()
            adamw.step()
            losses.append(loss.detach())
        return torch.stack(losses).mean().item()

    return contest._replace(calls={"jaxnn": ours, "PyTorch": theirs})
