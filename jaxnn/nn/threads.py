"""Several compiled calls at once. XLA's own threads gain little on a call of small operations."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax


def map_in_threads(
    function: Callable[[Any], Any], items: Sequence[Any], threads: int
) -> Generator[Any, None, None]:
    """`map`, under this thread's JAX settings for number types, precision and device."""
    wide, precision = jax.enable_x64.value, jax.default_matmul_precision.value
    device = jax.default_device.value

    def call(item: Any) -> Any:
        with (
            jax.enable_x64(wide),
            jax.default_matmul_precision(precision),
            jax.default_device(device),
        ):
            return function(item)

    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(call, items)
