"""What `inference` asks of an engine, and what the engine gives back."""

import enum
from typing import NamedTuple

import jax


class Query(enum.Enum):
    """Each value lists the fields of the `Answer`. The others are None."""

    BEST_PATH = ("total", "path")  # The only one for which the total is a maximum and not a sum.
    TOTAL = ("total",)
    POSTERIORS = ("total", "states")
    SCORE_GRADIENT = ("total", "units")
    WHOLE_GRADIENT = ("total", "units", "weights", "initial", "final")


class Answer(NamedTuple):
    """A total and its derivatives. Past the length, and where no path exists, those are 0."""

    total: jax.Array  # [batch]
    path: jax.Array | None = None  # int32 [batch, frames]: a state, or -1
    states: jax.Array | None = None  # [batch, frames, states]: posteriors
    units: jax.Array | None = None  # [batch, frames, units]: posteriors
    weights: jax.Array | None = None  # [batch, arcs]: expected counts
    initial: jax.Array | None = None  # [batch, states]: expected counts
    final: jax.Array | None = None  # [batch, states]: expected counts
