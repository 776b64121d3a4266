"""Does the aligner keep its place in a long recording, and does it notice a wrong transcript?

python experiments/alignment.py [CORPUS [MODEL]]

The corpus needs right transcripts and one sample rate. By default it is `librispeech/dev` under
JAXNN_DATA, and the statuses of `commonvoice/dev` and `speechocean/dev` are counted too.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from jaxnn import asr, io

if len(sys.argv) < 2 and "JAXNN_DATA" not in os.environ:
    sys.exit(__doc__)
corpus, *accented = sys.argv[1:2] or [
    Path(os.environ["JAXNN_DATA"], name, "dev")
    for name in ("librispeech", "commonvoice", "speechocean")
]
model_file = sys.argv[2:3]
random = np.random.default_rng(0)


def inside(times, parts):
    """The share of spoken words whose middle lies in their own part (its seconds and text)."""
    edges = np.cumsum([0] + [seconds for seconds, _ in parts])
    homes = np.repeat(np.arange(len(parts)), [len(text.split()) for _, text in parts])
    said = np.diff(edges)[homes] > 0
    return np.mean((np.searchsorted(edges, np.mean(times, axis=1)) - 1 == homes)[said])


# First, while this process is small: a child inherits its parent's peak memory.
with tempfile.TemporaryDirectory() as folder:
    audio, parts = Path(folder, "joined.wav"), []
    rate = next(io.read_corpus(corpus)).sample_rate
    with soundfile.SoundFile(audio, "w", rate, 1) as file:
        for one in io.read_corpus(corpus):
            file.write(one.samples.clip(-1, 1))
            parts.append((len(one.samples) / rate, one.text))
    audio.with_suffix(".lab").write_text(" ".join(text for _, text in parts), "utf-8")
    command = [sys.executable, "-m", "jaxnn", "align", audio, f"{folder}/out", "--format", "json"]
    began = time.perf_counter()
    subprocess.run(command + [f"--model={name}" for name in model_file], check=True)
    seconds = time.perf_counter() - began
    words = json.loads(Path(folder, "out/joined.json").read_text("utf-8"))["words"]
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2 ** (
    30 if sys.platform == "darwin" else 20
)
share = inside([(word["start"], word["end"]) for word in words], parts)
print(f"joined: {share:.2%} of words inside their own clip, in {seconds:.1f} s and {peak:.2f} GB")

speech, model = list(io.read_corpus(corpus)), io.load_model(*model_file)
aligner = asr.Aligner(model)


def align(texts, speech=speech):
    return aligner.align(one._replace(text=text) for one, text in zip(speech, texts, strict=True))


def statuses(results):
    found = [result.status for result in results]
    return ", ".join(f"{found.count(name)} {name}" for name in ("ok", "doubtful", "failed"))


for folder in *accented, corpus:
    own = speech if folder == corpus else list(io.read_corpus(folder))
    texts = [one.text for one in own]
    print(f"{folder}, right transcripts: {statuses(align(texts, own))}")
    print(f"  with the transcript of the next clip: {statuses(align(texts[1:] + texts[:1], own))}")

tokens = np.array(" ".join(texts).split(), object)
for source, pool in ("lexicon", list(model.lexicon.pronunciations)), ("transcripts", tokens):
    changed = tokens.copy()
    for at in random.choice(len(tokens), len(tokens) // 20, replace=False):
        while changed[at].lower() == tokens[at].lower():
            changed[at] = pool[random.integers(len(pool))]
    lines = np.split(changed, np.cumsum([len(text.split()) for text in texts[:-1]]))
    confidences = [word.confidence for one in align(map(" ".join, lines)) for word in one.words]
    wrong = changed != tokens
    caught = wrong[np.argsort(confidences, kind="stable")[: len(tokens) // 10]].sum() / wrong.sum()
    print(f"1 word in 20 replaced from the {source}: the lowest tenth holds {caught:.1%} of them")


def music(seconds):
    """Loud chords that die away, four a second."""
    times = np.arange(rate // 4)[:, None] / rate
    pitches = 110 * 2 ** (random.integers(36, size=(4 * seconds, 3, 1)) / 12) * np.arange(1, 5)
    chords = [np.sin(2 * np.pi * times * chord.ravel()) * np.exp(-6 * times) for chord in pitches]
    return np.concatenate(chords).mean(axis=1, dtype=np.float32)


# By turns, a sixteenth of the clips lose their text or their audio. So do both ends, and odd clips.
parts = []
for number, one in enumerate(speech):
    block = 16 * number // len(speech)
    untranscribed, unsaid = block in (0, 7, 15) or number % 37 == 0, block == 10 or number % 29 == 0
    parts.append((one.samples[: 0 if unsaid else None], "" if untranscribed else one.text))
for at in len(parts), len(parts) * 3 // 4, len(parts) // 4, 0:
    parts[at:at] = [(music(120), ""), (np.zeros(120 * rate, np.float32), "")]
samples, texts = zip(*parts, strict=True)
(result,) = aligner.align([asr.Utterance(np.concatenate(samples), rate, " ".join(texts))])
parts = [(len(samples) / rate, text) for samples, text in parts]
share = inside([(word.start, word.end) for word in result.words], parts)
print(f"joined, with music, silence, other speech and unsaid text: {share:.2%} of spoken words")
