"""The training loop."""

import functools
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxnn.nn.losses import Loss, cross_entropy, leading, weighted_total
from jaxnn.nn.network import Network, Params, join, split


class TrainState(NamedTuple):
    """All that training needs to go on. It is a pytree of arrays, so it can be saved."""

    params: Params
    optimizer_state: Any
    step: jax.Array
    epoch: jax.Array


class Trained(NamedTuple):
    params: Params
    history: list[dict[str, Any]]  # For each epoch: "epoch", "loss" and each metric by name.
    state: TrainState


@functools.partial(jax.jit, static_argnums=1)
def initial_state(params: Params, optimizer: optax.GradientTransformation) -> TrainState:
    return TrainState(params, optimizer.init(split(params)[0]), jnp.int32(0), jnp.int32(0))


@functools.partial(jax.jit, static_argnums=0)
def _run(job, state, data, shared, order, first, last, seed):  # type: ignore[no-untyped-def]
    network, optimizer, loss, prepare, metrics = job

    def step(row, carry):  # type: ignore[no-untyped-def]
        state, totals = carry
        keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), state.step))
        batch = jax.tree.map(lambda leaf: leaf[order[row]], data)
        inputs, targets, *rest = prepare(shared, batch, keys[0]) if prepare else batch
        mask = order[row] >= 0
        if rest and rest[0] is not None:
            mask = leading(mask, rest[0]) * rest[0]
        weights, statistics = split(state.params)

        def objective(weights):  # type: ignore[no-untyped-def]
            params = join(weights, statistics)
            if network.apply_training:
                logits, updated = network.apply_training(params, inputs, keys[1])
            else:
                logits, updated = network.apply(params, inputs), statistics
            total, count = weighted_total(loss, logits, targets, mask)
            others = [weighted_total(metric, logits, targets, mask) for _, metric in metrics]
            return total / jnp.maximum(count, 1e-9), (updated, [(total, count), *others])

        grads, (statistics, sums) = jax.grad(objective, has_aux=True)(weights)
        updates, optimizer_state = optimizer.update(grads, state.optimizer_state, weights)
        params = join(optax.apply_updates(weights, updates), statistics)
        state = TrainState(params, optimizer_state, state.step + 1, state.epoch)
        return state, totals + jnp.array(sums)

    return jax.lax.fori_loop(first, last, step, (state, jnp.zeros((1 + len(metrics), 2))))


def train(
    network: Network,
    params: Params | Trained | TrainState,
    data: Any,
    *,
    optimizer: optax.GradientTransformation,
    loss: Loss = cross_entropy,
    batch_size: int = 32,
    epochs: int = 1,
    seed: int = 0,
    metrics: Mapping[str, Loss] | None = None,
    prepare: Callable[[Any, Any, jax.Array], tuple[Any, ...]] | None = None,
    shared: Any = None,
    on_epoch: Callable[[Trained], None] | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Trained:
    """Fit `params` by gradient descent.

    To continue for `epochs` more, with the optimiser's state and schedule, pass an earlier result
    (or its `.state`) in place of `params`. `loss` and each metric map (logits, targets) to a value
    for each position, and the loop takes their mean under the mask. `on_epoch` gets the result so
    far, and `on_progress` the steps done and the steps in all, counted within this call.
    """
    state = params.state if isinstance(params, Trained) else params
    if not isinstance(state, TrainState):
        state = initial_state(params, optimizer)
    job = (network, optimizer, loss, prepare, tuple((metrics or {}).items()))
    data, shared = jax.device_put((data, shared))
    size = len(jax.tree.leaves(data)[0])
    steps, stride = -(-size // batch_size), 4
    history: list[dict[str, Any]] = []
    for epoch in range(epochs):
        order = np.random.default_rng([seed, int(state.epoch)]).permutation(size)
        order = np.append(order, -1 - np.arange(-size % batch_size) % size).reshape(steps, -1)
        first, totals = 0, np.zeros((1 + len(job[-1]), 2))
        while first < steps:
            last, began = min(first + stride, steps), time.perf_counter()
            state, sums = _run(job, state, data, shared, order, first, last, seed)
            totals += np.asarray(sums)
            stride = max(1, int((last - first) / (time.perf_counter() - began)))
            first = last
            if on_progress:
                on_progress(epoch * steps + last, epochs * steps)
        state = state._replace(epoch=state.epoch + 1)
        means = zip(["loss", *(metrics or {})], (totals[:, 0] / totals[:, 1]).tolist(), strict=True)
        history.append({"epoch": int(state.epoch), **dict(means)})
        if on_epoch:
            on_epoch(Trained(state.params, history, state))
    return Trained(state.params, history, state)
