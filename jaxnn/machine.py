"""What the host offers."""

import os


def usable_cores() -> int:
    """The cores that this process may run on, which on a cluster can be a few of many."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
