"""An array for each utterance, as a NumPy `.npz` file or a Kaldi archive."""

import struct
import zipfile
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, blaming
from jaxnn.io.timings import escaped

SUFFIXES = (".npz", ".ark")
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
            file.write(b"\0BFM " + struct.pack("<bibi", 4, len(matrix), 4, matrix.shape[1]))
            file.write(matrix.astype("<f4").tobytes())
    return offsets


def read_features(path: StrPath) -> dict[str, np.ndarray]:
    """The matrices of an `.npz` file or a Kaldi archive (text, binary or compressed), by id."""
    return _read(Path(path), "SequentialFloatMatrixReader")


def read_labels(path: StrPath) -> dict[str, np.ndarray]:
    """The integer vectors of an `.npz` file or a Kaldi archive, as from `ali-to-pdf`, by id."""
    return _read(Path(path), "SequentialInt32VectorReader")


def _read(path: Path, reader: str) -> dict[str, np.ndarray]:
    # The suffix also keeps Kaldi from taking the name for a command or an offset.
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: arrays must be in a file named {' or '.join(SUFFIXES)}")
    with blaming(path), path.open("rb") as file:
        try:
            if path.suffix.lower() == ".npz":
                return dict(np.lib.npyio.NpzFile(file))
            import kaldi_native_io

            with getattr(kaldi_native_io, reader)(f"ark:{path.absolute()}") as archive:
                return {unquote(name): np.array(values) for name, values in archive}
        except ImportError as error:
            raise InputError(f"{path}: reading archives needs jaxnn's `kaldi` extra") from error
        except (RuntimeError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"{path}: damaged, or holds another type of array") from error
