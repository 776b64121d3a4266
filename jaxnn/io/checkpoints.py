"""Any pytree of arrays as a safetensors file. Loading one never runs stored code."""

from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath
from jaxnn.io.tensors import Format

Tree = TypeVar("Tree")
_CHECKPOINT = Format("checkpoint", version=1)


def to_arrays(tree: Any, prefix: str = "") -> dict[str, np.ndarray]:
    """Each leaf of `tree` as a NumPy array, named `prefix` and then its path.

    >>> list(to_arrays({"layers": [{"bias": np.zeros(2)}]}, "network/"))
    ['network/layers/0/bias']
    """
    return {name: np.asarray(_raw(leaf), order="C") for name, leaf in _named(tree, prefix).items()}


def from_arrays(arrays: Mapping[str, np.ndarray], template: Tree, prefix: str = "") -> Tree:
    """The inverse of `to_arrays`: a tree like `template`, of the arrays whose names have `prefix`.

    Only the template's structure, shapes and dtypes count, so `jax.eval_shape` can make it. An
    array that is missing, left over or unlike its leaf raises an `InputError` that names it. An
    array of 32 or 64 bits takes the width of a JAX leaf, since `jax_enable_x64` decides that.

    >>> from_arrays({"bias": np.ones(2, np.float32)}, {"bias": jnp.zeros(2)})
    {'bias': Array([1., 1.], dtype=float32)}
    """
    wanted = _named(template, prefix)
    leaves = [_restore(name, arrays.get(name), leaf) for name, leaf in wanted.items()]
    for name in arrays:
        if name.startswith(prefix) and name not in wanted:
            raise InputError(f"array {name!r} has no place in the template")
    return jax.tree.unflatten(jax.tree.structure(template), leaves)


def save_checkpoint(path: StrPath, tree: Any) -> None:
    """Write a pytree of arrays, such as parameters or a `TrainState`, atomically."""
    _CHECKPOINT.write(path, to_arrays(tree))


def load_checkpoint(path: StrPath, template: Tree) -> Tree:
    """Read what `save_checkpoint` wrote into the structure of `template` (see `from_arrays`)."""
    with _CHECKPOINT.reading(path) as stored:
        return from_arrays(stored.arrays, template)


def _named(tree: Any, prefix: str) -> dict[str, Any]:
    named = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        name = prefix + jax.tree_util.keystr(path, simple=True, separator="/")
        if name in named:
            raise InputError(f"two leaves are both named {name!r}")
        if not hasattr(leaf, "dtype") and not isinstance(leaf, int | float):
            raise InputError(f"leaf {name!r} is a {type(leaf).__name__}, not an array or a number")
        named[name] = leaf
    return named


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _raw(leaf: Any) -> Any:
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf


def _restore(name: str, array: np.ndarray | None, like: Any) -> Any:
    if array is None:
        raise InputError(f"array {name!r} is missing")
    number = not hasattr(like, "dtype")
    stored = jax.eval_shape(_raw, like) if _is_key(like) else np.asarray(like) if number else like
    is_numpy = isinstance(like, np.ndarray | np.generic)
    if not is_numpy and _differ_by_x64(array.dtype, stored.dtype):
        with np.errstate(over="ignore"):
            converted = array.astype(stored.dtype)
        if not np.allclose(converted, array, rtol=1e-6, atol=1e-30, equal_nan=True):
            raise InputError(f"array {name!r} holds values too large for {stored.dtype}")
        array = converted
    if (array.shape, array.dtype) != (stored.shape, stored.dtype):
        raise InputError(
            f"array {name!r} is {array.dtype}{list(array.shape)}, "
            f"but the template has {stored.dtype}{list(stored.shape)}"
        )
    if _is_key(like):
        return jax.random.wrap_key_data(jnp.asarray(array), dtype=like.dtype)
    if number:
        return array.item()
    return array if is_numpy else jax.device_put(array)


def _differ_by_x64(first: np.dtype, second: np.dtype) -> bool:
    widths = {8, 16} if first.kind == "c" else {4, 8}
    return first.kind == second.kind and {first.itemsize, second.itemsize} == widths
