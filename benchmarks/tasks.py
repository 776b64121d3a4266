"""The models and scores that several benchmarks share. Each is built once and cached."""

from pathlib import Path

import soundfile

from benchmarks.harness import cache, command, corpus, say
from jaxnn import asr, io


def trained(name: str) -> asr.Model | None:
    """The default recipe's model of `an4` or `librispeech`."""
    folder, path = corpus(name), cache(f"{name}.model")
    if not folder:
        return None
    if not path.exists():
        say(f"training a model on {name}, once")
        used = command("train", folder / "train", path, "--lexicon", folder / "lexicon.txt")
        say(f"that took {used['seconds']:.0f} s, or {used['cpu_seconds']:.0f} CPU s")
    return io.load_model(path)


def as_wav(name: str) -> Path | None:
    """A corpus as 16-bit WAV files, so that no timing includes decoding Opus."""
    source, folder = corpus(name), cache(name.replace("/", "-"))
    if not source:
        return None
    if not (folder / ".complete").exists():
        for samples, rate, text, speaker, id in io.read_corpus(source):
            path = folder / str(speaker) / f"{Path(id).name}.wav"
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, samples.clip(-1, 1), rate, "PCM_16")
            path.with_suffix(".lab").write_text(text or "", "utf-8")
        (folder / ".complete").touch()
    return folder


def emissions(model: asr.Model, speech: list[asr.Utterance]) -> list[asr.Emissions]:
    """What the recogniser would search."""
    return list(model.acoustic.emissions(list(model.clips(speech))))
