import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn.acoustic import Examples, examples
from jaxnn.nn.devices import Devices


@given(st.lists(st.integers(1, 30), min_size=1, max_size=12), st.integers(20, 400))
def test_an_epoch_holds_each_frame_once_with_its_unit(lengths, room):
    numbers = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    shards = [Examples.of(own[:, None].astype(np.float32), own) for own in numbers]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(examples, "FRAMES_IN_MEMORY", room)
        blocks = examples.Rounds(shards, margin=2, seed=0)
    read = list(blocks.read_ahead(range(blocks.rounds_per_epoch), lambda rows: rows))
    assert {len(block.units) for block in read} == {blocks.size} and blocks.size <= room
    frames, units, owners = (np.concatenate(part) for part in list(zip(*read, strict=True))[:3])
    assert frames[units >= 0, 0, 0].tolist() == units[units >= 0].tolist()
    assert sorted(units[units >= 0]) == list(range(sum(lengths)))
    runs = np.split(units, 1 + np.flatnonzero(np.diff(owners)))
    assert sorted(run[run >= 0].tolist() for run in runs if run.max() >= 0) == list(
        map(list, numbers)
    )


def test_each_epoch_has_its_own_order(monkeypatch):
    monkeypatch.setattr(Devices, "has_room_for", lambda self, size: False)
    shards = [Examples.of(np.zeros((1, 1)), np.array([unit])) for unit in range(20)]
    blocks = examples.Rounds(shards, margin=0, seed=0)
    first, second, again = (one.units.tolist() for one in blocks.read_ahead([0, 1, 0], np.copy))
    assert first == again != second


def test_an_accelerator_with_room_keeps_the_first_epoch_and_resumes_within_any(monkeypatch):
    monkeypatch.setattr(examples, "FRAMES_IN_MEMORY", 7)
    shards = [Examples.of(np.zeros((1, 1)), np.array([unit])) for unit in range(20)]
    blocks, read = examples.Rounds(shards, margin=0, seed=0), []
    first = [block.units.tolist() for block in blocks.read_ahead(range(3), np.copy)]
    monkeypatch.setattr(Devices, "has_room_for", lambda self, size: True)
    kept = list(blocks.read_ahead(range(4, 12), lambda rows: read.append(rows) or rows))
    assert [block.units.tolist() for block in kept] == (4 * first)[4:]
    assert len(read) == 20 and isinstance(kept[0].frames, jax.Array)
