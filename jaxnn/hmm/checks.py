"""Checks at the public boundary. Those of values pass over whatever is traced."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.errors import InputError

Array = Any  # From NumPy or from JAX, traced or not, or a list.


def is_traced(array: Array) -> bool:
    return isinstance(array, jax.core.Tracer)


def as_array(array: Array) -> Array:
    """A JAX array where it is, and anything else in NumPy."""
    return array if isinstance(array, jax.Array) else np.asarray(array)


def as_integers(name: str, array: Array) -> Array:
    array = array if is_traced(array) else np.asarray(array)
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"{name} must be integers, not {array.dtype}")
    return array.astype(np.int32)


def as_weights(name: str, array: Array) -> Array:
    if is_traced(array):
        return jnp.asarray(array)
    array = np.array(array, np.float32)
    if not (array < np.inf).all():
        raise InputError(f"{name} must be logs, finite or -inf, but it holds NaN or +inf")
    return array


def check_shapes(**arrays: tuple[Array, str]) -> None:
    """Check arrays against their axes, such as `lengths=(lengths, "batch")`, and each other."""
    seen: dict[str, tuple[str, tuple[int, ...], int]] = {}
    for name, (array, axes) in arrays.items():
        if array.ndim != len(axes.split()):
            wanted = ", ".join(axes.split())
            raise InputError(f"{name} must be [{wanted}], but its shape is {array.shape}")
        for axis, size in zip(axes.split(), array.shape, strict=True):
            other, shape, other_size = seen.setdefault(axis, (name, array.shape, size))
            if size != other_size:
                raise InputError(
                    f"{name} has shape {array.shape} and {other} has shape {shape}: "
                    f"they differ in {axis}"
                )


def check_range(name: str, array: Array, lowest: int, highest: int) -> None:
    if is_traced(array) or not array.size:
        return
    array = np.asarray(array)
    if array.min() < lowest or array.max() > highest:
        index = np.argwhere((array < lowest) | (array > highest))[0].tolist()
        raise InputError(
            f"{name}{index} is {array[tuple(index)]}, but must be from {lowest} to {highest}"
        )
