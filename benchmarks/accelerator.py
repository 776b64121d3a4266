"""All that needs a card: the tests, and then training, posteriors, CTC and encoders beside PyTorch.

It needs no download and no corpus. Compiling takes far longer than running, so the cases are
shared among processes that compile at once, while the tests run. Then one case is timed at a time,
and nothing else runs. A failure is shown with its traceback, and the rest goes on.

On a CPU it is a rehearsal, with one file of tests and a small case of each kind. JAXNN_TESTS gives
pytest other arguments or, if it is empty, leaves the tests out.
"""

import multiprocessing
import os
import shlex
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks import inference
from benchmarks.harness import Contest, Row, Timing, judged, on_cpu, race
from jaxnn.machine import usable_cores

# The other tests either use no device, or repeat this work through files and the command line.
TESTS = """
tests/asr/test_training.py tests/nn tests/hmm tests/features tests/acoustic tests/pretrained
tests/asr/test_recognizer.py tests/asr/test_aligner.py tests/language/test_neural.py
"""
TESTS_ON_A_CPU = "tests/nn/test_accelerators.py"

_ready: dict[int, tuple[Contest, Timing]] = {}  # In a worker: its cases, with jaxnn's first call.


def ctc(batch: int, frames: int, classes: int) -> Contest:
    """The loss and its gradient, of which the gradient is compared."""
    case = inference.ctc_case(batch, frames, classes)
    calls = {"jaxnn": lambda: case.ours()[1]}
    if theirs := case.contenders["PyTorch"]:
        calls["PyTorch"] = lambda: theirs.call()[1]
    return Contest(case.name, calls, tolerance=0.01)


def makers() -> list[Callable[[], Contest | None]]:
    """What makes each case. Those that are slowest to compile come first."""
    from benchmarks import encoders, sequences, training

    most = 1 if on_cpu() else None
    kinds = [
        [partial(sequences.training, name) for name in sequences.NETWORKS],
        [] if on_cpu() else [training.tdnn, training.sweep],
        [encoders.whisper_encoder],
        [encoders.wav2vec2_encoder],
        [partial(ctc, *shape) for shape in inference.CTC_SHAPES],
        [partial(training.training, *case) for case in training.CASES],
        [partial(training.posteriors, *case) for case in training.CASES],
    ]
    return [make for kind in kinds for make in kind[:most]]


def prepare(number: int) -> None:
    if contest := makers()[number]():
        _ready[number] = contest, race(contest.calls, rounds=1)["jaxnn"]


def measure(number: int) -> list[Row]:
    if number not in _ready:
        return []
    contest, first = _ready.pop(number)
    timings = race(contest.calls, rounds=25, budget=0.5)
    timings["jaxnn"] = timings["jaxnn"]._replace(first_seconds=first.first_seconds)
    return list(judged(contest, timings))


def tests_pass() -> bool:
    chosen = shlex.split(os.environ.get("JAXNN_TESTS", TESTS_ON_A_CPU if on_cpu() else TESTS))
    workers = ["-n", str(min(usable_cores(), 16)), "--dist=worksteal"] * (not on_cpu())
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", *workers, *chosen]
    root = Path(__file__).parents[1]
    return not (chosen and subprocess.run(pytest, cwd=root, stdout=sys.stderr).returncode)


def run() -> Iterator[Row]:
    count, spawn = len(makers()), multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        workers = [
            stack.enter_context(ProcessPoolExecutor(1, spawn))
            for _ in range(1 if on_cpu() else min(usable_cores(), 12))
        ]
        owners = [workers[number % len(workers)] for number in range(count)]
        prepared = [owner.submit(prepare, number) for number, owner in enumerate(owners)]
        sound = tests_pass()
        wait(prepared)
        for number, owner in enumerate(owners):
            try:
                prepared[number].result()
                yield from owner.submit(measure, number).result()
            except Exception:
                sound = False
                traceback.print_exc()
    if not sound:
        raise SystemExit("a test or a case failed: see above")
