"""Reading text and writing files, for every format."""

import errno
import gzip
import lzma
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import TextIO

from jaxnn.errors import InputError

StrPath = str | os.PathLike[str]
_COMPRESSED = {".gz": gzip, ".xz": lzma}
_LARGEST_MEGABYTES = 256


@contextmanager
def blaming(path: StrPath) -> Iterator[None]:
    """Turn a failure to read or write `path` into an error that names it and the cause."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text ({error.reason}); save it as UTF-8") from error
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the name of a file before any fault that the block finds in its content."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error}") from error


@contextmanager
def open_text(path: StrPath) -> Iterator[TextIO]:
    """A UTF-8 file with \\n line ends, unpacked if its name ends in .gz or .xz."""
    module = _COMPRESSED.get(Path(path).suffix.lower())
    with blaming(path), (module.open if module else open)(path, "rt", encoding="utf-8-sig") as file:
        yield file


def read_text(path: StrPath, limit: float = 2e9) -> str:
    """All that `open_text` gives. More than `limit` characters is an error."""
    chunks, size = [], 0
    with open_text(path) as file:
        while chunk := file.read(1 << 20):
            chunks.append(chunk)
            size += len(chunk)
            if "\0" in chunk:
                raise InputError(f"{path}: not UTF-8 text (it holds zero bytes); save it as UTF-8")
            if size > limit:
                raise InputError(f"{path}: longer than the limit of {limit:,.0f} characters")
    return "".join(chunks)


def check_size(path: StrPath, megabytes: int = _LARGEST_MEGABYTES) -> None:
    """Refuse a file that is far too large to be about one recording, before it is read whole."""
    with blaming(path):
        if Path(path).stat().st_size > megabytes << 20:
            raise InputError(f"{path}: over the limit of {megabytes} MB for a transcript")


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """A scratch path that becomes `path` when the block ends, so no file is ever half written.

    It is hidden, and always the same for one `path`, so the next run clears what a killed one left.
    """
    target = Path(path)
    scratch = target.parent / f".jaxnn-{sha256(os.fsencode(target.name)).hexdigest()[:16]}.partial"
    with blaming(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch.unlink(missing_ok=True)
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, refusal: str) -> Iterator[None]:
    """Hold the lock file `path`, or raise `refusal` if another run does. A kill frees the lock."""
    from filelock import FileLock, Timeout  # Slow to import.

    lock = FileLock(path, blocking=False)
    with blaming(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(refusal) from None
        except OSError as error:  # Some network file systems have no locks.
            if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
                raise
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()  # Before the release, so that it is never another run's lock.
        lock.release()


def write_bytes(path: StrPath, content: bytes) -> None:
    """Write atomically, packed if the name ends in .gz or .xz."""
    module = _COMPRESSED.get(Path(path).suffix.lower())
    with replacing(path) as scratch:
        scratch.write_bytes(module.compress(content) if module else content)


def check_writable(path: StrPath) -> None:
    """Fail now, and not after the long work whose result goes to `path`."""
    target = Path(path)
    with blaming(path):
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise InputError(f"{path}: is a folder; name a file")
        nearest = next(folder for folder in target.absolute().parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()
