"""Files as people have them, through the command line."""

import json
import unicodedata

import numpy as np
import pytest
import soundfile
import soxr

from jaxnn.io.textgrids import read_textgrid
from jaxnn.jobs import DEMO_CORPUS

WORDS = ["easy", "saw", "ace", "Sea"]


def times(path):
    return [(word["start"], word["end"]) for word in json.loads(path.read_text())["words"]]


def report(out):
    return {entry["id"]: entry for entry in json.loads((out / "report.json").read_text("utf-8"))}


def test_every_form_of_one_recording_gives_the_same_words_and_times(
    run, tones, model_file, tmp_path
):
    plain = tones.say(WORDS)[0].samples
    forms = {
        "plain.wav": (plain, 16000, {}),
        "float.WAV": (plain, 16000, {"subtype": "FLOAT"}),
        "extensible.wav": (plain, 16000, {"format": "WAVEX", "subtype": "PCM_24"}),
        "rf64.wav": (plain, 16000, {"format": "RF64"}),
        "SA1.WAV": (plain, 16000, {"format": "NIST"}),
        "ulaw.wav": (plain, 16000, {"subtype": "ULAW"}),
        "flac.flac": (plain, 16000, {}),
        "vorbis.ogg": (plain, 16000, {"compression_level": 0}),
        "opus.opus": (plain, 16000, {"format": "OGG", "subtype": "OPUS", "compression_level": 0}),
        "mp3.mp3": (plain, 16000, {"compression_level": 0}),
        "stereo.wav": (np.column_stack([plain, plain / 2]), 16000, {}),
        "one side.wav": (np.column_stack([0 * plain, plain]), 16000, {}),
        "inverted.wav": (np.column_stack([plain, -plain]), 16000, {}),
        "quiet.wav": (plain / 31.6, 16000, {}),
        "offset.wav": (plain + 0.2, 16000, {}),
        "padded.wav": (np.pad(plain, (0, 16000)), 16000, {}),
    }
    for rate in 22050, 44100, 48000:
        forms[f"{rate}.wav"] = soxr.resample(plain, 16000, rate), rate, {}
    corpus, out = tmp_path / "corpus", tmp_path / "out"
    corpus.mkdir()
    for name, (samples, rate, options) in forms.items():
        soundfile.write(corpus / name, samples, rate, **options)
        (corpus / name).with_suffix(".lab").write_text(" ".join(WORDS))
    assert run("align", corpus, out, "--model", model_file, "--format", "json")[0] == 0
    assert len(report(out)) == len(forms)
    for name in report(out):
        found, expected = times(out / f"{name}.json"), times(out / "plain.json")
        np.testing.assert_allclose(found, expected, atol=0.0101, err_msg=name)
    assert run("decode", corpus, out, "--model", model_file)[0] == 0
    heard = {line.partition(" ")[2] for line in (out / "text").read_text().splitlines()}
    assert heard == {" ".join(WORDS)}


def test_a_transcript_as_it_is_saved_gives_the_clean_files_times(run, tones, model_file, tmp_path):
    (tmp_path / "lexicon").write_text("l'océan S I\n", "utf-8")
    clean = "easy saw ace l'océan"
    texts = {
        "clean": clean,
        "windows": "\ufeffeasy saw\r\n\r\nace\tl'océan\r\n",
        "mac": unicodedata.normalize("NFD", clean).replace(" ", "\r"),
        "typeset": "EASY\u00a0Saw ACE L’OCÉAN",
    }
    utterance, out = tones.say(WORDS)[0], tmp_path / "out"
    corpus = tones.write(
        tmp_path / "in", [utterance._replace(id=k, text=v) for k, v in texts.items()]
    )
    options = "--model", model_file, "--lexicon", tmp_path / "lexicon", "--format", "json"
    assert run("align", corpus, out, *options)[0] == 0
    for name in texts:
        assert times(out / f"{name}.json") == times(out / "clean.json")
        assert "guessed" not in report(out)[name]


@pytest.mark.parametrize("command", ["align", "validate"])
def test_each_bad_file_is_named_with_its_cause(run, tones, model_file, tmp_path, command):
    good, out = tones.say(WORDS)[0], tmp_path / "out"
    causes = {
        "empty": "not readable as audio",
        "cut": "truncated",
        "nan": "NaN",
        "click": "too short to hold speech",
        "hasty": "too short for its words",
        "silent": "no speech",
        "hiss": "no speech",
        "slow": "sample rate is 4000",
        "latin": "latin.lab: not UTF-8",
        "wide": "wide.lab: not UTF-8",
        "untranscribed": "no transcript",
        "unrecorded": "no audio",
        "[red]$x\x1b[2J": "no words",
    }
    corpus = tones.write(tmp_path / "in", [good._replace(id=name) for name in [*causes, "good"]])
    (corpus / "empty.wav").write_bytes(b"")
    (corpus / "cut.wav").write_bytes((corpus / "cut.wav").read_bytes()[:9000])
    soundfile.write(corpus / "nan.wav", np.append(good.samples, np.nan), 16000, "FLOAT")
    soundfile.write(corpus / "click.wav", good.samples[:100], 16000)
    soundfile.write(corpus / "silent.wav", 0 * good.samples, 16000)
    soundfile.write(corpus / "hiss.wav", np.random.default_rng(0).normal(0, 0.1, 48000), 16000)
    soundfile.write(corpus / "good.wav", np.pad(good.samples, (32000, 0)), 16000)
    soundfile.write(corpus / "slow.wav", good.samples, 4000)
    (corpus / "hasty.lab").write_text("easy " * 100)
    (corpus / "latin.lab").write_text("é", "latin-1")
    (corpus / "wide.lab").write_text("ah", "utf-16")
    (corpus / "untranscribed.lab").unlink()
    (corpus / "unrecorded.wav").unlink()
    (corpus / "[red]$x\x1b[2J.lab").write_text("?")
    status, *streams = run(command, corpus, *[out] * (command == "align"), "--model", model_file)
    lines = "".join(streams).splitlines()
    assert status == 1 and "\x1b" not in "".join(streams)
    for name, cause in causes.items():
        shown = name.replace("\x1b", "\\x1b")
        assert any(f": {shown}: " in line and cause in line for line in lines), name
        assert command == "validate" or cause in report(out)[name]["reason"]
    if command == "align":
        assert [path.name for path in out.glob("*.TextGrid")] == ["good.TextGrid"]
        assert "on 1 device" in lines[-1] or "devices" in lines[-1]


def test_nothing_pairs(run, folder, model_file, tmp_path):
    for path in folder.rglob("*.lab"):
        path.rename(path.with_stem("other" + path.stem))
    assert run("align", folder, tmp_path / "out", "--model", model_file)[0] == 2
    assert run("validate", folder, "--model", model_file)[0] == 2


def test_the_tree_is_mirrored(run, tones, model_file, tmp_path):
    names = ["a/01", "b/01", "x", "x 2", "é/ü.1", "report"]
    corpus = tones.write(tmp_path / "in", [tones.say(WORDS, id=name)[0] for name in names])
    (corpus / "._x.wav").write_text("Finder's")
    assert run("align", corpus, tmp_path / "out", "--model", model_file, "--plot")[0] == 0
    assert list(report(tmp_path / "out")) == sorted(names)
    for name in names:
        assert (tmp_path / f"out/{name}.png").read_bytes().startswith(b"\x89PNG")
        words, _ = read_textgrid(tmp_path / f"out/{name}.TextGrid")
        assert [text for *_, text in words.intervals if text] == WORDS


def test_a_kaldi_id_cannot_lead_out_of_the_folder(run, folder, model_file, tmp_path):
    data, out = tmp_path / "data", tmp_path / "deep/out"
    names = ["../up", f"{tmp_path}/absolute", "a/../../up", "./twin", "twin", "n" * 300]
    data.mkdir()
    (data / "wav.scp").write_text("".join(f"{name} {folder}/speaker0/000.wav\n" for name in names))
    text = (folder / "speaker0/000.lab").read_text()
    (data / "text").write_text("".join(f"{name} {text}\n" for name in names))
    before = set(tmp_path.rglob("*"))
    assert run("align", data, out, "--model", model_file)[0] == 1
    made = {out.parent, out, out / "report.json", out / "twin.TextGrid"}
    assert set(tmp_path.rglob("*")) - before == made
    status, _, messages = run("decode", data, data, "--model", model_file, "--overwrite")
    assert status == 2 and "text: is an input" in messages


def test_the_english_model_is_the_default_and_takes_8_khz_audio(run, tmp_path):
    clip = DEMO_CORPUS / "test/allison/conf-now-muted.opus"
    assert soundfile.info(clip).samplerate == 8000
    assert run("validate", clip)[0] == run("export", clip, tmp_path, "--what", "loglikes")[0] == 0
    assert run("align", clip, tmp_path, "--text", "The conference is now muted.")[0] == 0
    words, _ = read_textgrid(tmp_path / "conf-now-muted.TextGrid")
    lengths = {text: end - start for start, end, text in words.intervals if text}
    assert list(lengths) == ["The", "conference", "is", "now", "muted."]
    assert lengths["conference"] > 0.3 > lengths["is"]
