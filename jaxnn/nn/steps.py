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


class TrainState(NamedTuple):
    """All that training needs in order to go on. It is a pytree of arrays, so it can be saved."""

    params: Params
    optimizer_state: optax.OptState
    step: jax.Array  # The steps taken so far.
    epoch: jax.Array  # The epochs finished so far.


class Job(NamedTuple):
    """All that a compiled call depends on, besides shapes."""

    network: Network
    measures: tuple[tuple[str, Loss], ...]  # The loss and then the metrics, with their names.
    prepare: Prepare | None
    optimizer: optax.GradientTransformation | None = None  # None only measures.
    stacked: bool = False  # Whether the state has a leading axis of models.


@functools.partial(jax.jit, static_argnames="optimizer")
def initial_state(params: Params, optimizer: optax.GradientTransformation) -> TrainState:
    """The state before the first step, and so the template with which to load a saved state.

    >>> int(initial_state({"bias": jnp.zeros(2)}, optax.adam(1e-3)).step)
    0
    """
    return TrainState(params, optimizer.init(split(params)[0]), jnp.int32(0), jnp.int32(0))


@functools.partial(jax.jit, static_argnames="job")
def run_steps(
    job: Job,
    state: TrainState,
    examples: Any,
    shared: Any,
    order: jax.Array,
    count: int,
    seed: jax.Array,
) -> tuple[TrainState, jax.Array, jax.Array]:
    """Take a step for each of the first `count` rows of `order`.

    Returns the state, the tallies [rows, ..., measures, (total, weight)], and whether the
    parameters hold a NaN. `count` is traced, so one compilation serves any number of steps.
    """

    def step(state: TrainState, rows: jax.Array, number: jax.Array) -> tuple[TrainState, jax.Array]:
        prepare_key, network_key = step_keys(seed, number)
        if job.optimizer is None:
            inputs, targets, mask = assemble(job, examples, shared, rows, None)
            return state, _tally(job, job.network.apply(state.params, inputs), targets, mask)
        batch = assemble(job, examples, shared, rows, prepare_key)
        return _descend(job, job.optimizer, state, *batch, network_key)

    # Stacked models share their batches and keys, so those are made once for all of them.
    advance = jax.vmap(step, in_axes=(0, None, None)) if job.stacked else step
    first = state.step.ravel()[0]

    def body(row: jax.Array, carry: tuple[TrainState, jax.Array]) -> tuple[TrainState, jax.Array]:
        state, tally = advance(carry[0], order[row], first + row)
        return state, jax.lax.dynamic_update_index_in_dim(carry[1], tally.astype(float), row, 0)

    tallies = jnp.zeros((len(order), *state.step.shape, len(job.measures), 2))
    state, tallies = jax.lax.fori_loop(0, count, body, (state, tallies))
    broken = [jnp.isnan(leaf).any() for leaf in jax.tree.leaves(split(state.params)[0])]
    return state._replace(step=state.step + count), tallies, jnp.array(broken).any()


def step_keys(seed: Any, step: Any) -> jax.Array:
    """The keys for `prepare` and for the network, which depend on nothing but the step."""
    return jax.random.split(jax.random.fold_in(jax.random.key(seed), step))


def assemble(
    job: Job, examples: Any, shared: Any, rows: Any, key: jax.Array | None
) -> tuple[Any, Any, jax.Array]:
    """The inputs, targets and mask of the batch whose indices are `rows` (see `Block`)."""
    batch = jax.tree.map(lambda leaf: leaf.at[rows].get(mode="promise_in_bounds"), examples)
    inputs, targets, mask = (*(job.prepare(shared, batch, key) if job.prepare else batch), None)[:3]
    if mask is None:
        return inputs, targets, rows >= 0
    if mask.shape[:1] != rows.shape:
        raise InputError(
            f"a batch of {len(rows)} needs a mask [batch, ...], not {list(mask.shape)}"
        )

    def clean(leaf: jax.Array) -> jax.Array:
        """Zero for a NaN in the padding, which would otherwise reach the gradient."""
        if jnp.shape(leaf)[: mask.ndim] != mask.shape:
            return leaf
        return jnp.where(jnp.isnan(leaf) & expand_like(mask == 0, leaf), jnp.zeros_like(leaf), leaf)

    return *jax.tree.map(clean, (inputs, targets)), mask * expand_like(rows >= 0, mask)


def _descend(
    job: Job,
    optimizer: optax.GradientTransformation,
    state: TrainState,
    inputs: Any,
    targets: Any,
    mask: jax.Array,
    key: jax.Array,
) -> tuple[TrainState, jax.Array]:
    network, (_, loss) = job.network, job.measures[0]
    weights, statistics = split(state.params)

    def objective(weights: Params) -> tuple[jax.Array, tuple[Params, jax.Array]]:
        params = join(weights, statistics)
        if network.apply_training:
            logits, updated = network.apply_training(params, inputs, key)
        else:
            logits, updated = network.apply(params, inputs), statistics
        values = loss(logits, targets)
        return masked_mean(values, mask), (updated, _tally(job, logits, targets, mask, values))

    (value, (updated, tally)), gradient = jax.value_and_grad(objective, has_aux=True)(weights)
    # Line searches and plateau schedules read the extra arguments, and the rest ignore them.
    updates, optimizer_state = optax.with_extra_args_support(optimizer).update(
        gradient,
        state.optimizer_state,
        weights,
        value=value,
        grad=gradient,
        value_fn=lambda weights: objective(weights)[0],
    )
    params = join(optax.apply_updates(weights, updates), updated)
    return state._replace(params=params, optimizer_state=optimizer_state), tally


def _tally(
    job: Job, logits: jax.Array, targets: Any, mask: jax.Array, losses: jax.Array | None = None
) -> jax.Array:
    """[measures, (total, weight)]. Pass `losses` if they have been worked out already."""
    known = [] if losses is None else [losses]
    others = [measure(logits, targets) for _, measure in job.measures[len(known) :]]
    return jnp.array([masked_total(values, mask) for values in known + others])
