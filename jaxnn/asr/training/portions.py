"""A training corpus of any size: its frames lie in a store, a few minutes to a portion."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxnn.acoustic import Store
from jaxnn.asr.frontend import FRAMES_PER_SECOND, Clip
from jaxnn.asr.phone_graphs import Word
from jaxnn.asr.training.checkpoints import digest, from_every_process
from jaxnn.errors import InputError

FRAMES = "frames-"  # Begins each portion's key.
_PORTION_FRAMES = 5 * 60 * FRAMES_PER_SECOND
_SORTED_FRAMES = 24 * _PORTION_FRAMES  # A speaker's clips meet if they come within this span.


class Portion(NamedTuple):
    """Whole speakers, or a part of one, which is normalised and adapted by itself."""

    key: str  # In the store. It is a hash of the content.
    clips: list[Clip]  # Their frames have no columns, and so take no memory.
    transcripts: Sequence[Sequence[Word]] = ()

    @property
    def lengths(self) -> np.ndarray:
        return np.array([len(clip.frames) for clip in self.clips])

    def load(self, store: Store) -> list[Clip]:
        arrays = store[self.key]
        return [
            clip._replace(
                frames=arrays[str(clip.number)].astype(np.float32),
                speaker=None if clip.speaker is None else f"{self.key}/{clip.speaker}",
            )
            for clip in self.clips
        ]


def stow(clips: Iterable[Clip], store: Store) -> list[list[Portion]]:
    """Put this process's clips in the store, and return the portions of each process."""
    catalogue = []
    for group in _groups(clips):
        arrays = {str(clip.number): clip.frames.astype(np.float16) for clip in group}
        labels = [clip._replace(frames=np.array(len(clip.frames))) for clip in group]
        key = f"{FRAMES}{digest(labels, arrays)}"
        if key not in store:
            store[key] = arrays
        catalogue.append([key, [label._asdict() for label in labels]])
    shares = [
        [Portion(key, [_hollow(label) for label in labels]) for key, labels in json.loads(text)]
        for text in from_every_process(json.dumps(catalogue, default=lambda one: one.item()))
    ]
    if not all(portion.key in store for share in shares for portion in share):
        raise InputError("the processes need one workspace, on a disk that they all share")
    return shares


def _hollow(label: dict[str, Any]) -> Clip:
    return Clip(**label)._replace(frames=np.empty((label["frames"], 0)))


def _groups(clips: Iterable[Clip]) -> Iterator[list[Clip]]:
    held: list[Clip] = []
    frames = 0
    for clip in clips:
        held.append(clip)
        frames += len(clip.frames)
        if frames >= _SORTED_FRAMES:
            *groups, held = _by_speaker(held)  # The last speaker may have more to come.
            frames = _size(held)
            yield from groups
    yield from _by_speaker(held)


def _by_speaker(clips: Sequence[Clip]) -> list[list[Clip]]:
    """Groups of about a portion's frames. Only a speaker with twice that many is split."""
    speakers = defaultdict(list)
    for clip in clips:
        speakers[clip.number if clip.speaker is None else clip.speaker].append(clip)
    groups: list[list[Clip]] = [[]]
    for own in speakers.values():
        count = min(len(own), max(1, _size(own) // _PORTION_FRAMES))
        for part in np.array_split(np.arange(len(own)), count):
            if _size(groups[-1]) >= _PORTION_FRAMES // 2:
                groups.append([])
            groups[-1] += [own[index] for index in part]
    return groups if clips else []


def _size(clips: Iterable[Clip]) -> int:
    return sum(len(clip.frames) for clip in clips)
