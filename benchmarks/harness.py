"""What every benchmark shares: alternating timings, rows, peers, corpora and a cache."""

import contextlib
import importlib
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np
from threadpoolctl import threadpool_info

from jaxnn.machine import describe_devices, usable_cores

Row = dict[str, Any]
Calls = dict[str, Callable[[], Any]]  # By the contender's name, and after a "/" its variant's.

# A process inherits its parent's peak memory, so a small one stands in between.
_MEASURE = """
import json, resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps({
    "seconds": time.perf_counter() - began,
    "cpu_seconds": used.ru_utime + used.ru_stime,
    "megabytes": used.ru_maxrss >> (20 if sys.platform == "darwin" else 10),
}))
"""


class Timing(NamedTuple):
    result: Any
    seconds: float  # The median of the warm calls.
    first_seconds: float  # The first call, which compiles.


class Contest(NamedTuple):
    """The same work by "jaxnn" and by its peers. Each call returns an array or a number."""

    case: str
    calls: Calls
    tolerance: float  # Of the distance between two results, over jaxnn's from `origin`.
    origin: Any = 0
    operations: float = 0  # In the matrix products that define the work.


def race(contenders: Calls, *, rounds: int = 5, budget: float = 6.0) -> dict[str, Timing]:
    """Call each contender once to warm it, then time them in turn, `rounds` times.

    Slow cases stop early, once `budget` seconds have gone into two rounds or more.
    """

    def timed(call: Callable[[], Any]) -> tuple[Any, float]:
        began = time.perf_counter()
        result = jax.block_until_ready(call())
        return result, time.perf_counter() - began

    first = {name: timed(call) for name, call in contenders.items()}
    warm: dict[str, list[float]] = {name: [] for name in contenders}
    for finished in range(1, rounds + 1):
        for name, call in contenders.items():
            warm[name].append(timed(call)[1])
        if finished >= 2 and sum(map(sum, warm.values())) > budget:
            break
    return {
        name: Timing(result, statistics.median(warm[name]), seconds)
        for name, (result, seconds) in first.items()
    }


def row(case: str, peer: str, ours: Timing, theirs: Timing, **extra: Any) -> Row:
    """One comparison. Pass `context=True` if the two sides do not do the same work."""
    return {
        "case": case,
        "peer": peer,
        "ratio": theirs.seconds / ours.seconds,
        "seconds": ours.seconds,
        "peer_seconds": theirs.seconds,
        "compile_seconds": max(0.0, ours.first_seconds - ours.seconds),
        **extra,
    }


def judged(contest: Contest, timings: dict[str, Timing]) -> Iterator[Row]:
    """A row for each peer's fastest variant, once all results agree."""
    ours, rows = timings["jaxnn"], {}
    expected = on_host(ours.result)
    for name, theirs in sorted(timings.items(), key=lambda item: item[1].seconds):
        error = np.linalg.norm(on_host(theirs.result) - expected)
        error /= np.linalg.norm(expected - contest.origin)
        if not error < contest.tolerance:
            raise AssertionError(f"{contest.case}: the result of {name} is off by {error:.2g}")
        other, _, variant = name.partition("/")
        extra = {"variant": variant} if variant else {}
        rows.setdefault(other, row(contest.case, other, ours, theirs, **extra))
    return (rows[name] for name in sorted(rows) if name != "jaxnn")


def on_host(array: Any) -> np.ndarray:
    """An array of any peer, from any device."""
    return np.asarray(array.float().cpu() if hasattr(array, "cpu") else array)


def command(*arguments: object, **environment: str) -> Row:
    """The `seconds`, `cpu_seconds` and peak `megabytes` of one whole `jaxnn` command."""
    program = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "jaxnn", *map(str, arguments)]
    done = subprocess.run(program, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """Keep every thread of this process on one core, for a race with a peer that uses only one."""

    def allow(cores: set[int]) -> None:
        for thread in Path("/proc/self/task").iterdir():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cores)

    if sys.platform != "linux":
        yield say("only Linux can hold jaxnn to one core, so the next rows favour it")
        return
    jax.devices()  # XLA counts the cores as it starts, and later benchmarks need them all.
    every = os.sched_getaffinity(0)
    allow({max(every)})
    try:
        yield
    finally:
        allow(every)


def machine() -> Row:
    """What a timing depends on. `blas` names the kernel with which NumPy multiplies."""
    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", details.read_text() if details.exists() else "")
    blas = next((one for one in threadpool_info() if one["user_api"] == "blas"), {})
    return {
        "processor": model[1] if model else platform.processor(),
        "cores": usable_cores(),
        "blas": blas.get("architecture", blas.get("internal_api")),
        "devices": describe_devices(),
        "jax": jax.__version__,
    }


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def peer(module: str) -> ModuleType | None:
    """Import a peer, or say that its rows are skipped."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        say(f"skipping the rows that need {module} ({error}): install the bench extra")
        return None


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def pytorch() -> tuple[Any, str]:
    """PyTorch, or None if it cannot use the hardware that JAX does, and that device's name."""
    torch = peer("torch")
    if not torch or on_cpu():
        return torch, "cpu"
    if not torch.cuda.is_available():
        return say("skipping the rows that need torch, which cannot use this accelerator"), "cpu"
    torch.set_float32_matmul_precision("high")  # TF32, which is JAX's default.
    return torch, "cuda"


def corpus(name: str) -> Path | None:
    """Find a corpus under JAXNN_DATA, or say that its rows are skipped."""
    root = os.environ.get("JAXNN_DATA")
    if root and (Path(root) / name).exists():
        return Path(root) / name
    say(f"skipping the rows that need {name}: set JAXNN_DATA to the folder that holds it")
    return None


def cache(name: str) -> Path:
    """Where to keep something that is slow to build. Delete the folder to build it again."""
    folder = Path(__file__).parent / ".build_cache"
    folder.mkdir(exist_ok=True)
    return folder / name
