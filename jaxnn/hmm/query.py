"""What `inference` asks of an engine, and what the engine gives back."""

import enum
from typing import Any, NamedTuple

import jax

from jaxnn.hmm.checks import Array


class Query(enum.Enum):
    """Each value lists the fields of the `Answer`. The others are None."""

    BEST_PATH = ("total", "path")  # Here the total is a maximum. In the others it is a sum.
    TOTAL = ("total",)
    POSTERIORS = ("total", "states")
    SCORE_GRADIENT = ("total", "units")
    WHOLE_GRADIENT = ("total", "units", "weights", "initial", "final")


class Answer(NamedTuple):
    """A total and its derivatives. Past the length, and where no path exists, those are 0."""

    total: Array  # [batch]
    path: Array = None  # int32 [batch, frames]: a state, or -1
    states: Array = None  # [batch, frames, states]: posteriors
    units: Array = None  # [batch, frames, units]: posteriors
    weights: Array = None  # [batch, arcs]: expected counts
    initial: Array = None  # [batch, states]: expected counts
    final: Array = None  # [batch, states]: expected counts


def varying_like(tree: Any, others: Any) -> Any:
    """Under `shard_map`, mark `tree` as differing between devices wherever any of `others` do."""

    def axes(array: jax.Array) -> frozenset:
        return jax.typeof(array).manual_axis_type.varying

    wanted = frozenset().union(*map(axes, jax.tree.leaves(others)))
    return jax.tree.map(lambda a: jax.lax.pcast(a, tuple(wanted - axes(a)), to="varying"), tree)
