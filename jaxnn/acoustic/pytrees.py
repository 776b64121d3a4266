"""Models are dataclasses that JAX can see into. Their arrays are leaves, and the rest is static."""

import dataclasses
from typing import Any


def static(default: Any = dataclasses.MISSING) -> Any:
    """A field that `jax.tree_util.register_dataclass` keeps out of the leaves."""
    return dataclasses.field(default=default, metadata={"static": True})


def static_names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.metadata.get("static")]
