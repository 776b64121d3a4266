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
from jaxnn.nn.steps import Job, TrainState, assemble, run_steps, step_keys

Record = dict[str, Any]  # The mean of each measure over an epoch, by name.

_CALL_SECONDS = 1.0  # Between calls, progress is reported and Ctrl-C is heard.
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
    every_epoch: bool,
    on_progress: Callable[[int, Any], None] | None = None,
) -> Iterator[tuple[TrainState, list[Record]]]:
    """Yield the state and the records of the epochs since the last yield.

    Short epochs run several to a call, unless the caller needs the state after `every_epoch`.
    """
    if epochs < 0 or not 0 <= seed < 2**32:
        raise InputError(f"epochs ({epochs}) and seed ({seed}) must be from 0 to 2**32 - 1")
    first, together, total = int(np.asarray(state.epoch).flat[0]), 1, None
    if source.steps is not None:
        total = source.steps * epochs
        if not every_epoch:
            together = max(1, _call_steps(source.batch_size) // source.steps)
    done, stride = 0, 4
    for start in range(first, first + epochs, together):
        span, tallies = range(start, min(start + together, first + epochs)), []
        for examples, order in source.blocks(span, seed if shuffle else None):
            while len(order):
                count = min(len(order), stride, _call_steps(order.shape[1]))
                began = time.perf_counter()
                state, tally = _call(job, state, Block(examples, order[:count]), shared, seed)
                stride = max(1, int(_CALL_SECONDS * count / (time.perf_counter() - began)))
                order, done = order[count:], done + count
                tallies.append(tally)
                if on_progress:
                    on_progress(done, total)
        state = state._replace(epoch=jax.device_put(np.full(state.epoch.shape, span.stop, "int32")))
        yield state, _records(job, span, np.concatenate(tallies))


def measure(job: Job, params: Params, source: Source, shared: Any) -> Record:
    """The mean of each measure over all of `source`, as at test time."""
    zeros = np.zeros(jax.tree.leaves(params)[0].shape[:1] if job.stacked else (), np.int32)
    state, job = (
        TrainState(params, None, *jax.device_put((zeros, zeros))),
        job._replace(optimizer=None),
    )
    ((_, (record,)),) = run_epochs(
        job, state, source, shared, epochs=1, seed=0, shuffle=False, every_epoch=True
    )
    del record["epoch"]
    return record


def _call_steps(batch_size: int) -> int:
    return min(_CALL_STEPS, max(16, _CALL_EXAMPLES // batch_size))


def _call(
    job: Job, state: TrainState, block: Block, shared: Any, seed: int
) -> tuple[TrainState, np.ndarray]:
    count, batch_size = block.order.shape
    order = np.zeros((_call_steps(batch_size), batch_size), np.int32)
    order[:count] = block.order
    after, tallies, broken = run_steps(
        job, state, block.examples, shared, order, count, np.uint32(seed)
    )
    tallies = np.asarray(tallies)[:count]
    # In a sweep, one model that diverges must not stop the others.
    failed = np.isnan(tallies[..., 0, 0]).reshape(count, -1).all(axis=1)
    if failed.any():
        row = int(failed.argmax())
        step = int(np.asarray(state.step).flat[0]) + row
        key = None if job.optimizer is None else step_keys(seed, step)[0]
        _blame_data(job, state.params, *assemble(job, block.examples, shared, order[row], key))
    if job.optimizer is not None and not job.stacked and (failed.any() or broken):
        what = "loss" if failed.any() else "parameters"
        when = f"at step {step + 1}" if failed.any() else f"by step {after.step}"
        raise FloatingPointError(
            f"the {what} became NaN {when}: lower the learning rate, clip the gradients or "
            "normalise the inputs"
        )
    return after, tallies


def _blame_data(job: Job, params: Params, inputs: Any, targets: Any, mask: jax.Array) -> None:
    """Raise an error if this batch, whose loss was NaN, is itself the cause."""
    for name, tree in ("inputs", inputs), ("targets", targets):
        if any(jnp.isnan(leaf).any() for leaf in jax.tree.leaves(tree)):
            raise InputError(f"the {name} hold NaN, so the loss is NaN")
    if any(jnp.isinf(leaf).any() for leaf in jax.tree.leaves(inputs)):
        raise InputError("the inputs hold an infinity, and the loss is NaN")
    if job.measures[0][1] in (cross_entropy, squared_error):
        apply = jax.vmap(job.network.apply, (0, None), -2) if job.stacked else job.network.apply
        outputs = jax.eval_shape(apply, params, inputs).shape
        if outputs[-1] > 1 and targets.ndim == len(outputs) - 1 - job.stacked:
            used = targets[mask != 0]
            if len(wrong := used[~in_range(used, outputs[-1])]):
                raise InputError(
                    f"the targets hold class {wrong[0]}, but the network's classes are 0 to "
                    f"{outputs[-1] - 1}"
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
