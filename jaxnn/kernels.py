"""The decorator for every Numba kernel. Importing Numba is slow, so import this module late.

Numba's own `cache=True` misses a change in an imported file, and raises if its folder cannot be
written. Here a cache is keyed by all the source that went into it, and trouble with it only costs
a compilation.
"""

import functools
import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

from jaxnn import __version__

_IMPORT = re.compile(r"^from (jaxnn[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Callable | None = None, **options: Any) -> Any:
    """Compile `function` at its first call, and keep the code on disk where that is possible.

    Use it as `@kernel`, or with options of `numba.njit`, as in `@kernel(forceinline=True)`. A
    kernel releases the GIL, and divides by zero as NumPy does.
    """
    if function is None:
        return functools.partial(kernel, **options)
    options.setdefault("nogil", True)
    compiled: Any = numba.njit(function, error_model="numpy", **options)
    with suppress(RuntimeError, OSError):  # No folder can be written, or there is no source file.
        compiled._cache = _Cache(function)
    return compiled


class _Cache(FunctionCache):
    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        # With the key in their names, a failed write cannot leave a new index beside old code.
        key = f"{__version__}-{_source_hash(function.__module__)}"
        name = f"{self._impl.filename_base}-{key}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, key)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # The disk is full, or a damaged index could not be replaced.
            super().save_overload(signature, result)


@functools.cache
def _source_hash(module: str) -> str:
    """A hash of a module's source, and of all that it imports by `from jaxnn... import`."""
    sources: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name in sources or name not in sys.modules:
            continue
        sources[name] = Path(sys.modules[name].__file__ or "").read_text(encoding="utf-8")
        for origin, names in _IMPORT.findall(sources[name]):
            children = [f"{origin}.{child}" for child in re.findall(r"\w+", names)]
            pending += [child if child in sys.modules else origin for child in children]
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]
