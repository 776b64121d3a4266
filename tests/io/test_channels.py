import numpy as np
import pytest
import soundfile

from jaxnn.io.channels import with_sides
from jaxnn.io.corpus import find_entries
from jaxnn.io.entries import Entry, Part

RATE = 8000
TURNS = {0: [(0.5, 2), (4, 5.5)], 1: [(1.8, 3.5), (6, 7)]}
RANDOM = np.random.default_rng(0)
HISS = 0.002 * RANDOM.normal(size=(2, 8 * RATE))


def voice(tier):
    samples = np.zeros(8 * RATE)
    for start, end in TURNS[tier]:
        at = slice(round(start * RATE), round(end * RATE))
        samples[at] = 0.1 * RANDOM.normal(size=at.stop - at.start)
    return samples


A, B = voice(0), voice(1)
RECORDINGS = {
    "in order": ([A, B], [0, 1]),
    "swapped": ([B, A], [1, 0]),
    "swapped, with crosstalk": (HISS + np.array([B + 0.3 * A, A + 0.3 * B]), [1, 0]),
    "swapped, one side 30 dB down": ([B + 0.1 * A, 0.03 * (A + 0.1 * B)], [1, 0]),
    "right dead": ([A + 0.3 * B, 0 * A], [0, 0]),
    "left hisses": ([10 * HISS[0], A + 0.3 * B], [1, 1]),
    "left has only a leak": ([0.02 * (A + B), A + B], [1, 1]),
    "the same on both": (HISS + A + B, [0, 1]),
}


@pytest.mark.parametrize("name", RECORDINGS)
def test_each_tier_gets_the_channel_with_its_speech(tmp_path, name):
    channels, wanted = RECORDINGS[name]
    soundfile.write(tmp_path / "x.wav", np.transpose(channels), RATE)
    parts = [Part("x", *turn, ("a", "b"), tier, tier) for tier in TURNS for turn in TURNS[tier]]
    entries = with_sides([Entry("x", None, tmp_path / "x.wav", "", part) for part in parts])
    assert [entry.stretch(2).channel for entry in entries] == np.repeat(wanted, 2).tolist()


def test_segments_name_any_of_four_channels(tmp_path):
    levels = np.float32([0.125, 0.25, 0.375, 0.5])
    soundfile.write(tmp_path / "x.wav", np.tile(levels, (RATE, 1)), RATE)
    names = {"0": 0, "1": 1, "2": 2, "3": 3, "B": 1, "d": 3}
    (tmp_path / "wav.scp").write_text("x x.wav\n")
    (tmp_path / "segments").write_text("".join(f"{name} x 0.1 0.5 {name}\n" for name in names))
    for entry in with_sides(find_entries(tmp_path)):
        assert set(entry.load(with_text=False).samples) == {levels[names[entry.id]]}
    (tmp_path / "segments").write_text("u x 0.1 0.5 4\n")
    with pytest.raises(ValueError, match="no channel 4: its channels are 0 to 3"):
        find_entries(tmp_path)[0].load(with_text=False)
