"""An array for each utterance, as a NumPy `.npz` file, or a Kaldi archive or scp file."""

import gzip
import os
import re
import tokenize
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from jaxnn.errors import InputError
from jaxnn.io import archives
from jaxnn.io.files import StrPath, blaming
from jaxnn.io.kaldi import locate, read_table
from jaxnn.io.timings import escaped

SUFFIXES = (".npz", ".ark", ".scp", ".gz")
MAX_UNPACKED = 1 << 30  # Bytes, of an archive packed with gzip.

_PLACE = re.compile(r"(.*?)(?::(\d{1,18}))?(?:\[(.*)\])?")  # As in feats.ark:17[0:99,0:12].
_RANGE = re.compile(r"(\d{1,9}):(\d{1,9})|:?")
_DAMAGE = ValueError, RuntimeError, MemoryError, zipfile.BadZipFile, tokenize.TokenError
Named = Iterable[tuple[str, np.ndarray]]


def write_npz(path: Path, matrices: Named) -> None:
    """As `numpy.savez` does, but holding only one matrix in memory at a time."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, matrix in matrices:
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, matrix)


def write_ark(path: Path, matrices: Named) -> dict[str, int]:
    """Write Kaldi's binary float matrices, and return the offset of each key for an scp file."""
    offsets = {}
    with path.open("wb") as file:
        for name, matrix in matrices:
            file.write(f"{escaped(name)} ".encode())
            offsets[escaped(name)] = file.tell()
            file.write(archives.as_binary(matrix))
    return offsets


def read_features(path: StrPath) -> dict[str, np.ndarray]:
    """The matrices of an `.npz` file, a Kaldi archive or `feats.scp`, by id."""
    return _read(Path(path), 2, "matrix")


def read_labels(path: StrPath) -> dict[str, np.ndarray]:
    """The integer vectors of an `.npz` file, or of a Kaldi archive such as `ali.1.gz`, by id."""
    return _read(Path(path), 1, "vector")


def _read(path: Path, ndim: int, kind: str) -> dict[str, np.ndarray]:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(
            f"{path}: arrays must be in a file named {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}"
        )
    arrays = {}
    for name, array in _listed(path) if path.suffix.lower() == ".scp" else _arrays(path):
        if name in arrays:
            raise InputError(f"{path}: the id {name!r} comes a second time")
        if not isinstance(array, np.ndarray) or (array.size and array.ndim != ndim):
            raise InputError(f"{path}: {name!r} is not a {kind}")
        arrays[name] = array
    return arrays


def _arrays(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    with _reading(path):
        if path.suffix.lower() == ".npz":
            with path.open("rb") as file:
                yield from np.lib.npyio.NpzFile(file).items()
        else:
            yield from ((unquote(key), array) for key, array in archives.parse(_content(path)))


def _listed(scp: Path) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays of an scp file, in its order. Each archive is read once."""
    table, wanted, arrays = read_table(scp), defaultdict(list), {}
    for key, place in table.items():
        if place.endswith("|"):
            raise InputError(f"{scp}: {key!r} comes from a command; save it with copy-feats first")
        name, offset, ranges = _PLACE.fullmatch(place).groups("")  # type: ignore[union-attr]
        wanted[name].append((key, int(offset or 0), ranges))
    for name, entries in wanted.items():
        archive = locate(name, scp.parent)
        if not os.path.isfile(archive):  # noqa: PTH113
            raise InputError(f"{scp}: {entries[0][0]!r} is in {name!r}, but there is no such file")
        with _reading(archive):
            content = _content(archive)
            for key, offset, ranges in entries:
                arrays[key] = _part(archives.parse_at(content, offset, key), ranges)
    return ((unquote(key), arrays[key]) for key in table)


def _part(array: np.ndarray, ranges: str) -> np.ndarray:
    """Kaldi's ranges of rows and columns include their ends."""
    found = [_RANGE.fullmatch(one) for one in ranges.split(",")]
    if not all(found) or len(found) > array.ndim:
        raise ValueError(f"[{ranges[:80]}] is not a range of it")
    return array[*(slice(int(r[1]), int(r[2]) + 1) if r and r[1] else slice(None) for r in found)]


def _content(path: Path) -> bytes:
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    content = bytearray()
    with gzip.open(path) as file:
        while block := file.read(1 << 24):
            content += block
            if len(content) > MAX_UNPACKED:
                raise InputError(f"{path}: unpacks to over {MAX_UNPACKED:,} bytes; use gunzip")
    return bytes(content)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    with blaming(path):
        try:
            yield
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"{path}: damaged ({error})") from error
