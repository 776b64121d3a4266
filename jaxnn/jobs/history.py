"""The history of a training run, as JSON lines and as a plot beside the model."""

import json
from collections.abc import Callable, Sequence
from io import BytesIO
from pathlib import Path

from jaxnn.asr import Epoch
from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, blaming, write_bytes

_AUTHOR = "jaxnn train"  # In a plot's metadata.
_MARKS = {"jsonl": b'{"epoch": ', "png": _AUTHOR.encode()}  # Near the start of our own files.
_PANELS = {"loss": "loss", "frame_accuracy": "frame accuracy, %", "word_error": "word error, %"}


class HistoryFiles:
    """`MODEL.history.jsonl` and `.png`. They replace an earlier run's, but no other file."""

    def __init__(self, model: StrPath, on_epoch: Callable[[Epoch], None] | None) -> None:
        self._on_epoch = on_epoch
        self._paths = {kind: Path(f"{model}.history.{kind}") for kind in _MARKS}
        self._history: list[Epoch] = []
        for kind, path in self._paths.items():
            if path.exists():
                with blaming(path), path.open("rb") as file:
                    if _MARKS[kind] not in file.read(256):
                        raise InputError(f"{path}: is not a history of training; move it away")

    def add(self, record: Epoch) -> None:
        self._history.append(record)
        lines = (json.dumps(one._asdict()) + "\n" for one in self._history)
        write_bytes(self._paths["jsonl"], "".join(lines).encode())
        if self._on_epoch:
            self._on_epoch(record)

    def finish(self) -> None:
        if self._history:
            write_bytes(self._paths["png"], as_png(self._history))
            return
        for path in self._paths.values():  # They would tell of a model that is gone.
            with blaming(path):
                path.unlink(missing_ok=True)


def as_png(history: Sequence[Epoch]) -> bytes:
    """A panel for each figure that was measured."""
    from matplotlib.figure import Figure  # Slow to import.

    curves = {
        label: points
        for name, label in _PANELS.items()
        if (points := [(one.epoch, y) for one in history if (y := getattr(one, name)) is not None])
    }
    figure = Figure(figsize=(3.6 * len(curves), 3), layout="constrained")
    panels = figure.subplots(1, len(curves), sharex=True, squeeze=False)[0]
    for axes, (label, points) in zip(panels, curves.items(), strict=True):
        axes.plot(*zip(*points, strict=True), marker=".")
        axes.set(xlabel="epoch", title=label)
        axes.grid(alpha=0.3)
    picture = BytesIO()
    figure.savefig(picture, format="png", dpi=100, metadata={"Software": _AUTHOR})
    return picture.getvalue()
