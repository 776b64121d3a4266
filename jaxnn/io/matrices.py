"""An array for each utterance, as a NumPy `.npz` file or a Kaldi archive."""

import tokenize
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from jaxnn.errors import InputError
from jaxnn.io import archives
from jaxnn.io.files import StrPath, blaming
from jaxnn.io.timings import escaped

SUFFIXES = (".npz", ".ark")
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
    """The matrices of an `.npz` file or a Kaldi archive (text, binary or compressed), by id."""
    return _read(Path(path), 2, "matrix")


def read_labels(path: StrPath) -> dict[str, np.ndarray]:
    """The integer vectors of an `.npz` file or a Kaldi archive, as from `ali-to-pdf`, by id."""
    return _read(Path(path), 1, "vector")


def _read(path: Path, ndim: int, kind: str) -> dict[str, np.ndarray]:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: arrays must be in a file named {' or '.join(SUFFIXES)}")
    arrays = {}
    for name, array in _arrays(path):
        if name in arrays:
            raise InputError(f"{path}: the id {name!r} comes a second time")
        if not isinstance(array, np.ndarray) or (array.size and array.ndim != ndim):
            raise InputError(f"{path}: {name!r} is not a {kind}")
        arrays[name] = array
    return arrays


def _arrays(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    with blaming(path), path.open("rb") as file:
        try:
            if path.suffix.lower() == ".npz":
                yield from np.lib.npyio.NpzFile(file).items()
            else:
                yield from ((unquote(key), array) for key, array in archives.parse(file.read()))
        except _DAMAGE as error:
            raise InputError(f"{path}: damaged ({error})") from error
