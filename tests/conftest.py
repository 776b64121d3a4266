"""A made-up language of tones, in which every boundary is known, and small models of it."""

from random import Random

import numpy as np
import pytest
import soundfile

from jaxnn import asr, io
from jaxnn.language.lexicon import Lexicon

FORMANTS = {
    "A": (750, 1200),
    "E": (450, 2000),
    "I": (280, 2700),
    "O": (500, 850),
    "S": (3000, 3500),
}
WORDS = {"Sea": "S I", "oh": "O", "easy": "I S E", "ace": "E S", "saw": "S O A", "ah": "A"}
SMALL = {"width": 32, "depth": 1, "epochs": 12, "batch": 4, "units": 30, "gaussians": 2}


class Tones:
    lexicon = Lexicon.from_entries(WORDS.items())
    sizes = SMALL
    recipe = asr.Recipe(**SMALL, mmi=0.0)

    def say(self, words, seed=0, speaker=None, rate=16000, tract=1.0, id=""):
        """An utterance, and the true start and end of each word."""
        random = np.random.default_rng(seed)
        parts, times, at = [], [], 0.0

        def add(formants, seconds):
            nonlocal at
            time = np.arange(round(seconds * rate)) / rate
            parts.append(
                sum(0.2 * np.sin(2 * np.pi * f * tract * time) for f in formants) + 0 * time
            )
            at += len(time) / rate

        for word in words:
            add((), random.uniform(0.1, 0.2))
            start = at
            for phone in WORDS[word].split():
                add(FORMANTS[phone], random.uniform(0.08, 0.16))
            times.append((start, at))
        add((), 0.15)
        samples = np.concatenate(parts)
        samples += 0.003 * random.normal(size=len(samples))
        return asr.Utterance(samples.astype(np.float32), rate, " ".join(words), speaker, id), times

    def corpus(self, count, seed):
        """Utterances of two to four words, from three speakers."""
        random = np.random.default_rng(seed)
        return [
            self.say(
                random.choice(list(WORDS), random.integers(2, 5)).tolist(),
                seed=[seed, number],
                speaker=f"speaker{number % 3}",
                tract=0.97 + 0.03 * (number % 3),
                id=f"speaker{number % 3}/{number:03}",
            )[0]
            for number in range(count)
        ]

    def write(self, folder, utterances):
        for samples, rate, text, _, name in utterances:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(folder / f"{name}.wav", samples, rate)
            (folder / f"{name}.lab").write_text(text, "utf-8")
        return folder

    def write_lexicon(self, path):
        path.write_text("".join(f"{word} {phones}\n" for word, phones in WORDS.items()))
        return path

    def word_error(self, model, **options):
        speech = self.corpus(12, seed=99)
        results = asr.Recognizer(model, **options).recognize(speech)
        return asr.score([u.text for u in speech], [r.text for r in results]).word_error


@pytest.fixture(scope="session")
def tones():
    return Tones()


@pytest.fixture(scope="session")
def model(tones):
    return asr.train(tones.corpus(60, seed=1), tones.lexicon, recipe=tones.recipe).model


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tones.model"
    io.save_model(path, model)
    return path


@pytest.fixture(scope="session")
def damaged():
    """Gives seeded copies of some bytes, each cut short or with a few stretches replaced."""

    scraps = [b"", b"\0", b'"', b"\n", b" ", b"-1", b"1e999", b"9" * 12, b"\xff\xff\xff\x7f"]

    def copies(content, count=150, seed=0):
        random = Random(seed)
        for _ in range(count):
            length = random.randrange(len(content)) if random.random() < 0.2 else len(content)
            copy = bytearray(content[:length])
            for _ in range(random.randrange(4)):
                at = int(len(copy) * random.random() ** 3)  # Headers come first.
                scrap = random.choice([*scraps, random.randbytes(1), random.randbytes(4)])
                width = len(scrap) if random.random() < 0.7 else random.randrange(9)
                copy[at : at + width] = scrap
            yield bytes(copy)

    return copies


@pytest.fixture
def folder(tones, tmp_path):
    """A corpus of six utterances on disk."""
    return tones.write(tmp_path / "corpus", tones.corpus(6, seed=2))
