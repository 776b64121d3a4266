import io
import tracemalloc
import warnings
from contextlib import suppress

import numpy as np
import pytest
import soundfile

from jaxnn.acoustic.samples import mixed
from jaxnn.errors import InputError
from jaxnn.io import read_audio
from jaxnn.io.audio import Recording, Stretch

pytestmark = pytest.mark.filterwarnings("error")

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
def test_each_format_is_read_by_content_and_with_a_warning_when_cut(
    read, tmp_path, format, subtype
):
    content, tolerance = encoded(format, subtype), 1e-4 if format in LOSSLESS else 0.03
    assert np.std(read(content) - SAMPLES) < tolerance
    with Recording(tmp_path / "SA1.WAV") as recording:
        for start in 2, 0, 1:
            part = recording.read(Stretch(start=start, end=start + 0.5))
            assert np.std(part - SAMPLES[16000 * start :][:8000]) < tolerance
    with pytest.warns(UserWarning, match=r"SA1\.WAV: truncated"):
        held = read(content[: len(content) * 9 // 10 - 1000])
    assert 0 < len(held) < len(SAMPLES) and np.std(held - SAMPLES[: len(held)]) < tolerance


@pytest.mark.parametrize("channels", [1, 2, 3, 10])
@pytest.mark.parametrize(
    "kind",
    [
        *(("WAV", f"PCM_{bits}") for bits in ("U8", 16, 24, 32)),
        *(("WAV", subtype) for subtype in ("FLOAT", "DOUBLE", "ULAW")),
        *[("WAVEX", "PCM_24"), ("FLAC", "PCM_16"), ("FLAC", "PCM_24")],
    ],
)
def test_lossless_audio_has_libsndfiles_samples(read, kind, channels):
    channels = min(channels, 8) if kind[0] == "FLAC" else channels
    content = encoded(*kind, np.random.default_rng(0).uniform(-1, 1, (5000, channels)))
    theirs = soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)[0]
    np.testing.assert_array_equal(read(content, channels - 1), theirs[:, -1])
    np.testing.assert_array_equal(read(content), mixed(theirs))


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_a_big_endian_wav(read, tmp_path, subtype):
    soundfile.write(tmp_path / "x.wav", np.column_stack([SAMPLES, -SAMPLES]), 16000, subtype, "BIG")
    np.testing.assert_allclose(read((tmp_path / "x.wav").read_bytes(), 1), -SAMPLES, atol=1e-4)
    with Recording(tmp_path / "x.wav") as recording:
        part = recording.read(Stretch(0, 2.5, 3))
    np.testing.assert_allclose(part, SAMPLES[40000:], atol=1e-4)


def test_a_segment_of_a_gsm_wav(read, tmp_path):
    whole = read(encoded("WAV", "GSM610", np.tile(SAMPLES, 3)))
    with Recording(tmp_path / "SA1.WAV") as recording:
        part = recording.read(Stretch(start=7.01, end=8))
    np.testing.assert_allclose(part, whole[112160:128000], atol=1e-3)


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


@pytest.mark.parametrize("format", ["WAV", "RF64", "W64", "AIFF", "AU", "NIST"])
def test_a_header_that_overstates_a_little_is_no_truncation(read, format):
    assert len(read(encoded(format)[:-1452])) == len(SAMPLES) - 726


def test_the_word_data_in_a_tag_is_not_the_audio(read):
    content = encoded("WAV")
    tag = b"JUNK\x0d\0\0\0metadata here\0"
    assert len(read(content[:36] + tag + content[36:])) == len(SAMPLES)


def test_a_tagged_mp3_of_constant_bit_rate_needs_no_stated_length(read):
    content = io.BytesIO()
    options = {"format": "MP3", "bitrate_mode": "CONSTANT", "compression_level": 0.5}
    soundfile.write(content, SAMPLES, 16000, **options)
    frames = content.getvalue()[content.getvalue().index(b"\xff\xf3", 50) :]
    cover = b"ID3\3\0\0\0\1\0\0" + bytes(1 << 14)
    for tagged in frames, cover + frames + b"TAG" + bytes(125):
        assert np.std(read(tagged)[: len(SAMPLES)] - SAMPLES) < 0.03


def test_the_length_that_a_flac_claims(read):
    content = encoded("FLAC")
    assert len(read(content[:22] + bytes(4) + content[26:])) == len(SAMPLES)
    with pytest.raises(InputError, match="limit of 24 hours"):
        read(content[:22] + b"\xff" * 4 + content[26:])


def test_what_cannot_be_read_is_refused_with_the_cause(read):
    causes = {
        b"": "not readable as audio",
        b"words" * 99: "not readable as audio",
        encoded("WAV", "G721_32"): "G.721",
    }
    for content, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read(content)


@pytest.mark.parametrize(("format", "subtype"), KINDS)
def test_damage_gives_our_own_error(read, damaged, format, subtype):
    survived = 0
    for content in damaged(encoded(format, subtype, SAMPLES[:4000]), 40):
        with suppress(InputError), warnings.catch_warnings(action="ignore"):
            survived += read(content).ndim
    assert 0 < survived <= 40


def test_other_projects_samples_agree_with_scipy(corpora):
    wavfile = pytest.importorskip("scipy.io.wavfile")
    paths = [path for path in corpora.glob("formats/*/*.wav") if "ulaw" not in path.name]
    assert len(paths) == 12
    for path in paths:
        with warnings.catch_warnings(action="ignore"):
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
