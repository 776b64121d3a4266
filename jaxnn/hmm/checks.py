"""Checks at the public boundary. Values are checked only where that takes no transfer."""

import functools
from typing import Any

import jax
import numpy as np

from jaxnn.errors import InputError

Array = Any  # From NumPy or from JAX, traced or not, or a list.


def is_traced(array: Array) -> bool:
    return isinstance(array, jax.core.Tracer)


def is_on_host(array: Array) -> bool:
    if isinstance(array, np.ndarray):
        return True
    if is_traced(array):
        return False
    return array.is_fully_addressable and next(iter(array.devices())).platform == "cpu"


def as_array(array: Array) -> Array:
    """A JAX array as it is, and anything else in NumPy."""
    return array if isinstance(array, np.ndarray | jax.Array) else np.asarray(array)


def as_integers(name: str, array: Array) -> Array:
    array = as_array(array)
    if array.dtype == np.int32:
        return array
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"{name} must be integers, not {array.dtype}")
    return array.astype(np.int32)


def as_weights(name: str, array: Array) -> Array:
    array = as_array(array)
    if array.dtype == bool:
        raise InputError(f"{name} must be logs, such as 0 for yes and -inf for no, not booleans")
    if is_traced(array):
        return array
    array = np.array(array, np.float32)
    if not (array < np.inf).all():
        raise InputError(f"{name} must be logs, finite or -inf, but it holds NaN or +inf")
    return array


def check_shapes(*arrays: tuple[str, Array, str]) -> None:
    """Check arrays, such as `("lengths", lengths, "batch")`, against their axes and each other."""
    _check_shapes(*[(name, array.shape, axes) for name, array, axes in arrays])


@functools.lru_cache
def _check_shapes(*shapes: tuple[str, tuple[int, ...], str]) -> None:
    seen: dict[str, tuple[str, tuple[int, ...], int]] = {}
    for name, shape, axes in shapes:
        if len(shape) != len(axes.split()):
            raise InputError(f"{name} must be [{', '.join(axes.split())}], but has shape {shape}")
        for axis, size in zip(axes.split(), shape, strict=True):
            other, other_shape, other_size = seen.setdefault(axis, (name, shape, size))
            if size != other_size:
                raise InputError(
                    f"{name} has shape {shape} and {other} has shape {other_shape}: "
                    f"they differ in {axis}"
                )


def check_range(name: str, array: Array, lowest: int, highest: int) -> None:
    if not is_on_host(array):
        return
    array = np.asarray(array)
    outside = (array < lowest) | (array > highest)
    if np.count_nonzero(outside):
        index = np.argwhere(outside)[0].tolist()
        raise InputError(
            f"{name}{index} is {array[tuple(index)]}, but must be from {lowest} to {highest}"
        )
