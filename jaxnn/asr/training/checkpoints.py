"""Where training keeps its work, so that it can resume, and processes can share it."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxnn.acoustic import Store


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    """The part of a store that only a run with the same `identity` sees, so none is stale."""

    store: Store
    identity: str

    def __contains__(self, name: str) -> bool:
        return f"{self.identity}-{name}" in self.store

    def __getitem__(self, name: str) -> Any:
        return self.store[f"{self.identity}-{name}"]

    def __setitem__(self, name: str, value: Any) -> None:
        self.store[f"{self.identity}-{name}"] = value


def digest(*values: Any) -> str:
    """A hash of all the data in `values`. Functions count for nothing.

    >>> digest({"a": np.ones(2)}) == digest({"a": np.ones(2)}) != digest({"a": np.zeros(2)})
    True
    """
    hashed, pending = hashlib.sha256(), list(values)
    while pending:
        value = pending.pop()
        if isinstance(value, str):  # First, since a lexicon is a million of them.
            hashed.update(f"{value!a},".encode())
        elif isinstance(value, list | tuple):
            hashed.update(b"[%d]" % len(value))
            pending += value
        elif isinstance(value, np.ndarray | jax.Array):
            hashed.update(np.ascontiguousarray(value).tobytes())
        elif isinstance(value, Mapping):
            pending.append(list(value.items()))
        elif isinstance(value, frozenset):
            pending.append(sorted(value))
        elif dataclasses.is_dataclass(value):
            pending.append([getattr(value, field.name) for field in dataclasses.fields(value)])
        elif not callable(value):
            pending.append(repr(value))
    return hashed.hexdigest()[:24]


def from_every_process(text: str = "") -> list[str]:
    """Wait until every process has called this, and return the text that each one gave."""
    if jax.process_count() == 1:
        return [text]
    encoded = np.frombuffer(text.encode(), np.uint8)
    sizes = multihost_utils.process_allgather(np.int32(len(encoded)))
    rows = multihost_utils.process_allgather(np.pad(encoded, (0, sizes.max() + 1 - len(encoded))))
    return [row[:size].tobytes().decode() for row, size in zip(rows, sizes, strict=True)]
