"""The models and scores that several benchmarks share. Each is built once and cached."""

from pathlib import Path

import numpy as np
import soundfile
from jaxnn.asr.frontend import hear
from jaxnn.asr.searches import ExactSearch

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


def scored(model: asr.Model, speech: list[asr.Utterance]) -> list[np.ndarray]:
    """The scores [frames, units] that the recogniser would search, times the acoustic scale."""
    frames = [clip.frames for clip in model.prepare(hear(speech, {}))]
    return [np.float32(model.acoustic_scale) * rows for _, rows in model.scores(frames)]


def an4_search() -> dict[str, np.ndarray] | None:
    """The arrays of AN4's decoding graph, with the `scores` and `lengths` of its test set."""
    model, folder = trained("an4"), corpus("an4")
    if not (model and folder):
        return None
    search = asr.Recognizer(model, io.read_arpa(folder / "lm.arpa")).search
    assert isinstance(search, ExactSearch)
    scores = scored(model, list(io.read_corpus(folder / "test")))
    names = "units", "sources", "targets", "weights", "initial", "final"
    arrays = {name: np.asarray(getattr(search.states.graph, name)) for name in names}
    return arrays | {"scores": np.concatenate(scores), "lengths": np.array([*map(len, scores)])}
