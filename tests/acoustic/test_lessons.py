import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn.acoustic import Lesson, lessons


@given(st.lists(st.integers(1, 30), min_size=1, max_size=12), st.integers(20, 400))
def test_an_epoch_holds_each_frame_once_with_its_unit(lengths, room):
    numbers = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    course = [Lesson.of(own[:, None].astype(np.float32), own) for own in numbers]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lessons, "FRAMES_IN_MEMORY", room)
        blocks = lessons.Rounds(course, margin=2, seed=0)
    read = list(blocks.read_ahead(range(blocks.rounds_per_epoch), lambda rows: rows))
    assert {len(units) for _, units in read} == {blocks.size} and blocks.size <= room
    frames, units = (np.concatenate(part) for part in zip(*read, strict=True))
    assert frames[units >= 0, 0, 0].tolist() == units[units >= 0].tolist()
    assert sorted(units[units >= 0]) == list(range(sum(lengths)))


def test_each_epoch_has_its_own_order():
    course = [Lesson.of(np.zeros((1, 1)), np.array([unit])) for unit in range(20)]
    blocks = lessons.Rounds(course, margin=0, seed=0)
    first, second, again = (units.tolist() for _, units in blocks.read_ahead([0, 1, 0], np.copy))
    assert first == again != second
