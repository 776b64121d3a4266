import json
import os
import signal
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile


@pytest.fixture
def speech(tones):
    """Two sentences as 16-bit samples. No pause follows the second."""
    first, second = (tones.say(words)[0].samples for words in (["saw", "ace"], ["easy", "oh"]))
    return (32767 * np.concatenate([first, np.zeros(16000), second])).astype("<i2")


@pytest.fixture
def recording(speech, tmp_path):
    soundfile.write(tmp_path / "talk.wav", speech, 16000)
    return tmp_path / "talk.wav"


@pytest.fixture
def pipe(monkeypatch):
    """Pipes bytes to standard input, in writes that split samples. Then it calls `then`."""
    reader, writer = os.pipe()

    def write(data, then):
        for at in range(0, len(data), 4001):
            os.write(writer, data[at : at + 4001])
        then()

    def start(data, then=lambda: os.close(writer)):
        threading.Thread(target=write, args=(data, then), daemon=True).start()

    with os.fdopen(reader, "rb") as file:
        monkeypatch.setattr(sys, "stdin", file)
        yield start


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


def test_a_file_and_a_pipe_give_the_same_events(run, model_file, recording, speech, pipe):
    assert run("listen", recording, "--model", model_file)[:2] == (0, "saw ace\neasy oh\n")
    _, from_file, _ = run("listen", recording, "--model", model_file, "--json")
    pipe(speech.tobytes() + b"\0")
    assert run("listen", "-", "--model", model_file, "--json")[:2] == (0, from_file)
    events = list(map(json.loads, from_file.splitlines()))
    assert not events[0]["final"] and events[-1]["final"]
    assert [word["label"] for word in events[-1]["words"]] == ["easy", "oh"]


def test_ctrl_c_brings_out_the_last_words(run, model_file, speech, pipe):
    pipe(speech.tobytes(), threading.Timer(0.5, interrupt).start)
    assert run("listen", "-", "--model", model_file)[:2] == (0, "saw ace\neasy oh\n")


def test_a_closed_output_ends_it_quietly(run, model_file, recording, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as output, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", output)
        assert run("listen", recording, "--model", model_file, "--json") == (0, "", "")


def test_a_terminal_s_line_is_redrawn(run, model_file, recording, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = run("listen", recording, "--model", model_file)[1].split("\r\x1b[K")
    assert "easy" in lines and [one for one in lines if "\n" in one] == ["saw ace\n", "easy oh\n"]


def test_a_mock_microphone_is_read_until_ctrl_c(run, model_file, speech, monkeypatch):
    @contextmanager
    def opened(samplerate, channels, dtype, blocksize, callback):
        buffer = np.zeros((blocksize, channels), dtype)  # PortAudio uses one again and again.
        for block in np.pad(speech, (0, -len(speech) % blocksize)).reshape(-1, blocksize):
            buffer[:, 0] = block / 32767
            callback(buffer, blocksize, None, None)
        interrupt()
        yield SimpleNamespace(active=True)

    mock = SimpleNamespace(InputStream=opened, PortAudioError=LookupError)
    mock.query_devices = lambda kind: {"default_samplerate": 16000.0}
    monkeypatch.setitem(sys.modules, "sounddevice", mock)
    assert run("listen", "--model", model_file)[:2] == (0, "saw ace\neasy oh\n")


def test_keywords_are_listed_with_their_times(run, model_file, recording, tmp_path):
    (tmp_path / "keywords").write_text("easy\n")
    out = run("listen", recording, "--model", model_file, "--keywords", tmp_path / "keywords")[1]
    start, end, _, label = out.split()
    assert label == "easy" and 2 < float(start) < float(end) < 3.2


def test_bad_sources_are_named(run, model_file, recording, pipe, monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    pipe(recording.read_bytes()[:4000])
    for arguments, cause in (
        ([], "needs sounddevice"),
        (["-"], "with a header"),
        (["-", "--rate", 16], "sample rate"),
        ([recording, "--rate", 8000], "is at 16000 Hz"),
        (["missing.wav"], "missing.wav"),
    ):
        status, _, messages = run("listen", *arguments, "--model", model_file)
        assert status == 2 and cause in messages
