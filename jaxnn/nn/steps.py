"""The device's side of training: many steps in each compiled call."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxnn.errors import InputError
from jaxnn.nn.losses import Loss, expand_like, masked_mean, masked_total
from jaxnn.nn.network import Network, Params, join, split

# (shared, batch, key) -> (inputs, targets) or (inputs, targets, mask). No key in evaluation.
Prepare = Callable[[Any, Any, Any], tuple[Any, ...]]
Batch = tuple[Any, Any, jax.Array]  # Inputs, targets and mask.

_GATHER_STEPS, _GATHER_BYTES = 64, 2**17  # The most that one gather takes.


class TrainState(NamedTuple):
    """All that training needs in order to go on. It is a pytree of arrays, so it can be saved."""

    params: Params
    optimizer_state: optax.OptState
    step: jax.Array  # The steps taken so far.
    epoch: jax.Array  # The epochs finished so far.


_Carry = tuple[TrainState, jax.Array]  # With the tallies so far.


class Job(NamedTuple):
    """All that a compiled call depends on, besides shapes."""

    network: Network
    measures: tuple[tuple[str, Loss], ...]  # The loss and then the metrics, with their names.
    prepare: Prepare | None
    optimizer: optax.GradientTransformation | None = None  # None only measures.


def initial_state(params: Params, optimizer: optax.GradientTransformation) -> TrainState:
    """The state before the first step, and so the template with which to load a saved state.

    >>> int(initial_state({"bias": jnp.zeros(2)}, optax.adam(1e-3)).step)
    0
    """
    return TrainState(params, *_first_counts(split(params)[0], optimizer))


@functools.partial(jax.jit, static_argnames="optimizer")
def _first_counts(weights: Params, optimizer: optax.GradientTransformation) -> tuple[Any, ...]:
    return optimizer.init(weights), jnp.int32(0), jnp.int32(0)


@jax.jit
def copy_state(state: TrainState, epochs: int) -> TrainState:
    """A state for `run_steps` to consume, with `epochs` more epochs counted."""
    return jax.tree.map(jnp.copy, state)._replace(epoch=state.epoch + epochs)


@functools.partial(jax.jit, static_argnames="job", donate_argnames="state")
def run_steps(
    job: Job,
    state: TrainState,
    examples: Any,
    shared: Any,
    order: jax.Array,
    count: int,
    seed: jax.Array,
) -> tuple[TrainState, jax.Array, jax.Array]:
    """Take a step for each of the first `count` rows of `order`, updating `state` in place.

    Returns the state, the tallies [rows, ..., measures, (total, weight)], and whether the
    parameters hold a NaN. `count` is traced, so one compilation serves any number of steps. In a
    sweep, every leaf of the state has a leading axis of models.
    """
    models, first = state.step.shape, state.step.ravel()[0]
    one = functools.partial(_descend if job.optimizer else _observe, job)
    advance = jax.vmap(one, in_axes=(0, 0, None)) if models else one
    # XLA hands each gather from a large array to its threads, so small batches share one gather.
    example_bytes = sum(x.size * x.dtype.itemsize // len(x) for x in jax.tree.leaves(examples))
    group = max(1, min(_GATHER_BYTES // (order.shape[1] * example_bytes), _GATHER_STEPS))

    def group_of_steps(index: jax.Array, carry: _Carry) -> _Carry:
        start = index * group
        rows = order.at[start + jnp.arange(group)].get(mode="clip")
        gathered = gather(examples, rows), rows >= 0

        def step(offset: jax.Array, carry: _Carry) -> _Carry:
            (state, tallies), row = carry, start + offset
            prepare_key, key = step_keys(job, seed, first + row)
            batch, real = jax.tree.map(lambda leaf: leaf[offset], gathered)
            batch = assemble(job, batch, real, shared, prepare_key)
            if models:  # With a copy of the batch for each, no product needs transposing.
                batch = jax.tree.map(lambda leaf: jax.lax.broadcast(leaf, models), batch)
            state, tally = advance(state, batch, key)
            return state, jax.lax.dynamic_update_index_in_dim(tallies, tally.astype(float), row, 0)

        return jax.lax.fori_loop(0, jnp.minimum(group, count - start), step, carry)

    tallies = jnp.zeros((len(order), *models, len(job.measures), 2))
    state, tallies = jax.lax.fori_loop(0, -(-count // group), group_of_steps, (state, tallies))
    # Squares, so that only a NaN makes the sum NaN, and opposite infinities do not.
    broken = [jnp.isnan(jnp.sum(leaf * leaf)) for leaf in jax.tree.leaves(split(state.params)[0])]
    return state._replace(step=state.step + count), tallies, jnp.array(broken).any()


def step_keys(job: Job, seed: Any, step: Any) -> tuple[Any, ...]:
    """The keys for `prepare` and for the network, which are None unless the job trains."""
    if job.optimizer is None:
        return None, None
    return tuple(jax.random.split(jax.random.fold_in(jax.random.key(seed), step)))


def gather(examples: Any, rows: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.at[rows].get(mode="promise_in_bounds"), examples)


def assemble(job: Job, batch: Any, real: Any, shared: Any, key: jax.Array | None) -> Batch:
    """What the network trains on, for a batch of the data whose padding is not `real`."""
    inputs, targets, mask = (*(job.prepare(shared, batch, key) if job.prepare else batch), None)[:3]
    if mask is None:
        return inputs, targets, real
    if mask.shape[:1] != real.shape:
        raise InputError(f"the mask must be [{len(real)}, ...], not {list(mask.shape)}")

    def clean(leaf: jax.Array) -> jax.Array:
        """Zero for a NaN in the padding, which would otherwise reach the gradient."""
        if not is_float(leaf) or jnp.shape(leaf)[: mask.ndim] != mask.shape:
            return leaf
        return jnp.where(jnp.isnan(leaf) & expand_like(mask == 0, leaf), 0, leaf)

    return *jax.tree.map(clean, (inputs, targets)), mask * expand_like(real, mask)


def is_float(leaf: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jnp.inexact)


def _observe(job: Job, state: TrainState, batch: Batch, key: None) -> tuple[TrainState, jax.Array]:
    inputs, targets, mask = batch
    logits = job.network.apply(state.params, inputs)
    return state, _tally([measure(logits, targets) for _, measure in job.measures], mask)


def _descend(
    job: Job, state: TrainState, batch: Batch, key: jax.Array
) -> tuple[TrainState, jax.Array]:
    inputs, targets, mask = batch
    weights, statistics = split(state.params)

    def objective(weights: Params) -> tuple[jax.Array, tuple[Params, list[jax.Array]]]:
        params = join(weights, statistics)
        if job.network.apply_training:
            logits, updated = job.network.apply_training(params, inputs, key)
        else:
            logits, updated = job.network.apply(params, inputs), statistics
        values = [measure(logits, targets) for _, measure in job.measures]
        return masked_mean(values[0], mask), (updated, values)

    (loss, (updated, values)), gradient = jax.value_and_grad(objective, has_aux=True)(weights)
    # Line searches and plateau schedules read the extra arguments, and the rest ignore them.
    updates, optimizer_state = optax.with_extra_args_support(job.optimizer).update(
        _all_at_once(gradient),
        state.optimizer_state,
        weights,
        value=loss,
        grad=gradient,
        value_fn=lambda weights: objective(weights)[0],
    )
    params = join(optax.apply_updates(weights, updates), updated)
    return state._replace(params=params, optimizer_state=optimizer_state), _tally(values, mask)


def _all_at_once(gradient: Params) -> Params:
    """The same gradient, plus a zero that is not known until every leaf is.

    XLA copies each weight matrix that the backward pass might still read when its update is ready.
    An optimisation barrier does not prevent that on a CPU, but a true dependency does.
    """
    leaves = jax.tree.leaves(gradient)
    if all(leaf.size < 2**16 for leaf in leaves):  # Then the copies cost less than the cure.
        return gradient
    firsts = sum(leaf.ravel()[:1].real.sum() for leaf in leaves)
    zero = jnp.where(firsts > 0, 0.0, -0.0)
    return jax.tree.map(lambda leaf: leaf + zero, gradient)


def _tally(values: list[jax.Array], mask: jax.Array) -> jax.Array:
    """[measures, (total, weight)]."""
    return jnp.array([masked_total(one, mask) for one in values])
