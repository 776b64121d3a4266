"""The feature cache: a corpus of any size, whose frames lie in a store, some minutes to a shard."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxnn.acoustic import Clip, Frontend, Store, Unusable
from jaxnn.asr.graphs.words import Word
from jaxnn.asr.segmentation import equal_parts
from jaxnn.asr.training.checkpoints import digest, from_every_process
from jaxnn.errors import InputError
from jaxnn.pretrained.whisper import levelled

FRAMES = "frames-"  # Begins each shard's key.
_SAMPLES = "-samples"  # Ends the key of its samples.
_SHARD_SECONDS = 5 * 60.0
_SORTED_SECONDS = 24 * _SHARD_SECONDS  # A speaker's clips meet if they come within this span.


class Shard(NamedTuple):
    """Whole speakers, or a part of one, which is normalised and adapted by itself."""

    key: str  # In the store. It is a hash of the content.
    clips: list[Clip]  # Their spectra have no columns, and so take no memory.
    transcripts: Sequence[Sequence[Word]] = ()

    @property
    def lengths(self) -> np.ndarray:
        return np.array([len(clip.spectrum) for clip in self.clips])

    def load(self, store: Store) -> list[np.ndarray]:
        """Each clip's frames, with the gain removed."""
        arrays = store[self.key]
        return [arrays[str(clip.number)].astype(np.float32) for clip in self.clips]

    def samples(self, store: Store) -> list[np.ndarray]:
        """Each clip's samples, if they were kept."""
        if f"{self.key}{_SAMPLES}" not in store:
            raise InputError("an encoder needs the samples: call `prepare` with `keep_samples`")
        arrays = store[f"{self.key}{_SAMPLES}"]
        return [arrays[str(clip.number)].astype(np.float32) for clip in self.clips]


def cache_features(
    outcomes: Iterable[Clip | Unusable], frontend: Frontend, store: Store, keep_samples: bool
) -> tuple[list[list[Shard]], list[Unusable]]:
    """Put this process's clips in the store. Returns each process's shards, and what was left."""
    unusable, catalogue = [], []

    def cached() -> Iterator[Clip]:
        for one in outcomes:
            if isinstance(one, Unusable):
                unusable.append(one)
            else:
                frames = frontend.remove_gain(one).astype(np.float16)
                sound = (
                    levelled(np.asarray(one.samples)).astype(np.float16) if keep_samples else None
                )
                yield one._replace(spectrum=frames, samples=sound)

    for group in _groups(cached()):
        arrays = {str(clip.number): clip.spectrum for clip in group}
        labels = [c._asdict() | {"spectrum": len(c.spectrum), "samples": None} for c in group]
        key = f"{FRAMES}{digest(labels, arrays)}"
        if key not in store:
            store[key] = arrays
        if keep_samples and f"{key}{_SAMPLES}" not in store:
            store[f"{key}{_SAMPLES}"] = {str(clip.number): clip.samples for clip in group}
        catalogue.append([key, labels])
    shares = [
        [Shard(key, [_hollow(key, label) for label in labels]) for key, labels in json.loads(text)]
        for text in from_every_process(json.dumps(catalogue, default=lambda one: one.item()))
    ]
    if not all(shard.key in store for share in shares for shard in share):
        raise InputError("the processes need one workspace, on a disk that they all share")
    return shares, unusable


def _hollow(key: str, label: dict[str, Any]) -> Clip:
    """A clip with no frames in memory. Its speaker is normalised within this shard only."""
    speaker = None if label["speaker"] is None else f"{key}/{label['speaker']}"
    return Clip(**label)._replace(spectrum=np.empty((label["spectrum"], 0)), speaker=speaker)


def _groups(clips: Iterable[Clip]) -> Iterator[list[Clip]]:
    held: list[Clip] = []
    seconds = 0.0
    for clip in clips:
        held.append(clip)
        seconds += clip.duration
        if seconds >= _SORTED_SECONDS:
            *groups, held = _by_speaker(held)  # The last speaker may have more to come.
            seconds = _seconds(held)
            yield from groups
    yield from _by_speaker(held)


def _by_speaker(clips: Sequence[Clip]) -> list[list[Clip]]:
    """Groups of about a shard's length. Only a speaker with twice that is split."""
    speakers = defaultdict(list)
    for clip in clips:
        speakers[clip.number if clip.speaker is None else clip.speaker].append(clip)
    groups: list[list[Clip]] = [[]]
    for own in speakers.values():
        for part in equal_parts(own, lambda clip: clip.duration, 2 * _SHARD_SECONDS):
            if _seconds(groups[-1]) >= _SHARD_SECONDS / 2:
                groups.append([])
            groups[-1] += part
    return groups if clips else []


def _seconds(clips: Iterable[Clip]) -> float:
    return sum(clip.duration for clip in clips)
