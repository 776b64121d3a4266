"""A folder that holds a training run's frames and checkpoints."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from jaxnn.asr.model import Model
from jaxnn.asr.training.shards import FRAMES
from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, blaming
from jaxnn.io.model import MODEL, load_model, save_model
from jaxnn.io.tensors import Format

_ARRAYS = Format("work file", version=1)
_SUFFIX = ".jaxnn-work"


class Workspace:
    """The `store` of `asr.train`, on disk. Each entry is one file, which is written atomically."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder)

    def __contains__(self, name: str) -> bool:
        return self._path(name).exists()

    def __getitem__(self, name: str) -> Any:
        path = self._path(name)
        try:
            if MODEL.matches(path):
                return load_model(path)
            with _ARRAYS.reading(path) as stored:
                return stored.arrays
        except InputError as error:
            raise InputError(f"{error}; delete the folder to start again") from error

    def __setitem__(self, name: str, value: Any) -> None:
        if isinstance(value, Model):
            save_model(self._path(name), value)
        else:
            _ARRAYS.write(self._path(name), value)

    def has_checkpoints(self) -> bool:
        """Whether it holds more than frames, which every run computes anyway."""
        names = (path.name for path in self.folder.glob(f"*{_SUFFIX}"))
        return not all(name.startswith(FRAMES) for name in names)

    def remove(self) -> None:
        """Delete the entries and what a killed run left of any, and the folder if that is all."""
        with blaming(self.folder):
            for path in [*self.folder.glob(f"*{_SUFFIX}"), *self.folder.glob(".jaxnn-*.partial")]:
                path.unlink()
        with suppress(OSError):
            self.folder.rmdir()

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}{_SUFFIX}"
