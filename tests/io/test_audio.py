import io
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
import soundfile

from jaxnn.errors import InputError
from jaxnn.io import read_audio
from jaxnn.io.audio import Recording, Stretch

NOISE = np.random.default_rng(0).normal(size=48000)
SAMPLES = (0.3 * np.sin(np.arange(48000) / 10) + 0.01 * NOISE).astype(np.float32)
LOSSLESS = ["WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC"]
KINDS = [*((name, None) for name in LOSSLESS), ("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3", None)]


def encoded(format, subtype=None, samples=SAMPLES):
    content = io.BytesIO()
    soundfile.write(content, samples, 16000, subtype, format=format)
    return content.getvalue()


@pytest.fixture
def read(tmp_path):
    def call(content, channel=None):
        (tmp_path / "SA1.WAV").write_bytes(content)
        return read_audio(tmp_path / "SA1.WAV", channel)[0]

    return call


@pytest.mark.parametrize(("format", "subtype"), KINDS)
def test_each_format_is_read_by_content_and_refused_when_cut(read, tmp_path, format, subtype):
    content, tolerance = encoded(format, subtype), 1e-4 if format in LOSSLESS else 0.03
    assert np.std(read(content) - SAMPLES) < tolerance
    with Recording(tmp_path / "SA1.WAV") as recording:
        for start in 2, 0, 1:
            part = recording.read(Stretch(start=start, end=start + 0.5))
            assert np.std(part - SAMPLES[16000 * start :][:8000]) < tolerance
    with pytest.raises(InputError, match=r"SA1\.WAV: (truncated|not readable)"):
        read(content[: len(content) * 4 // 5])


def test_channels_are_mixed_or_chosen(read):
    stereo = encoded("WAV", "FLOAT", np.column_stack([SAMPLES, 0 * SAMPLES]))
    np.testing.assert_array_equal(2 * read(stereo), SAMPLES)
    np.testing.assert_array_equal(read(stereo, 0), SAMPLES)
    with pytest.raises(InputError, match="no channel 2"):
        read(stereo, 2)


@pytest.mark.parametrize("claim", [b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff", bytes(4)])
def test_a_piped_wav_is_read_to_its_end_in_little_memory(read, claim):
    content = encoded("WAV")
    tracemalloc.start()
    samples = read(content[:4] + claim + content[8:40] + claim + content[44:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(samples) == len(SAMPLES) and peak < 10e6


def test_a_header_that_counts_itself_is_no_truncation(read):
    content = encoded("WAV")
    claim = len(content).to_bytes(4, "little")
    assert len(read(content[:40] + claim + content[44:])) == len(SAMPLES)


def test_a_tagged_mp3_of_constant_bit_rate_needs_no_stated_length(read):
    content = io.BytesIO()
    options = {"format": "MP3", "bitrate_mode": "CONSTANT", "compression_level": 0.5}
    soundfile.write(content, SAMPLES, 16000, **options)
    frames = content.getvalue()[content.getvalue().index(b"\xff\xf3", 50) :]
    cover = b"ID3\3\0\0\0\1\0\0" + bytes(1 << 14)
    for tagged in frames, cover + frames + b"TAG" + bytes(125):
        assert 0 <= len(read(tagged)) - len(SAMPLES) < 2400


def test_the_length_that_a_flac_claims(read):
    content = encoded("FLAC")
    assert len(read(content[:22] + bytes(4) + content[26:])) == len(SAMPLES)
    with pytest.raises(InputError, match="limit of 24 hours"):
        read(content[:22] + b"\xff" * 4 + content[26:])


def test_what_cannot_be_read_whole_is_refused_with_the_cause(read):
    mp3 = encoded("MP3")
    shorten = encoded("NIST").replace(b"-s3 pcm\n", b"-s26 pcm,embedded-shorten-v2.00\n")
    causes = {
        b"": "not readable as audio",
        b"words" * 99: "not readable as audio",
        shorten: "sph2pipe",
        mp3[mp3.index(b"\xff\xf3", 50) :]: "does not state its length",
    }
    for content, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read(content)


@pytest.mark.parametrize(("format", "subtype"), KINDS)
def test_damage_gives_our_own_error(read, damaged, format, subtype):
    survived = 0
    for content in damaged(encoded(format, subtype, SAMPLES[:4000]), 40):
        with suppress(InputError):
            survived += read(content).ndim
    assert 0 < survived < 40


@pytest.mark.filterwarnings("ignore")
def test_other_projects_samples_agree_with_scipy(corpora):
    wavfile = pytest.importorskip("scipy.io.wavfile")
    paths = [path for path in corpora.glob("formats/*/*.wav") if "ulaw" not in path.name]
    assert len(paths) == 12
    for path in paths:
        rate, theirs = wavfile.read(path)
        first = theirs.reshape(len(theirs), -1)[:, 0].astype(float)
        if theirs.dtype.kind != "f":
            scale = 2.0 ** (8 * theirs.itemsize - 1)
            first = first / scale - (theirs.dtype.kind == "u")
        np.testing.assert_allclose(read_audio(path, 0)[0], first, atol=1e-6)
        assert read_audio(path)[1] == rate
    assert len(read_audio(corpora / "formats/scipy/test-8000Hz-le-1ch-1byte-ulaw.wav")[0]) == 9
    sphere = corpora / "formats/lhotse/stereo.sph"
    expected = np.frombuffer(sphere.read_bytes()[1024:], "<i2")[1::2] / 32768
    np.testing.assert_array_equal(read_audio(sphere, 1)[0], expected)
