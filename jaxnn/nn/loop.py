"""The one loop behind `train`, `sweep` and `evaluate`: feed blocks of steps to the device."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.errors import InputError
from jaxnn.nn.batches import Block, Source
from jaxnn.nn.losses import Loss, cross_entropy, in_range, squared_error
from jaxnn.nn.network import Params
from jaxnn.nn.steps import (
    Batch,
    Job,
    TrainState,
    assemble,
    copy_state,
    gather,
    is_float,
    run_steps_side_by_side,
    step_keys,
)

Record = dict[str, Any]  # The mean of each measure over an epoch, by name.

_CALL_SECONDS = 2.0  # Between calls, progress is reported and Ctrl-C is heard.
_CALL_STEPS, _CALL_EXAMPLES = 4096, 2**16  # The most that one call takes.


def named_measures(loss: Loss, metrics: Mapping[str, Loss] | None) -> tuple[tuple[str, Loss], ...]:
    if reserved := {"loss", "epoch"}.intersection(metrics or ()):
        raise InputError(f"a metric cannot be named {reserved.pop()!r}")
    return ("loss", loss), *(metrics or {}).items()


def run_epochs(
    job: Job,
    state: TrainState,
    source: Source,
    shared: Any,
    *,
    epochs: int,
    seed: int,
    shuffle: bool,
    every_epoch: bool = True,
    on_progress: Callable[[int, Any], None] | None = None,
) -> Iterator[tuple[TrainState, list[Record]]]:
    """Yield the state and the records of the epochs since the last yield.

    `state` and `shared` are on the job's devices. Short epochs run several to a call, unless the
    caller needs the state after `every_epoch`.
    """
    if epochs < 0 or not 0 <= seed < 2**32:
        raise InputError(f"epochs ({epochs}) and seed ({seed}) must be from 0 to 2**32 - 1")
    devices, first, together, total = job.devices, _count(state.epoch), 1, None
    if source.steps is not None:
        total = source.steps * epochs
        # Processes must all make the same calls, and may differ in `every_epoch`.
        if not every_epoch and devices.processes == 1:
            together = max(1, _call_steps(source.batch_size) // source.steps)
    # Each process draws its own dropout and augmentation.
    own_seed = devices.put_own(np.uint32((seed + 0x9E3779B1 * devices.process) % 2**32))
    done, stride = 0, 16
    for start in range(first, first + epochs, together):
        span, tallies = range(start, min(start + together, first + epochs)), []
        # Steps overwrite their state, and the caller may still hold the last one yielded.
        state = copy_state(state, devices.put_common(np.int32(len(span))))
        for examples, order in source.blocks(span, seed if shuffle else None):
            while len(order):
                count = min(len(order), stride, _call_steps(order.shape[1]))
                began = time.perf_counter()
                state, tally = _call(job, state, Block(examples, order[:count]), shared, own_seed)
                stride = max(1, int(_CALL_SECONDS * count / (time.perf_counter() - began)))
                stride = int(devices.exchange(stride).min())
                order, done = order[count:], done + count
                tallies.append(tally)
                if on_progress:
                    on_progress(done, total)
        yield state, _records(job, span, np.concatenate(tallies))


def measure(
    job: Job, params: Params, source: Source, shared: Any, models: tuple[int, ...] = ()
) -> Record:
    """The mean of each measure over `source`, as at test time. `models` is a sweep's shape."""
    job, zeros = job._replace(optimizer=None), job.devices.put_common(np.zeros(models, np.int32))
    state = TrainState(params, None, zeros, zeros)
    ((_, (record,)),) = run_epochs(job, state, source, shared, epochs=1, seed=0, shuffle=False)
    del record["epoch"]
    return record


def _call_steps(batch_size: int) -> int:
    return min(_CALL_STEPS, max(16, _CALL_EXAMPLES // batch_size))


def _call(
    job: Job, state: TrainState, block: Block, shared: Any, seed: jax.Array
) -> tuple[TrainState, np.ndarray]:
    """One compiled call, which consumes `state`. It raises an error at a NaN."""
    count, batch_size = block.order.shape
    order = np.zeros((_call_steps(batch_size), batch_size), np.int32)
    order[:count] = block.order
    plan = job.devices.put_own(order), seed, job.devices.put_common(np.int32(count))
    state, *outcome = run_steps_side_by_side(job, state, block.examples, shared, *plan)
    tallies, broken = jax.device_get(outcome)
    tallies, symptom = tallies[:count], None
    failed = np.isnan(tallies[..., 0, 0]).reshape(count, -1).all(axis=1)
    if failed.any():
        row = int(failed.argmax())
        step = _count(state.step) - count + row
        # Looking for the cause copies arrays to the host. If one process finds it in its own
        # examples, all of them must raise the error.
        with jax.transfer_guard("allow"), job.devices.agreeing("their data"):
            examples, shared, seed = job.devices.get_own((block.examples, shared, seed))
            batch, key = gather(examples, order[row]), step_keys(job, seed, step)[0]
            batch = assemble(job, batch, order[row] >= 0, shared, key)
            _blame_data(job, job.devices.get_common(state), batch)
        symptom = f"the loss became NaN at step {step + 1}"
    elif broken:
        symptom = f"the parameters became NaN by step {_count(state.step)}"
    # A sweep goes on, since a rate that is too high is one of its findings.
    if symptom and job.optimizer and state.step.ndim == 0:
        raise FloatingPointError(
            f"{symptom}: lower the learning rate, clip the gradients or normalise the inputs"
        )
    return state, tallies


def _count(counter: jax.Array) -> int:
    """A state's step or epoch, which the models of a sweep have in common."""
    return int(np.ravel(jax.device_get(counter))[0])


def _blame_data(job: Job, state: TrainState, batch: Batch) -> None:
    """Raise an error if this batch, whose loss was NaN, is itself the cause."""
    inputs, targets, mask = batch
    for name, tree in ("inputs", inputs), ("targets", targets):
        if any(jnp.isnan(leaf).any() for leaf in filter(is_float, jax.tree.leaves(tree))):
            raise InputError(f"the {name} hold NaN, so the loss is NaN")
    if any(jnp.isinf(leaf).any() for leaf in filter(is_float, jax.tree.leaves(inputs))):
        raise InputError("the inputs hold an infinity, and the loss is NaN")
    if job.measures[0][1] not in (cross_entropy, squared_error):
        return
    params = jax.tree.map(lambda leaf: leaf[(0,) * state.step.ndim], state.params)
    *positions, classes = jax.eval_shape(job.network.apply, params, inputs).shape
    if classes > 1 and targets.ndim == len(positions):
        used = targets[mask != 0]
        if len(wrong := used[~in_range(used, classes)]):
            raise InputError(
                f"the targets hold class {wrong[0]}, but the classes are 0 to {classes - 1}"
            )


def _records(job: Job, epochs: range, tallies: np.ndarray) -> list[Record]:
    sums = tallies.reshape(len(epochs), -1, *tallies.shape[1:]).sum(axis=1, dtype=np.float64)
    with np.errstate(invalid="ignore"):  # An epoch that is all masked has no mean.
        means = np.moveaxis(sums[..., 0] / sums[..., 1], -1, 1)  # [epochs, measures, ...]
    names = [name for name, _ in job.measures]
    return [
        {"epoch": epoch + 1, **dict(zip(names, values, strict=True))}
        for epoch, values in zip(epochs, means.tolist(), strict=True)
    ]
