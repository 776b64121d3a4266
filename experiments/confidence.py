"""Is a recognised word as often right as its confidence says, and is garbage ever `ok`?

python experiments/confidence.py CORPUS [MODEL [LM]]

It draws confidence.png. MODEL is as for `jaxnn decode`, and is `english` by default. With
JAXNN_DATA, it also decodes noise, foreign words and the corpus backwards.
"""

import os
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from jaxnn import asr, io
from jaxnn.asr.calibration import right_words
from jaxnn.jobs.models import named_model

if len(sys.argv) < 2:
    sys.exit(__doc__)
speech, model = list(io.read_corpus(sys.argv[1])), named_model([*sys.argv, "english"][2])
if isinstance(model, asr.Model):
    recognizer = asr.Recognizer(model, io.read_arpa(sys.argv[3]) if sys.argv[3:] else None)
else:
    recognizer = asr.Transcriber(model, {"en": asr.Aligner(io.load_model())}, language="en")

results = recognizer.recognize(speech)
score = asr.score([one.text for one in speech], [result.text for result in results])
pairs = list(zip(speech, results, strict=True))
right = np.concatenate([right_words(u.text, [word.label for word in r.words]) for u, r in pairs])
claimed = np.array([word.confidence for result in results for word in result.words])
bins = np.minimum(9, (10 * claimed).astype(int))
counts = np.maximum(np.bincount(bins, minlength=10), 1)
means, shares = (np.bincount(bins, values, 10) / counts for values in (claimed, right))
flawless = [
    result.status
    for result, one in zip(results, score.alignments, strict=True)
    if all(said == heard for said, heard in one.pairs)
]
ranked = np.sort(claimed[~right])
below = np.searchsorted(ranked, claimed[right]) + np.searchsorted(ranked, claimed[right], "right")
print(f"word error {score.word_error:.2f}%")
print(f"mean confidence {claimed.mean():.3f}, and {right.mean():.3f} of the words are right")
print(f"expected calibration error {counts @ abs(means - shares) / len(bins):.3f}")
print(f"area under the ROC curve {below.mean() / 2 / len(ranked):.3f}")
print(f"doubtful: {flawless.count('doubtful')} of the {len(flawless)} utterances with no error")

figure = Figure(figsize=(9, 4.2), layout="constrained")
reliability, detection = figure.subplots(1, 2)
reliability.plot([0, 1], [0, 1], ":", color="grey")
reliability.plot(means[counts >= 10], shares[counts >= 10], "o-")
reliability.set(title="Reliability", xlabel="confidence", ylabel="share of words that are right")
in_order = right[np.argsort(claimed)]
detection.plot(in_order.cumsum() / right.sum(), (~in_order).cumsum() / (~right).sum())
detection.set(title="Detection", xlabel="right words flagged", ylabel="wrong words flagged")
figure.savefig("confidence.png", dpi=110)

if folder := os.environ.get("JAXNN_DATA"):
    garbage = {
        "noise": sorted(Path(folder, "noise").glob("*/*.opus"))[1::2],
        "foreign words": sorted(Path(folder, "voxangeles/corpus").glob("*/*.opus"))[5::20],
    }
    clips = {name: [asr.Utterance(*io.read_audio(p)) for p in own] for name, own in garbage.items()}
    some = speech[:: -(-len(speech) // 30)]
    clips["reversed speech"] = [asr.Utterance(one.samples[::-1], one.sample_rate) for one in some]
    for name, own in clips.items():
        worded = [result.status for result in recognizer.recognize(own) if result.words]
        print(f"{name}: of {len(own)}, {len(worded)} have words and {worded.count('ok')} are ok")
