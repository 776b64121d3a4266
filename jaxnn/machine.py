"""What the host offers. Libraries are imported late, since the command line starts without them."""

import ctypes
import math
import os
import platform
from typing import Any


def usable_cores() -> int:
    """The cores that this process may run on, which on a cluster can be a few of many."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def own_devices() -> list[Any]:
    """This process's devices or, within `jax.default_device`, only that one."""
    import jax

    chosen = jax.default_device.value
    if isinstance(chosen, str):
        return jax.local_devices(backend=chosen)[:1]
    return [chosen] if chosen else jax.local_devices()


def describe_devices() -> str:
    """The devices that JAX computes on, as in `2 devices (cpu)`."""
    import jax

    devices = jax.devices()
    return f"{len(devices)} device{'s' * (len(devices) > 1)} ({devices[0].device_kind})"


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Any:
    """A NumPy array that a CPU device can use in place: it starts at a multiple of 64 bytes."""
    import numpy as np

    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def release_memory() -> None:
    """Give freed memory back. glibc keeps that of small arrays, which large ones cannot use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
