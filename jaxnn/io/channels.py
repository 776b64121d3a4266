"""Find which channel of a stereo conversation holds each tier's speech."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from jaxnn.errors import InputError
from jaxnn.io.audio import Recording, Source, Stretch, variances
from jaxnn.io.entries import Entry, Part
from jaxnn.machine import usable_cores

_FRAMES_PER_SECOND = 20
_LEAST_DYNAMIC_RANGE = 6  # In dB, as are those below. A steadier channel holds only hum or hiss.
_LEAST_CONTRAST = 6  # Tiers whose balance differs by less are not told apart by the channels.
_DEAD = 40  # A channel that is so far below the other holds only crosstalk.


def with_sides(entries: Sequence[Entry]) -> list[Entry]:
    """The entries, with each `side` that the order of tiers gave checked against the signal."""
    parts: dict[Source, list[Part]] = defaultdict(list)
    for entry in entries:
        is_guessed = entry.part and entry.part.side is not None and entry.part.channel is None
        if entry.part and is_guessed and isinstance(entry.audio, Source):
            parts[entry.audio].append(entry.part)
    with ThreadPoolExecutor(usable_cores()) as pool:
        sides = dict(zip(parts, pool.map(_sides, parts, parts.values()), strict=True))

    def corrected(entry: Entry) -> Entry:
        found = sides.get(entry.audio, {}) if isinstance(entry.audio, Source) else {}
        if entry.part and entry.part.tier in found:
            return entry._replace(part=entry.part._replace(side=found[entry.part.tier]))
        return entry

    return [corrected(entry) for entry in entries]


def _sides(source: Source, parts: Sequence[Part]) -> dict[int, int]:
    """The channel of each tier for which the signal decides. Reading will report a bad file."""
    with suppress(InputError), Recording(source) as recording:
        if recording.channels == 2:
            size = max(1, recording.rate // _FRAMES_PER_SECOND)
            levels = _frame_levels(recording, size)
            times = (np.arange(len(levels)) + 0.5) * size / recording.rate
            speaking = defaultdict[int, np.ndarray](lambda: np.zeros(len(levels), bool))
            for part in parts:
                first, last = np.searchsorted(times, [part.start, part.end or np.inf])
                speaking[part.tier][first:last] = True
            return _chosen(levels, {tier: mask for tier, mask in speaking.items() if mask.any()})
    return {}


def _frame_levels(recording: Recording, size: int) -> np.ndarray:
    """[frames, 2], in dB."""
    found = variances(map(np.nan_to_num, recording.unmixed(Stretch())), size)
    return 10 * np.log10(np.concatenate([np.empty((0, 2)), *found]) + 1e-12)


def _chosen(levels: np.ndarray, speaking: Mapping[int, np.ndarray]) -> dict[int, int]:
    """`speaking` marks the frames of each tier."""
    if not speaking:
        return {}
    voices = np.sum(list(speaking.values()), axis=0)
    loud = {}
    for tier, frames in speaking.items():
        alone = frames & (voices == 1)
        loud[tier] = np.percentile(levels[alone if alone.sum() >= 10 else frames], 90, axis=0)
    peak = np.max(list(loud.values()), axis=0)
    is_live = peak - np.percentile(levels, 5, axis=0) > _LEAST_DYNAMIC_RANGE
    is_live &= peak > peak.max() - _DEAD
    if is_live.sum() == 1:
        return dict.fromkeys(speaking, int(is_live.argmax()))
    balance = {tier: right - left for tier, (left, right) in loud.items()}
    lowest, highest = min(balance.values()), max(balance.values())
    # The channels may differ in gain, so a tier's balance is compared with the other tiers'.
    # Where all lean far to one side, the other channel has nothing of its own.
    is_contrasted = highest - lowest > _LEAST_CONTRAST
    if is_contrasted and lowest < _DEAD / 2 and highest > -_DEAD / 2:
        return {tier: int(own > (lowest + highest) / 2) for tier, own in balance.items()}
    return {tier: int(own > 0) for tier, own in balance.items() if abs(own) > _LEAST_CONTRAST}
