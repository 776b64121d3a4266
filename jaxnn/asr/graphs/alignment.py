"""A path through a transcript's graph, as sounds with times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnn.asr.graphs.phone_graphs import Sound
from jaxnn.asr.graphs.words import Word
from jaxnn.asr.results import Alternative


class Alignment(NamedTuple):
    """Which sound of an utterance lies where. With a `problem`, it has no sounds."""

    id: str
    duration: float
    words: Sequence[Word]
    sounds: Sequence[Sound] = ()  # Pauses and filler too. Words that were skipped have none.
    bounds: np.ndarray = np.zeros(1)  # [sounds + 1], in seconds.
    confidences: np.ndarray = np.zeros(0)  # [sounds]
    problem: str = ""
    alternatives: tuple[Alternative, ...] = ()  # Where the words come from a search.
