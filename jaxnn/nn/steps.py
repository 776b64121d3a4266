"""The device's side of training: many steps in each compiled call."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxnn.errors import InputError
from jaxnn.machine import usable_cores
from jaxnn.nn.devices import Devices
from jaxnn.nn.losses import Loss, expand_like, masked_total, mean_of
from jaxnn.nn.network import Network, Padded, Params, join, split
from jaxnn.nn.threads import map_in_threads

if TYPE_CHECKING:  # It is slow to import, and running a network does without it.
    import optax

# (shared, batch, key) -> (inputs, targets) or (inputs, targets, mask). No key in evaluation.
Prepare = Callable[[Any, Any, Any], tuple[Any, ...]]
Batch = tuple[Any, Any, jax.Array]  # Inputs, targets and mask.

_GROUP_STEPS = 256  # The most steps whose batches one gather takes.
_UNROLLED_STEPS = 16
_CPU_GROUP_BYTES, _ACCELERATOR_GROUP_BYTES = 2**19, 2**24
_FEW_WEIGHTS = 2**19  # With fewer, a step on an accelerator is mostly launch overhead.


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
    devices: Devices
    optimizer: optax.GradientTransformation | None = None  # None only measures.


def initial_state(params: Params, optimizer: optax.GradientTransformation) -> TrainState:
    """The state before the first step, and so the template with which to load a saved state.

    >>> import optax
    >>> int(initial_state({"bias": jnp.zeros(2)}, optax.adam(1e-3)).step)
    0
    """
    return TrainState(params, *_first_counts(split(params)[0], optimizer))


@functools.partial(jax.jit, static_argnames="optimizer")
def _first_counts(weights: Params, optimizer: optax.GradientTransformation) -> tuple[Any, ...]:
    return optimizer.init(weights), jnp.int32(0), jnp.int32(0)


@jax.jit
def copy_state(state: TrainState, epochs: jax.Array) -> TrainState:
    """A state for `run_steps` to consume, with `epochs` more epochs counted."""
    return jax.tree.map(jnp.copy, state)._replace(epoch=state.epoch + epochs)


def run_steps_side_by_side(job: Job, state: TrainState, *arguments: Any) -> tuple[Any, ...]:
    """`run_steps`, with the models of a sweep shared among a CPU's cores."""
    parts = min(state.step.size, usable_cores()) if job.devices == Devices("cpu") else 1
    if parts == 1:
        return run_steps(job, state, *arguments)

    def run(part: TrainState) -> Any:
        return jax.block_until_ready(run_steps(job, part, *arguments))

    return _join_models(list(map_in_threads(run, _split_models(state, parts), parts)))


@functools.partial(jax.jit, static_argnames="parts")
def _split_models(state: TrainState, parts: int) -> list[TrainState]:
    return [jax.tree.map(lambda x, i=i: jnp.array_split(x, parts)[i], state) for i in range(parts)]


@jax.jit
def _join_models(results: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    states, tallies, broken = zip(*results, strict=True)
    state = jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *states)
    return state, jnp.concatenate(tallies, axis=1), jnp.array(broken).any()


@functools.partial(jax.jit, static_argnames="job", donate_argnames="state")
def run_steps(
    job: Job,
    state: TrainState,
    examples: Any,
    shared: Any,
    order: jax.Array,
    seed: jax.Array,
    count: jax.Array,
) -> tuple[TrainState, jax.Array, jax.Array]:
    """Take a step for each of the first `count` rows of `order`, updating `state` in place.

    Returns the state, the tallies [rows, ..., measures, (total, weight)], and whether the
    parameters hold a NaN. `count` is traced, so one compilation serves any number of steps. In a
    sweep, every leaf of the state has a leading axis of models. The arguments from `examples` to
    `seed` are each process's own.
    """
    devices, models, first = job.devices, state.step.shape, state.step.ravel()[0]
    one = functools.partial(_descend if job.optimizer else _observe, job)
    advance = jax.vmap(one, in_axes=(0, 0, None, None)) if models else one
    group, unrolled = _grouping(job, state, examples, order)

    @devices.in_each_process
    def gather_group(start: jax.Array, own: Any) -> Any:
        examples, order = own
        rows = order.at[start + jnp.arange(group)].get(mode="clip")
        return gather(examples, rows), rows >= 0

    @devices.in_each_process
    def make_batch(common: Any, own: Any) -> Batch:
        (offset, number), (gathered, shared, seed) = common, own
        batch, real = jax.tree.map(lambda leaf: leaf[offset], gathered)
        return assemble(job, batch, real, shared, step_keys(job, seed, number)[0])

    def run_group(index: jax.Array, carry: _Carry, whole: bool = False) -> _Carry:
        start = index * group
        gathered = devices.split(gather_group(start, (examples, order)), axis=1)

        def step(offset: jax.Array, carry: _Carry) -> _Carry:
            (state, tallies), row = carry, start + offset
            batch = make_batch((offset, first + row), (gathered, shared, seed))
            if models:  # With a copy of the batch for each, no product needs transposing.
                batch = jax.tree.map(lambda leaf: jax.lax.broadcast(leaf, models), batch)
            state, tally = advance(state, batch, seed, first + row)
            tallies = jax.lax.dynamic_update_index_in_dim(tallies, tally.astype(float), row, 0)
            return devices.whole((state, tallies))

        def lone_step(offset: jax.Array, carry: _Carry) -> _Carry:
            """Not fused with other steps, so that unrolling does not change its rounding."""
            return jax.lax.optimization_barrier(step(offset, carry))

        if whole:
            return jax.lax.fori_loop(0, group, lone_step, carry, unroll=min(4, group))
        return jax.lax.fori_loop(0, jnp.minimum(group, count - start), step, carry)

    carry = state, jnp.zeros((order.shape[-2], *models, len(job.measures), 2))
    if unrolled:
        carry = jax.lax.fori_loop(
            0, count // group, functools.partial(run_group, whole=True), carry
        )
        state, tallies = run_group(count // group, carry)
    else:
        state, tallies = jax.lax.fori_loop(0, -(-count // group), run_group, carry)
    # Squares, so that only a NaN makes the sum NaN, and opposite infinities do not.
    broken = [jnp.isnan(jnp.sum(leaf * leaf)) for leaf in jax.tree.leaves(split(state.params)[0])]
    return devices.whole(
        (state._replace(step=state.step + count), tallies, jnp.array(broken).any())
    )


def _grouping(job: Job, state: TrainState, examples: Any, order: jax.Array) -> tuple[int, bool]:
    """How many steps share a gather, and whether whole groups get a loop of fixed length.

    On a CPU, XLA hands each gather from a large array to its threads. On a GPU, a loop of unknown
    length waits for the host at every turn, which only a small network notices, and only a small
    network is quick to compile twice.
    """
    leaves, axis = jax.tree.leaves(examples), job.devices.own_axes
    step_bytes = order.shape[-1] * sum(math.prod(x.shape[axis + 1 :]) * x.itemsize for x in leaves)
    if job.devices.platform == "cpu":
        return max(1, min(_CPU_GROUP_BYTES // step_bytes, _GROUP_STEPS, order.shape[-2])), False
    group = max(1, min(_ACCELERATOR_GROUP_BYTES // step_bytes, _UNROLLED_STEPS))
    few = sum(leaf.size for leaf in jax.tree.leaves(state.params)) < _FEW_WEIGHTS
    return 1 << (group.bit_length() - 1), few and group > 1 and job.prepare is None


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


def _forward(
    job: Job, params: Params, batch: Batch, seed: jax.Array, number: jax.Array
) -> tuple[list[tuple[jax.Array, jax.Array]], Params]:
    """Each measure's total and weight over all processes, and the network's new statistics."""

    @job.devices.in_each_process
    def run(common: Any, own: Any) -> Any:
        (params, number), ((inputs, targets, mask), seed) = common, own
        if job.optimizer and job.network.apply_training:
            key = step_keys(job, seed, number)[1]
            logits, statistics = job.network.apply_training(params, inputs, key)
        else:
            logits, statistics = job.network.apply(params, inputs), split(params)[1]
        values = [measure(logits, targets) for _, measure in job.measures]
        return [masked_total(each, _real(each, inputs, mask)) for each in values], statistics

    totals, statistics = run((params, number), (batch, seed))
    if job.devices.processes == 1:
        return totals, statistics
    statistics = jax.tree.map(lambda leaf: leaf.mean(0) if is_float(leaf) else leaf[0], statistics)
    return jax.tree.map(jnp.sum, totals), statistics


def _real(values: jax.Array, inputs: Any, mask: jax.Array) -> jax.Array:
    """`mask`, less the padding of `Padded` inputs if a measure has a value for each step."""
    if not isinstance(inputs, Padded) or mask.ndim > 1 or values.ndim < 2:
        return mask
    if values.shape[1] != inputs.values.shape[1]:
        raise InputError(
            f"the network turns {inputs.values.shape[1]} steps into {values.shape[1]}, so the data "
            "needs a mask that marks the padding of the targets"
        )
    return mask[:, None] * inputs.mask()


def _observe(
    job: Job, state: TrainState, batch: Batch, seed: jax.Array, number: jax.Array
) -> tuple[TrainState, jax.Array]:
    return state, jnp.array(_forward(job, state.params, batch, seed, number)[0])


def _descend(
    job: Job, state: TrainState, batch: Batch, seed: jax.Array, number: jax.Array
) -> tuple[TrainState, jax.Array]:
    import optax

    weights, statistics = split(state.params)

    def objective(weights: Params) -> tuple[jax.Array, Any]:
        totals, updated = _forward(job, join(weights, statistics), batch, seed, number)
        return mean_of(*totals[0]), (totals, updated)

    (loss, (totals, updated)), gradient = jax.value_and_grad(objective, has_aux=True)(weights)
    gradient = job.devices.whole(gradient)
    # Line searches and plateau schedules read the extra arguments, and the rest ignore them.
    updates, optimizer_state = optax.with_extra_args_support(job.optimizer).update(
        _all_at_once(gradient) if job.devices.platform == "cpu" else gradient,
        state.optimizer_state,
        weights,
        value=loss,
        grad=gradient,
        value_fn=lambda weights: objective(weights)[0],
    )
    params = join(optax.apply_updates(weights, updates), updated)
    return state._replace(params=params, optimizer_state=optimizer_state), jnp.array(totals)


def _all_at_once(gradient: Params) -> Params:
    """The same gradient, plus a zero that is not known until every leaf is.

    XLA copies each weight matrix that the backward pass might still read when its update is ready.
    An optimisation barrier does not prevent that on a CPU, but a true dependency does.
    """
    leaves = jax.tree.leaves(gradient)
    if all(leaf.size < 2**16 for leaf in leaves):  # Small copies cost almost nothing.
        return gradient
    # One reduction. XLA would copy a chain of sums into every update, and take minutes to compile.
    firsts = jnp.concatenate([leaf.ravel()[:1].real for leaf in leaves]).sum()
    zero = jnp.where(firsts > 0, 0.0, -0.0)
    return jax.tree.map(lambda leaf: leaf + zero if leaf.ndim > 1 else leaf, gradient)
