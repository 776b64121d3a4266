"""Lossy audio and video, all made with PyAV."""

import shutil
import socket
import subprocess
import warnings
from contextlib import suppress

import av
import numpy as np
import pytest
import soundfile

from jaxnn.errors import InputError
from jaxnn.io import audio, media, read_audio
from jaxnn.io.audio import Recording, Stretch
from jaxnn.io.corpus import find_entries

pytestmark = pytest.mark.filterwarnings("error")

# The name of a file, with its codec and rate.
KINDS = {
    "x.m4a": ("aac", 44100),
    "x.aac": ("aac", 16000),
    "x.mka": ("aac", 16000),
    "x.ts": ("mp2", 32000),
    "x.mp3": ("libmp3lame", 22050),
    "x.avi": ("libmp3lame", 16000),
    "x.webm": ("libopus", 16000),
    "x.opus": ("libopus", 8000),
    "x.ogg": ("libopus", 48000),
    "x.ac3": ("ac3", 32000),
    "x.wma": ("wmav2", 16000),
    "lossless.m4a": ("alac", 16000),
    "x.flac": ("flac", 16000),
}


def sweep(rate, seconds=6):
    """A rising tone, which matches itself at no other shift."""
    clock = np.arange(round(rate * seconds)) / rate
    return (0.3 * np.sin(2 * np.pi * (200 + 100 * clock) * clock)).astype(np.float32)


def encode(path, codec, rate, seconds=6, channels=1, video_lead=None, skip=(), options=None):
    """`skip` names the tenths of a second that a live recorder failed to send."""
    with av.open(str(path), "w", options=options) as container:
        if video_lead is not None:
            video = container.add_stream("mpeg4", 5, width=16, height=16)
        layout = ["mono", "stereo"][channels - 1]
        stream = container.add_stream(codec, rate, layout=layout, bit_rate=48000 * channels)
        samples = np.tile(sweep(rate, seconds), (channels, 1))
        frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
        frame.sample_rate, frame.pts = rate, round((video_lead or 0) * rate)
        packets = [*stream.encode(frame), *stream.encode(None)]
        if video_lead is not None:
            picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            for picture.pts in range(5 * seconds):
                container.mux(video.encode(picture))
        container.mux([one for one in packets if int(10 * one.pts * one.time_base) not in skip])
    return path


def error(samples, rate, start=0.0):
    """Against the sweep, over its seconds 1 to 5. A shift of 0.1 ms would give over 0.1."""
    first = round(start * rate)
    return np.std(samples[first + rate : first + 5 * rate] - sweep(rate)[rate : 5 * rate])


@pytest.mark.parametrize("name", KINDS)
def test_no_codec_shifts_the_sound_or_a_segment_of_it(tmp_path, name):
    path = encode(tmp_path / name, *KINDS[name])
    whole, rate = read_audio(path)
    assert rate == KINDS[name][1] and error(whole, rate) < 0.04
    with Recording(path) as recording:
        assert recording.seconds == len(whole) / rate == pytest.approx(6, abs=0.1)
        for start in 4.5, 0.25, 3.33, 3.9, 3.5:
            part = recording.read(Stretch(start=start, end=start + 0.5))
            wanted = whole[round(start * rate) : round((start + 0.5) * rate)]
            np.testing.assert_allclose(part, wanted, atol=0.005)


@pytest.mark.parametrize("name", ["x.mp3", "x.m4a", "x.webm", "x.opus", "x.flac", "x.aac"])
def test_a_long_file_is_decoded_once_for_all_its_segments(tmp_path, monkeypatch, name):
    path = encode(tmp_path / name, KINDS[name][0], 8000, seconds=30)
    decode, packets = media.Track._frames, []
    monkeypatch.setattr(media.Track, "_frames", lambda *a: packets.append(1) or decode(*a))
    counts = []
    for start in 28, 20, 25:
        with Recording(path) as recording:
            recording.read(Stretch(start=start, end=start + 1))
        counts.append(len(packets))
        packets.clear()
    assert max(counts[1:]) < counts[0] / 5


@pytest.mark.parametrize("lead", [0, 0.5])
@pytest.mark.parametrize(
    ("name", "codec"), [("x.mp4", "aac"), ("x.mov", "pcm_s16le"), ("x.mkv", "libopus")]
)
def test_a_videos_audio_is_on_the_videos_clock(tmp_path, name, codec, lead):
    samples, rate = read_audio(encode(tmp_path / name, codec, 16000, video_lead=lead))
    shifts = np.arange(-16, 17) / 16000  # Matroska's timestamps are whole milliseconds.
    assert min(error(samples, rate, lead + shift) for shift in shifts) < 0.04


def test_amr_with_a_pause_in_which_nothing_is_sent(tmp_path):
    random = np.random.default_rng(0)
    speech = b"".join(b"\x3c" + random.bytes(31) for _ in range(50))
    (tmp_path / "x.amr").write_bytes(b"#!AMR\n" + speech + 50 * b"\x7c" + speech)
    samples, rate = read_audio(tmp_path / "x.amr")
    assert (len(samples), rate) == (24000, 8000) and samples[16000:].any()


def test_packets_that_a_live_recorder_lost_leave_the_rest_in_place(tmp_path):
    samples, rate = read_audio(encode(tmp_path / "x.webm", "libopus", 16000, skip=range(3, 7)))
    assert min(error(samples, rate, shift / rate) for shift in range(-16, 17)) < 0.04


def test_damage_is_named_and_leaves_the_rest_in_place(tmp_path):
    content = bytearray(encode(tmp_path / "x.flac", "flac", 16000).read_bytes())
    at = len(content) // 2
    content[at : at + len(content) // 10] = bytes(len(content) // 10)
    (tmp_path / "x.flac").write_bytes(content)
    with pytest.warns(UserWarning, match="damaged from"):
        samples = read_audio(tmp_path / "x.flac")[0]
    np.testing.assert_allclose(samples[-16000:], sweep(16000)[-16000:], atol=1e-4)


@pytest.mark.parametrize("second", [(16000, 1), (48000, 2)])
@pytest.mark.parametrize(("name", "codec"), [("x.mp3", "libmp3lame"), ("x.ogg", "libopus")])
def test_joined_files_are_read_to_the_end(tmp_path, name, codec, second):
    path = tmp_path / name
    first = encode(path, codec, 16000).read_bytes()
    path.write_bytes(first + encode(path, codec, second[0], channels=second[1]).read_bytes())
    whole, rate = read_audio(path)
    assert 12 <= len(whole) / rate < 12.2 and whole[-8000:-4000].std() > 0.2
    with Recording(path) as recording:
        part = recording.read(Stretch(start=10, end=11))
    assert np.argmax(np.correlate(whole[159900:176100], part)) == pytest.approx(100, abs=24)


def test_joined_oggs_of_two_codecs(tmp_path):
    soundfile.write(tmp_path / "a.ogg", sweep(16000), 16000)
    opus = encode(tmp_path / "b.ogg", "libopus", 16000).read_bytes()
    (tmp_path / "x.ogg").write_bytes((tmp_path / "a.ogg").read_bytes() + opus)
    assert error(read_audio(tmp_path / "x.ogg")[0], 16000, start=6) < 0.04


def test_an_mp3_that_starts_inside_a_frame(tmp_path):
    path = encode(tmp_path / "x.mp3", "libmp3lame", 16000)
    path.write_bytes(path.read_bytes()[1001:])
    samples, rate = read_audio(path)
    assert 5.7 < len(samples) / rate < 6 and samples[rate:].std() > 0.2


def test_a_playlist_opens_no_file_and_no_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    encode(tmp_path / "other.ts", "aac", 16000, seconds=1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"
        for target in "other.ts", tmp_path / "other.ts", address:
            hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n"
            for content in hls, f"ffconcat version 1.0\nfile '{target}'\n":
                for name in "x.mp3", "x.m3u8", "x.ffconcat":
                    (tmp_path / name).write_text(content)
                    with pytest.raises(InputError, match="not readable as audio"):
                        read_audio(name)
        with pytest.raises(BlockingIOError):
            server.accept()
    shutil.copy("other.ts", "x.ts")
    with pytest.raises(InputError, match="No such file"):
        read_audio("concat:x.ts|other.ts")


def test_a_mov_file_that_refers_to_another_gives_none_of_its_sound(tmp_path):
    def box(name, content):
        return (8 + len(content)).to_bytes(4) + name + content

    content = encode(tmp_path / "other.mov", "pcm_s16le", 8000, seconds=1).read_bytes()
    # An alias record: the volume, the file's name, one folder up and down, and the path.
    alias = bytes(4 + 10 + 28 + 12) + b"\x09other.mov".ljust(64 + 16, b"\0") + b"\0\1\0\1"
    alias += bytes(16) + b"\0\2\0\x0a/other.mov\xff\xff\0\0"
    own, foreign = box(b"url ", b"\0\0\0\1"), box(b"alis", alias)
    start = content.rindex(b"moov") - 4
    header = content[start:].replace(own, foreign)
    for name in b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref":
        at = header.index(name) - 4
        size = int.from_bytes(header[at : at + 4]) + len(foreign) - len(own)
        header = header[:at] + size.to_bytes(4) + header[at + 4 :]
    (tmp_path / "x.mov").write_bytes(header)
    with av.open(str(tmp_path / "x.mov"), options={"enable_drefs": "1"}) as trusting:
        assert next(trusting.decode(audio=0)).to_ndarray().any()
    with pytest.warns(UserWarning, match="holds 0.00 s"):
        assert not len(read_audio(tmp_path / "x.mov")[0])


def test_a_video_with_no_sound(tmp_path):
    with av.open(str(tmp_path / "x.mp4"), "w") as container:
        video = container.add_stream("mpeg4", 5, width=16, height=16)
        container.mux(video.encode(av.VideoFrame(16, 16, "yuv420p")) + video.encode(None))
    with pytest.raises(InputError, match="no audio track"):
        read_audio(tmp_path / "x.mp4")


@pytest.mark.parametrize("name", ["x.m4a", "x.aac", "x.webm", "x.ts", "x.wma", "x.avi"])
def test_damage_gives_our_own_error(tmp_path, damaged, name):
    path, survived = encode(tmp_path / name, *KINDS[name], seconds=0.3), 0
    for content in damaged(path.read_bytes(), 40):
        path.write_bytes(content)
        with suppress(InputError), warnings.catch_warnings(action="ignore"):
            survived += read_audio(path)[0].ndim
    assert survived


def test_a_flac_copy_for_praat_holds_what_was_read(tmp_path):
    source = encode(tmp_path / "x.mp3", "libmp3lame", 22050, channels=2)
    audio.write_flac(source, tmp_path / "copy")
    copy, rate = soundfile.read(tmp_path / "copy")
    assert (rate, copy.shape) == (22050, (6 * 22050, 2))
    np.testing.assert_allclose(copy[:, 1], read_audio(source, 1)[0], atol=2e-5)
    assert praat_misreads(source) and not praat_misreads(tmp_path / "copy")


@pytest.mark.skipif(not shutil.which("praat"), reason="needs Praat")
def test_praat_opens_all_that_gets_no_copy(tmp_path):
    formats = "WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC", "OGG"
    subtypes = "PCM_U8", "PCM_24", "FLOAT", "DOUBLE", "ULAW", "ALAW", "GSM610"
    kinds = [(format, None) for format in formats] + [("WAV", subtype) for subtype in subtypes]
    kinds += [("AIFF", "FLOAT"), ("AIFF", "ULAW"), ("AU", "PCM_24"), ("NIST", "ULAW")]
    lines = []
    for format, subtype in kinds:
        path = tmp_path / f"{format}-{subtype}"
        soundfile.write(path, sweep(8000, 1), 8000, subtype, format=format)
        if not praat_misreads(path):
            lines += [f'Read from file: "{path}"', "value = Get value at sample number: 1, 101"]
            lines += [f"assert abs(value - {sweep(8000)[100]:.4f}) < 0.02 ; {path.name}"]
    (tmp_path / "open.praat").write_text("\n".join(lines))
    ran = subprocess.run(["praat", "--run", tmp_path / "open.praat"], capture_output=True)
    assert len(lines) >= 30 and not ran.returncode, ran.stderr


def test_a_video_beside_its_audio_is_not_a_second_recording(tmp_path):
    for name in "a.wav", "a.MOV", "b.mp4":
        (tmp_path / name).touch()
    found = [(entry.id, entry.audio.name) for entry in find_entries(tmp_path)]
    assert found == [("a", "a.wav"), ("b", "b.mp4")]


def praat_misreads(path):
    with audio.Recording(path) as recording:
        return not recording.suits_praat
