"""Keep JAX's compiled programs between runs. Trouble with the cache only costs a compilation.

JAX does not write an entry atomically, never replaces one, and by default keeps them all.
"""

import glob
import os
import re
from contextlib import suppress
from pathlib import Path

import platformdirs

from jaxnn import __version__

_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_MOST_BYTES = 1 << 30
_WARNING = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.*?)'")


def enable() -> None:
    """Call this before JAX is imported. A folder that the user has named is used as it is."""
    # By default, JAX would not keep quick compilations.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if _FOLDER in os.environ:
        return
    with suppress(OSError, RuntimeError):  # There may be no home, or none that can be written.
        root = platformdirs.user_cache_path("jaxnn")
        folder = root / f"xla-{__version__}"
        folder.mkdir(parents=True, exist_ok=True)
        os.environ[_FOLDER] = str(folder)
        _prune(root)


def handles(warning: str) -> bool:
    """Whether a warning is about the cache. Entries that JAX could not read are deleted."""
    found = _WARNING.match(warning)
    if found and found[1] == "reading" and (folder := os.environ.get(_FOLDER)):
        with suppress(OSError):  # The warning names the function, and not which of its entries.
            for entry in Path(folder).glob(f"{glob.escape(found[2])}-*-cache"):
                entry.unlink()
    return bool(found)


def _prune(root: Path) -> None:
    """Delete the least recently used entries, of any release, until the rest fit the limit."""
    entries = {path: path.stat() for path in [*root.glob("*-cache"), *root.glob("xla-*/*-cache")]}
    size = sum(status.st_size for status in entries.values())
    for path in sorted(entries, key=lambda path: entries[path].st_atime):
        if size <= _MOST_BYTES:
            break
        path.unlink()
        size -= entries[path].st_size
