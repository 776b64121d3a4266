"""A made-up language of tones, in which every boundary is known, and small models of it."""

import json
from random import Random

import numpy as np
import pytest
import soundfile
from safetensors.numpy import save_file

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


@pytest.fixture
def whisper_folder(tmp_path):
    """A Whisper with random weights, a token for each byte and a window of 2 s."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: at for at, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    special = "endoftext startoftranscript en es transcribe startofprev nospeech notimestamps"
    tokenizer.add_special_tokens([f"<|{name}|>" for name in special.split()])
    config = {"model_type": "whisper", "d_model": 16, "num_mel_bins": 8, "vocab_size": 264}
    config |= {"encoder_ffn_dim": 24, "encoder_attention_heads": 2, "encoder_layers": 1}
    config |= {"decoder_layers": 1, "max_source_positions": 100, "max_target_positions": 32}
    layers = {"encoder.conv1": (16, 8, 3), "encoder.conv2": (16, 16, 3)}
    layers |= {"encoder.embed_positions": (100, 16), "decoder.embed_positions": (32, 16)}
    layers |= {"decoder.embed_tokens": (264, 16)}
    for part in "encoder", "decoder":
        block = {"fc1": (24, 16), "fc2": (16, 24), "final_layer_norm": (16,)}
        for kind in "self_attn", "encoder_attn":
            block |= {f"{kind}.{name}_proj": (16, 16) for name in ("q", "k", "v", "out")}
            block[f"{kind}_layer_norm"] = (16,)
        layers |= {f"{part}.layers.0.{name}": shape for name, shape in block.items()}
        layers[f"{part}.layer_norm"] = (16,)
    random, folder = np.random.default_rng(0), tmp_path / "whisper"
    tensors = {
        f"model.{name}.{kind}": 0.5 * random.standard_normal(size, np.float32)
        for name, shape in layers.items()
        for kind, size in (("weight", shape), ("bias", shape[:1]))
    }
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors")
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, settings in ("config", config), ("generation_config", {}):
        (folder / f"{name}.json").write_text(json.dumps(settings))
    return folder
