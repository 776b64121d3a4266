import numpy as np
import pytest
import soundfile

from jaxnn.errors import InputError
from jaxnn.io import read_audio
from jaxnn.io.corpus import find_entries

SAMPLES = 0.5 * np.sin(np.arange(8000) / 10).astype(np.float32)


def lay(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, "utf-8")


def test_ids_speakers_and_pairs(tmp_path):
    names = ["a/01.wav", "b/c/01.WAV", "x 2.flac", "._x.wav", ".git/y.wav", "a/2.wav", "a/2.mp3"]
    texts = {
        "a/01.lab": "one",
        "b/c/01.txt": "two",
        "a/2.lab": "",
        "a/lost.lab": "",
        "d/README.txt": "",
    }
    lay(tmp_path, dict.fromkeys(names, "") | texts)
    (tmp_path / "b/loop").symlink_to(tmp_path)
    found = [(e.id, e.speaker, bool(e.audio), bool(e.transcript)) for e in find_entries(tmp_path)]
    assert found == [
        ("a/01", "a", True, True),
        ("a/2.mp3", "a", True, True),
        ("a/2.wav", "a", True, True),
        ("a/lost", "a", False, True),
        ("b/c/01", "b/c", True, True),
        ("x 2", None, True, False),
    ]
    assert [(e.id, e.text()) for e in find_entries(tmp_path / "a/01.wav")] == [("01", "one")]
    assert find_entries(tmp_path, speaker_characters=1)[-1].speaker == "x"


def test_librispeech_takes_the_speaker_from_the_top_folder(tmp_path):
    lay(tmp_path, {"19/198/19-198-0.flac": "", "19/198/19-198.trans.txt": "19-198-0 HELLO THERE\n"})
    (entry,) = find_entries(tmp_path)
    assert (entry.id, entry.speaker, entry.text()) == ("19/198/19-198-0", "19", "HELLO THERE")


@pytest.mark.parametrize(
    ("format", "subtype"), [("WAV", "FLOAT"), ("WAVEX", "PCM_24"), ("FLAC", None), ("NIST", None)]
)
def test_audio_is_read_by_its_content(tmp_path, format, subtype):
    stereo = np.column_stack([SAMPLES, 0 * SAMPLES])
    soundfile.write(tmp_path / "SA1.WAV", stereo, 8000, subtype, format=format)
    mixed, rate = read_audio(tmp_path / "SA1.WAV")
    np.testing.assert_allclose(2 * mixed, SAMPLES, atol=1e-4)
    np.testing.assert_allclose(read_audio(tmp_path / "SA1.WAV", 0)[0], SAMPLES, atol=1e-4)
    assert rate == 8000


def test_a_piped_wav_is_read_and_a_cut_one_is_refused(tmp_path):
    path = tmp_path / "x.wav"
    soundfile.write(path, SAMPLES, 8000)
    whole = path.read_bytes()
    path.write_bytes(whole[:40] + b"\xff\xff\xff\x7f" + whole[44:])
    assert len(read_audio(path)[0]) == 8000
    for content, cause in (whole[:5000], "truncated"), (b"", "audio"), (b"words" * 99, "audio"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"x.wav: .*{cause}"):
            read_audio(path)
