"""The container of every model and checkpoint: safetensors, versioned, with a checksum.

The file's one metadata entry is named after its kind and holds JSON settings. Nothing in a file
is ever run.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, blaming, check_writable, replacing

_DAMAGE = (
    safetensors.SafetensorError,
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
    AttributeError,
    RecursionError,
)


class Stored(NamedTuple):
    settings: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def under(self, prefix: str) -> dict[str, np.ndarray]:
        """The arrays whose names have `prefix`, named without it."""
        return {n.removeprefix(prefix): a for n, a in self.arrays.items() if n.startswith(prefix)}


class Format(NamedTuple):
    kind: str  # In words, as in "model".
    version: int  # That which is written. The reader of a kind migrates any earlier one.

    @property
    def key(self) -> str:
        return f"jaxnn-{self.kind.replace(' ', '-')}"

    def write(
        self, path: StrPath, arrays: dict[str, np.ndarray], settings: Mapping[str, Any] = {}
    ) -> None:
        """Write atomically. The same content always gives the same bytes."""
        header = {"version": self.version, **settings}
        header["sha256"] = _digest(header, arrays)
        content = safetensors.numpy.save(arrays, {self.key: json.dumps(header, default=_plain)})
        with replacing(path) as scratch:
            scratch.write_bytes(content)

    @contextmanager
    def reading(self, path: StrPath) -> Iterator[Stored]:
        """The file's content. Any fault found in it within the block is blamed on the file."""
        with blaming(path):
            Path(path).open("rb").close()  # The system names a missing file or a folder best.
            try:
                yield self._read(path)
            except InputError as error:
                raise InputError(f"{path}: {error}") from error
            except _DAMAGE as error:
                raise InputError(
                    f"{path}: damaged, or not a jaxnn {self.kind} ({error})"
                ) from error

    def matches(self, path: StrPath) -> bool:
        """Whether a file begins as one of this kind does, in any version."""
        with blaming(path), Path(path).open("rb") as file:
            return f'"{self.key}"'.encode() in file.read(100)

    def check_replaceable(self, path: StrPath) -> None:
        """Fail before long work unless its result can go to `path` and cost no other file."""
        check_writable(path)
        if Path(path).exists() and Path(path).stat().st_size and not self.matches(path):
            raise InputError(f"{path}: exists and is not a jaxnn {self.kind}, so it was kept")

    def _read(self, path: StrPath) -> Stored:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if self.key not in metadata:
                raise InputError(f"not a jaxnn {self.kind}")
            settings = json.loads(metadata[self.key])
            if settings["version"] not in range(1, self.version + 1):
                raise InputError(
                    f"a {self.kind} of version {settings['version']}, but this release reads "
                    f"up to version {self.version}: upgrade jaxnn"
                )
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        if settings.pop("sha256", None) != _digest(settings, arrays):
            raise InputError("damaged: its checksum is wrong")
        return Stored(settings, arrays)


def _plain(number: np.generic) -> Any:
    return number.item()


def _digest(settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    digest = hashlib.sha256(json.dumps([settings, layout], sort_keys=True, default=_plain).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
