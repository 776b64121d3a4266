"""A path through a transcript's graph, as sounds with times."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxnn.asr.graphs.phone_graphs import Sound
from jaxnn.asr.graphs.words import Word
from jaxnn.asr.results import Alternative

if TYPE_CHECKING:
    from jaxnn.hmm.lattice import Lattice


class Alignment(NamedTuple):
    """Which sound of an utterance lies where. With a `problem`, it has no sounds."""

    id: str
    duration: float
    words: Sequence[Word]
    sounds: Sequence[Sound] = ()  # Pauses and filler too. Words that were skipped have none.
    bounds: np.ndarray = np.zeros(1)  # [sounds + 1], in seconds.
    confidences: np.ndarray = np.zeros(0)  # [sounds]
    scores: np.ndarray = np.zeros(0)  # [sounds]: the sum over each one's frames.
    problem: str = ""
    # The rest is set where the words come from a search.
    alternatives: tuple[Alternative, ...] = ()
    evidence: np.ndarray | None = None  # [words, kinds], for a `Calibration`.
    word_confidences: np.ndarray | None = None
    rejection: str = ""  # Why the words are not to be given out.
    warning: str = ""  # Why they are doubtful, whatever their confidences.
    lattices: "tuple[Lattice, ...]" = ()
