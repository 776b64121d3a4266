"""Train one model, or many at once."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from jaxnn.errors import InputError
from jaxnn.nn.batches import Source, open_source
from jaxnn.nn.devices import Devices
from jaxnn.nn.loop import Record, measure, named_measures, run_epochs
from jaxnn.nn.losses import Loss, cross_entropy
from jaxnn.nn.network import Network, Params, split
from jaxnn.nn.steps import Job, Prepare, TrainState, initial_state

if TYPE_CHECKING:  # It is slow to import, and running a network does without it.
    import optax

    _MakeOptimizer = Callable[[Any], optax.GradientTransformation]


class Trained(NamedTuple):
    """The result of training.

    Attributes:
        params: The last parameters or, with early stopping, the best.
        history: A record for each epoch of the call. It holds "epoch" (counted from 1), the means
            of "loss" and of each metric over that epoch's steps, and "validation_loss" and so on.
        state: The state after the last step, from which training can go on.
    """

    params: Params
    history: list[Record]
    state: TrainState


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
    shuffle: bool = True,
    metrics: Mapping[str, Loss] | None = None,
    validation: Any = None,
    patience: int | None = None,
    prepare: Prepare | None = None,
    shared: Any = None,
    on_epoch: Callable[[Trained], None] | None = None,
    on_progress: Callable[[int, Any], None] | None = None,
) -> Trained:
    """Fit a network by gradient descent. The same arguments give the same result.

    A later call compiles nothing if it has the same shapes and the same `network`, `optimizer`,
    `loss`, `metrics` and `prepare` objects.

    Each batch is split among all visible devices. After `jax.distributed.initialize`, every process
    must make the call, with its own `data`, `validation` and `shared`. `batch_size` then counts
    the examples of all, and all start from the first one's `params` and get the same result.
    Under `jax.default_device`, training keeps to that device and this process.

    Args:
        network: What to train.
        params: From `network.init`. To go on where an earlier call stopped, with its optimiser's
            state and schedule, give its result or the result's `state`.
        data: Arrays `(inputs, targets)` or `(inputs, targets, mask)` with the examples on the
            first axis. The mask weights each position's loss, and 0 marks padding. With `Padded`
            inputs and a target for each step, the lengths serve as the mask. Or batches of that
            form: an iterator, a list of tuples, a data loader, or a function from the epoch's
            number (from 0) to any of those. `batch_size` and `shuffle` apply to arrays only.
        optimizer: Any optax optimiser.
        loss: Maps (logits, targets) to a value for each position.
        batch_size: From 1 to all of the examples. The last batch of an epoch may be smaller.
        epochs: The passes over the data to make in this call.
        seed: Sets the order of the examples, dropout, and the keys that `prepare` gets.
        shuffle: Whether each epoch takes the examples in a new random order.
        metrics: Functions like `loss`, by name, to record in the history.
        validation: Data like `data`, which is measured after each epoch.
        patience: Stop once this many epochs have passed without a lower validation loss, and
            return the parameters that had the lowest in this call.
        prepare: `prepare(shared, batch, key) -> (inputs, targets, mask)` makes each batch inside
            the compiled step, and `data` may then be any pytree of arrays, such as indices. For
            validation, `key` is None.
        shared: Arrays that go to the device once, for `prepare` to gather from.
        on_epoch: Gets the result so far after each epoch.
        on_progress: Gets the steps done in this call and the steps in all (None for batches),
            every two seconds or sooner.

    Raises:
        InputError: If the data or an argument cannot be used.
        FloatingPointError: If training diverges.

    >>> import optax
    >>> from jaxnn import nn
    >>> network = nn.mlp([2, 8, 2], activation="tanh")
    >>> xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> params = network.init(jax.random.key(0))
    >>> trained = train(network, params, xor, optimizer=optax.adam(0.1), epochs=100)
    >>> trained.history[-1]["loss"] < 0.01
    True
    """
    if not hasattr(optimizer, "update"):
        raise InputError(f"optimizer must be like optax.adam(1e-3), not {optimizer!r}")
    if patience is not None and (validation is None or patience < 1):
        raise InputError("early stopping needs validation data and a patience of 1 or more")
    job = Job(network, named_measures(loss, metrics), prepare, Devices.visible(), optimizer)
    source, held_out = _sources(job, data, validation, batch_size, epochs, patience)
    with job.devices.agreeing("the shapes of the parameters or of `shared`") as facts:
        start = _starting_state(params, optimizer)
        facts += map(np.shape, jax.tree.leaves((start, shared)))
    shared = job.devices.put_own(shared)
    result, lowest, waited = Trained(start.params, [], start), math.inf, 0
    for placed, records in run_epochs(
        job,
        job.devices.put_first(start),
        source,
        shared,
        epochs=epochs,
        seed=seed,
        shuffle=shuffle,
        every_epoch=held_out is not None or on_epoch is not None,
        on_progress=on_progress,
    ):
        records[-1] |= _validate(job, placed, held_out, shared)
        state = job.devices.get_common(placed)
        if patience is not None:
            latest = records[-1]["validation_loss"]
            lowest, waited = (latest, 0) if latest < lowest else (lowest, waited + 1)
        result = Trained(result.params if waited else state.params, result.history + records, state)
        if on_epoch:
            on_epoch(result)
        if waited == patience:
            break
    if waited and lowest == math.inf:  # The best would be the parameters that it started from.
        raise InputError(
            f"the validation loss was never finite ({latest}), so no epoch is the best: "
            "mask the examples that are impossible, and leave some that count"
        )
    return result


def sweep(
    network: Network,
    data: Any,
    *,
    optimizer: _MakeOptimizer,
    learning_rates: float | Sequence[float],
    seeds: int | Sequence[int] = 0,
    loss: Loss = cross_entropy,
    batch_size: int = 32,
    epochs: int = 1,
    seed: int = 0,
    shuffle: bool = True,
    metrics: Mapping[str, Loss] | None = None,
    validation: Any = None,
    prepare: Prepare | None = None,
    shared: Any = None,
    on_progress: Callable[[int, Any], None] | None = None,
) -> list[Trained]:
    """Train many models at once under `vmap`, on the same batches.

    Model i is what `train` gives from `network.init(jax.random.key(seeds[i]))` with the optimiser
    `optimizer(learning_rates[i])`. Either list may be one number for all. A model that diverges
    has NaN in its history and does not stop the others. The results hold NumPy arrays, and `train`
    can go on from any of them. The other arguments are those of `train`.

    >>> import optax
    >>> from jaxnn import nn
    >>> data = [[0.0], [1.0]], [0, 1]
    >>> slow, fast = sweep(
    ...     nn.mlp([1, 2]), data, optimizer=optax.sgd, learning_rates=[0.01, 1.0], epochs=20
    ... )
    >>> fast.history[-1]["loss"] < slow.history[-1]["loss"]
    True
    """
    if not callable(optimizer):
        raise InputError("a sweep's optimizer must be a function of the rate, such as optax.adam")
    rates, init_seeds = np.ravel(learning_rates).astype(float), np.ravel(seeds)
    if 0 in (len(rates), len(init_seeds)) or len({len(rates), len(init_seeds)} - {1}) > 1:
        raise InputError(f"{len(rates)} learning rates do not pair with {len(init_seeds)} seeds")
    job = Job(
        network, named_measures(loss, metrics), prepare, Devices.visible(), _with_rate(optimizer)
    )
    source, held_out = _sources(job, data, validation, batch_size, epochs)
    with job.devices.agreeing("the number of models or the shapes of `shared`") as facts:
        facts += map(np.shape, jax.tree.leaves((rates, init_seeds, shared)))
    settings = jax.device_put(np.broadcast_arrays(rates, init_seeds))
    start = job.devices.put_first(_stacked_state(network, optimizer, *settings))
    state, shared, history = start, job.devices.put_own(shared), []
    for state, records in run_epochs(
        job,
        start,
        source,
        shared,
        epochs=epochs,
        seed=seed,
        shuffle=shuffle,
        every_epoch=held_out is not None,
        on_progress=on_progress,
    ):
        records[-1] |= _validate(job, state, held_out, shared)
        history += records
    return [
        Trained(one.params, [_one_model(record, index) for record in history], one)
        for index, one in enumerate(_unstack(state))
    ]


def _starting_state(
    params: Params | Trained | TrainState, optimizer: optax.GradientTransformation
) -> TrainState:
    state = params.state if isinstance(params, Trained) else params
    if not isinstance(state, TrainState):
        return initial_state(jax.device_put(params), optimizer)
    expected: object = jax.tree.structure(jax.eval_shape(optimizer.init, split(state.params)[0]))
    if expected != jax.tree.structure(state.optimizer_state):
        raise InputError(
            "this state came from another kind of optimiser: to start a new one, give its params"
        )
    return state


def _sources(
    job: Job, data: Any, validation: Any, batch_size: int, epochs: int, patience: int | None = None
) -> tuple[Source, Source | None]:
    with job.devices.agreeing("batch_size, epochs, patience, metrics or validation") as facts:
        facts += f"{batch_size}, {epochs}, {patience}", len(job.measures), validation is not None
    options = batch_size, epochs, job.prepare is not None, job.devices
    source = open_source(data, *options)
    return source, None if validation is None else open_source(validation, *options)


def _validate(job: Job, state: TrainState, held_out: Source | None, shared: Any) -> Record:
    if held_out is None:
        return {}
    means = measure(job, state.params, held_out, shared, state.step.shape)
    return {f"validation_{name}": mean for name, mean in means.items()}


@functools.lru_cache(maxsize=128)
def _with_rate(make: _MakeOptimizer) -> optax.GradientTransformationExtraArgs:
    """An optimiser whose state is (rate, the state of `make(rate)`), so that rates can differ."""
    import optax

    def update(gradient: Params, state: Any, params: Params = None, **extra: Any) -> Any:
        rate, inner = state
        optimizer = optax.with_extra_args_support(make(rate))
        updates, inner = optimizer.update(gradient, inner, params, **extra)
        return updates, (rate, inner)

    return optax.GradientTransformationExtraArgs(NotImplemented, update)


@functools.partial(jax.jit, static_argnames=("network", "make"))
def _stacked_state(
    network: Network, make: _MakeOptimizer, rates: jax.Array, seeds: jax.Array
) -> TrainState:
    def one(rate: jax.Array, seed: jax.Array) -> TrainState:
        state = initial_state(network.init(jax.random.key(seed)), make(rate))
        return state._replace(optimizer_state=(rate, state.optimizer_state))

    return jax.vmap(one)(rates, seeds)


def _unstack(state: TrainState) -> list[TrainState]:
    stacked = jax.device_get(state._replace(optimizer_state=state.optimizer_state[1]))
    return [jax.tree.map(operator.itemgetter(index), stacked) for index in range(len(stacked.step))]


def _one_model(record: Record, index: int) -> Record:
    return {name: value if name == "epoch" else value[index] for name, value in record.items()}
