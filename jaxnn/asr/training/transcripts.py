"""The training transcripts as graphs, and their alignment under any model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxnn import features
from jaxnn.acoustic import Scorer, TiedStates
from jaxnn.acoustic.tree import SILENCE, STATES_PER_PHONE
from jaxnn.asr.graphs.expansion import expand
from jaxnn.asr.graphs.phone_graphs import Sound, transcript_graph
from jaxnn.asr.graphs.states import StateGraph
from jaxnn.asr.graphs.viterbi import Compact, batches, best_paths
from jaxnn.asr.graphs.words import Word
from jaxnn.errors import InputError

_SCALE = 0.1  # The weight of the scores against that of a pause.


@dataclass(frozen=True, eq=False)
class Transcripts:
    """Graphs over one tree's units. Lists hold one item for each transcript."""

    words: Sequence[Sequence[Word]]
    topology: TiedStates

    def even_units(self, sequences: Sequence[np.ndarray]) -> list[np.ndarray]:
        """A first guess: each utterance's states spread evenly between its first and last sound."""
        return [self._spread(*pair) for pair in zip(sequences, self.words, strict=True)]

    def paths(
        self,
        scorer: Scorer,
        sequences: Sequence[np.ndarray],
        on_progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> list[np.ndarray]:
        """The state of each frame."""
        paths: dict[int, np.ndarray] = {}
        for group in batches([len(frames) for frames in sequences]):
            graphs, units = zip(*(self._compact[index] for index in group), strict=True)
            scores = scorer.scores([sequences[index] for index in group], units)
            for index, path in zip(group, best_paths([*graphs], [*scores], _SCALE), strict=True):
                if path is None:  # Each transcript is known to fit, so the scores are to blame.
                    raise InputError("training diverged: the model's scores are no longer finite")
                paths[index] = path
            on_progress(len(paths), len(sequences))
        return [paths[index] for index in range(len(paths))]

    def align(self, scorer: Scorer, sequences: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The `units` along the best `paths`."""
        return self.units(self.paths(scorer, sequences))

    def units(self, paths: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The unit of each frame."""
        return [one.graph.units[path] for one, path in zip(self._graphs, paths, strict=True)]

    def contexts(self, paths: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The context of each frame, as `Tree.units` takes them."""
        contexts = []
        for graph, path in zip(self._graphs, paths, strict=True):
            sounds, bounds = graph.segments(path)
            phones = [SILENCE, *(self.topology.numbers[sound.label] for sound in sounds), SILENCE]
            columns = [phones[:-2], phones[2:], [sound.place for sound in sounds], phones[1:-1]]
            frames = np.repeat(np.transpose(columns), np.diff(bounds), axis=0)
            contexts.append(np.column_stack([frames, graph.positions[path]]).astype(np.int32))
        return contexts

    def sounds(self, paths: Sequence[np.ndarray]) -> list[list[Sound]]:
        return [one.segments(path)[0] for one, path in zip(self._graphs, paths, strict=True)]

    def phones(self, index: int, path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For one transcript: the phones along a path, and their bounds [phones + 1]."""
        sounds, bounds = self._graphs[index].segments(path)
        return np.array([self.topology.numbers[sound.label] for sound in sounds]), bounds

    @cached_property
    def _graphs(self) -> list[StateGraph]:
        """Without probabilities: a resumed run has those that were learnt, and must not differ."""
        plain = ([Word(one.label, one.pronunciations) for one in words] for words in self.words)
        return [expand(transcript_graph(words), self.topology) for words in plain]

    @cached_property
    def _compact(self) -> list[Compact]:
        return [Compact.of(one.graph) for one in self._graphs]

    def _spread(self, frames: np.ndarray, words: Sequence[Word]) -> np.ndarray:
        phones = [
            self.topology.numbers[label] for word in words for label in word.pronunciations[0]
        ]
        loud = np.flatnonzero(features.is_loud(frames, within=1.5))
        counts = np.diff([0, loud[0], loud[-1] + 1, len(frames)])
        parts = []
        for part, count in zip(([SILENCE], phones, [SILENCE]), counts, strict=True):
            units = np.add.outer(
                self.topology.tree.first_units[part], np.arange(STATES_PER_PHONE)
            ).ravel()
            parts.append(units[np.arange(count) * len(units) // max(count, 1)])
        return np.concatenate(parts)
