"""What the host offers."""

import os


def usable_cores() -> int:
    """The cores that this process may run on, which on a cluster can be a few of many."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def describe_devices() -> str:
    """The devices that JAX computes on, as in `2 devices (cpu)`."""
    import jax  # The command line imports this module before it needs JAX.

    devices = jax.devices()
    return f"{len(devices)} device{'s' * (len(devices) > 1)} ({devices[0].device_kind})"
