"""What the host offers. JAX is imported late, since the command line starts without it."""

import os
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
