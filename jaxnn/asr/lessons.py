"""The training speech with its transcripts, and its alignment under any model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxnn import features
from jaxnn.acoustic import AcousticModel, Tree
from jaxnn.acoustic.tree import SILENCE, STATES_PER_PHONE
from jaxnn.asr.model import PhoneNumbers
from jaxnn.asr.paths import Compact, force
from jaxnn.asr.phone_graphs import Word, transcript_graph
from jaxnn.asr.state_graphs import StateGraph, expand
from jaxnn.errors import InputError

_SCALE = 0.1


@dataclass(frozen=True, eq=False)
class Lessons:
    """Utterances as graphs over one tree's units. An alignment is a path of states for each."""

    sequences: Sequence[np.ndarray]
    transcripts: Sequence[Sequence[Word]]
    numbers: PhoneNumbers
    tree: Tree

    def even_units(self) -> list[np.ndarray]:
        """A first guess: each utterance's states spread evenly between its first and last sound."""
        return [self._spread(*pair) for pair in zip(self.sequences, self.transcripts, strict=True)]

    def align(
        self,
        acoustic: AcousticModel,
        on_progress: Callable[[int, int], None] = lambda done, total: None,
        silence_weight: float = 0.0,
    ) -> list[np.ndarray]:
        weights = np.zeros(self.tree.num_units, np.float32)
        weights[: self.tree.first_units[SILENCE + 1]] = silence_weight
        paths: dict[int, np.ndarray] = {}
        for index, path in force(acoustic, self._compact, self.sequences, weights, _SCALE):
            if path is None:  # Each transcript is known to fit, so the scores are to blame.
                raise InputError("training diverged: the model's scores are no longer finite")
            paths[index] = path
            on_progress(len(paths), len(self.sequences))
        return [paths[index] for index in range(len(paths))]

    def units(self, paths: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [one.graph.units[path] for one, path in zip(self._graphs, paths, strict=True)]

    def contexts(self, paths: Sequence[np.ndarray]) -> np.ndarray:
        """The context of every frame of every utterance, as `Tree.units` takes them."""
        rows = []
        for graph, path in zip(self._graphs, paths, strict=True):
            sounds, bounds = graph.segments(path)
            phones = [SILENCE, *(self.numbers[sound.label] for sound in sounds), SILENCE]
            columns = [phones[:-2], phones[2:], [sound.place for sound in sounds], phones[1:-1]]
            frames = np.repeat(np.transpose(columns), np.diff(bounds), axis=0)
            rows.append(np.column_stack([frames, graph.positions[path]]).astype(np.int32))
        return np.concatenate(rows)

    @cached_property
    def _graphs(self) -> list[StateGraph]:
        return [
            expand(transcript_graph(words), self.tree, self.numbers) for words in self.transcripts
        ]

    @cached_property
    def _compact(self) -> list[Compact]:
        return [Compact.of(one.graph) for one in self._graphs]

    def _spread(self, frames: np.ndarray, words: Sequence[Word]) -> np.ndarray:
        phones = [self.numbers[label] for word in words for label in word.pronunciations[0]]
        loud = np.flatnonzero(features.is_loud(frames, within=1.5))
        first, last = loud[0], loud[-1] + 1
        parts = []
        for part, count in (
            ([SILENCE], first),
            (phones, last - first),
            ([SILENCE], len(frames) - last),
        ):
            units = np.add.outer(self.tree.first_units[part], np.arange(STATES_PER_PHONE)).ravel()
            parts.append(units[np.arange(count) * len(units) // max(count, 1)])
        return np.concatenate(parts)
