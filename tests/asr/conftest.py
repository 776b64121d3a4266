"""Real English speech, in recordings whose parts lie at known times."""

from typing import NamedTuple

import numpy as np
import pytest

from jaxnn import asr, io
from jaxnn.jobs.demo import DEMO_CORPUS

RATE = 8000


class Studio(NamedTuple):
    aligner: asr.Aligner
    prompts: dict[str, asr.Utterance]

    def record(self, *parts):
        """Prompts by name, and samples, joined into an utterance. Also the times between them."""
        samples = [self.prompts[p].samples if isinstance(p, str) else p for p in parts]
        text = " ".join(self.prompts[part].text for part in parts if isinstance(part, str))
        edges = np.cumsum([0, *map(len, samples)]) / RATE
        return asr.Utterance(np.concatenate(samples, dtype=np.float32), RATE, text), edges

    def align(self, utterance, text=None):
        (result,) = self.aligner.align([utterance._replace(text=text or utterance.text)])
        assert result.status != "failed", result.reason
        for spans in result.words, result.phones:
            times = np.array([(span.start, span.end) for span in spans])
            assert (np.diff([0, *times.ravel(), result.duration]) >= 0).all()
            assert (times[:, 1] - times[:, 0] >= 2e-6).all()
            assert all(0 <= span.confidence <= 1 for span in spans)
        return result

    def sound(self, kind, seconds):
        """Something that no transcript covers."""
        random, count = np.random.default_rng(0), round(seconds * RATE)
        if kind == "speech":
            others = [one.samples for name, one in self.prompts.items() if name.startswith("queue")]
            return np.resize(np.concatenate(others), count)
        if kind == "music":
            time = np.arange(RATE // 4)[:, None] / RATE
            chords = 110 * 2 ** (random.integers(30, size=(count // len(time) + 1, 6)) / 12)
            notes = [np.sin(2 * np.pi * time * chord) * np.exp(-6 * time) for chord in chords]
            return 0.6 * np.concatenate(notes).mean(axis=1)[:count]
        return {"noise": 0.2, "silence": 0}[kind] * random.normal(size=count)


@pytest.fixture(scope="session")
def studio():
    paths = sorted(DEMO_CORPUS.glob("*/allison/*.opus"))
    texts = {}
    for listing in DEMO_CORPUS.glob("*/allison/*.trans.txt"):
        texts |= dict(line.split(" ", 1) for line in listing.read_text("utf-8").splitlines())
    prompts = {path.stem: asr.Utterance(*io.read_audio(path), texts[path.stem]) for path in paths}
    return Studio(asr.Aligner(io.load_model()), prompts)
