"""State tying: which unit each state of a phone reads, given the phone's context.

Every phone is a left-to-right chain of three states. A tree for each of them asks about the phone
to the left, the phone to the right and the place in the word, and ends in a unit. Any context,
seen in training or not, reaches some unit.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

SILENCE = 0  # The phone number of silence.
STATES_PER_PHONE = 3
LEFT, RIGHT, PLACE = range(3)  # What a node can ask about.
FIRST, LAST = 1, 2  # The bits of a phone's place in its word.
NUM_PLACES = 4

Block = tuple[int, int, tuple[int, ...]]  # Left phones, right phones (as bit sets), their units.


@dataclass(frozen=True, eq=False)
class Tree:
    """A reference `n` is node `n`, or unit `~n` if negative. A phone's units are consecutive."""

    roots: np.ndarray  # int32 [phones, STATES_PER_PHONE]
    topics: np.ndarray  # int32 [nodes]: LEFT, RIGHT or PLACE
    questions: np.ndarray  # bool [nodes, phones or places]: the values that answer yes
    children: np.ndarray  # int32 [nodes, 2]: for no, and for yes
    first_units: np.ndarray  # int32 [phones + 1]

    @classmethod
    def monophones(cls, num_phones: int) -> "Tree":
        """A unit for each state of each phone, whatever the context."""
        units = np.arange((num_phones + 1) * STATES_PER_PHONE, dtype=np.int32)
        return cls(
            roots=~units.reshape(-1, STATES_PER_PHONE)[:-1],
            topics=np.zeros(0, np.int32),
            questions=np.zeros((0, max(num_phones, NUM_PLACES)), bool),
            children=np.zeros((0, 2), np.int32),
            first_units=units[::STATES_PER_PHONE],
        )

    @property
    def num_units(self) -> int:
        return int(self.first_units[-1])

    def units(self, contexts: np.ndarray) -> np.ndarray:
        """The unit for each row of `contexts`: left, right, place, phone and state in the phone."""
        at = self.roots[contexts[:, 3], contexts[:, 4]]
        while (asking := np.flatnonzero(at >= 0)).size:
            nodes = at[asking]
            answers = self.questions[nodes, contexts[asking, self.topics[nodes]]]
            at[asking] = self.children[nodes, answers.astype(np.int32)]
        return ~at

    def blocks(self, phone: int, place: int, lefts: int, rights: int) -> list[Block]:
        """Split all pairs of the left and right phones into blocks that share their units."""
        blocks: list[Block] = [(lefts, rights, ())]
        for root in self.roots[phone].tolist():
            blocks = [part for block in blocks for part in self._split(root, place, *block)]
        return blocks

    def _split(
        self, at: int, place: int, lefts: int, rights: int, units: tuple[int, ...]
    ) -> list[Block]:
        blocks, pending = [], [(at, [lefts, rights, 1 << place])]
        while pending:
            at, values = pending.pop()
            if at < 0:
                blocks.append((values[LEFT], values[RIGHT], (*units, ~at)))
                continue
            topic, question, no, yes = self._nodes[at]
            for child, subset in ((no, values[topic] & ~question), (yes, values[topic] & question)):
                if subset:
                    pending.append((child, [*values[:topic], subset, *values[topic + 1 :]]))
        return blocks

    @cached_property
    def _nodes(self) -> list[tuple[int, int, int, int]]:
        packed = np.packbits(self.questions, axis=1, bitorder="little")
        sets = [int.from_bytes(row.tobytes(), "little") for row in packed]
        return list(zip(self.topics.tolist(), sets, *self.children.T.tolist(), strict=True))
