"""Split the time on the clock into importing, compiling, reading, computing and writing.

A thread looks at the other threads' stacks every few milliseconds, and shares the time since its
last look among those that are at work. Loading compiled code from a cache counts as compiling.
"""

import re
import sys
import threading
import time
import traceback
from contextlib import contextmanager

PHASES = "import", "compile", "read", "compute", "write"
_WAITING = re.compile(r"threading\.py:(wait|_wait_for_tstate_lock|join)$|thread\.py:_worker$")
_ANYWHERE = {
    "import": re.compile(r"importlib\._bootstrap"),
    "compile": re.compile(
        r"numba/core/(dispatcher|caching|ccallback)|/_src/(compiler|interpreters/(mlir|partial_))"
        r"|/_src/.*:(_?lower|_?compile|_infer_params|_pjit_lower|_resolve_and_lower)"
    ),
}
_INNERMOST = {
    "write": re.compile(r"jaxnn/jobs/(writing|outputs|plots)|jaxnn/io/.*:(write|save|put|append)"),
    "read": re.compile(r"jaxnn/jobs/reading|jaxnn/io/(audio|entries|.*:(read|load|find))"),
    "compute": re.compile(r"jaxnn/asr/(?!model)"),
}


def _phase(frame):
    stack = [f"{f.f_code.co_filename}:{f.f_code.co_name}" for f, _ in traceback.walk_stack(frame)]
    if _WAITING.search(stack[0]):
        return None
    whole = "\n".join(stack)
    found = [name for name, sign in _ANYWHERE.items() if sign.search(whole)]
    found += [name for line in stack for name, sign in _INNERMOST.items() if sign.search(line)]
    return found[0] if found else "compute"


@contextmanager
def split():
    """The seconds of each phase, which are complete once the block ends."""
    seconds, done = dict.fromkeys(PHASES, 0.0), threading.Event()

    def watch(last):
        while not done.is_set():
            done.wait(0.01)
            frames = sys._current_frames()
            del frames[threading.get_ident()]
            busy = [phase for phase in map(_phase, frames.values()) if phase] or ["compute"]
            del frames
            now = time.perf_counter()
            for phase in busy:
                seconds[phase] += (now - last) / len(busy)
            last = now

    watcher = threading.Thread(target=watch, args=[time.perf_counter()])
    watcher.start()
    try:
        yield seconds
    finally:
        done.set()
        watcher.join()
