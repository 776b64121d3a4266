"""Is a recognised word as often right as its confidence says, and is garbage ever `ok`?

python experiments/confidence.py [MODEL [CORPUS [LM]]]

MODEL is as for `jaxnn decode`, and is `english` by default. CORPUS (by default commonvoice/dev) and
LM may be relative to JAXNN_DATA. It draws confidence.png, and then decodes noise, foreign words and
the corpus backwards.
"""

import os
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from jaxnn import asr, io
from jaxnn.asr.calibration import right_words
from jaxnn.jobs.models import named_model

HEARD_NOISES = 8  # The English model was trained with the first so many of each kind.


def report(speech, results):
    """Prints the figures, and returns each word's confidence and whether it is right."""
    score = asr.score([one.text for one in speech], [result.text for result in results])
    pairs = zip(speech, results, strict=True)
    right = np.concatenate([right_words(u.text, [w.label for w in r.words]) for u, r in pairs])
    claimed = np.array([word.confidence for result in results for word in result.words])
    flawless = [
        result.status
        for result, one in zip(results, score.alignments, strict=True)
        if all(said == heard for said, heard in one.pairs)
    ]
    wrong, good = np.sort(claimed[~right]), claimed[right]
    below = np.searchsorted(wrong, good) + np.searchsorted(wrong, good, "right")
    error = abs(np.bincount(tenths(claimed), claimed - right)).sum() / len(right)
    print(f"word error {score.word_error:.2f}%")
    print(f"mean confidence {claimed.mean():.3f}, and {right.mean():.3f} of the words are right")
    print(f"expected calibration error {error:.3f}")
    print(f"area under the ROC curve {below.mean() / 2 / len(wrong):.3f}")
    print(f"doubtful: {flawless.count('doubtful')} of the {len(flawless)} utterances with no error")
    return claimed, right


def tenths(confidences):
    return np.minimum(9, (10 * confidences).astype(int))


def draw(claimed, right):
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    reliability, detection = figure.subplots(1, 2)
    bins = [own for tenth in range(10) if (own := tenths(claimed) == tenth).sum() >= 10]
    reliability.plot([0, 1], [0, 1], ":", color="grey")
    reliability.plot(
        [claimed[own].mean() for own in bins], [right[own].mean() for own in bins], "o-"
    )
    reliability.set(
        title="Reliability", xlabel="confidence", ylabel="share of words that are right"
    )
    in_order = right[np.argsort(claimed)]
    detection.plot(in_order.cumsum() / right.sum(), (~in_order).cumsum() / (~right).sum())
    detection.set(title="Detection", xlabel="right words flagged", ylabel="wrong words flagged")
    figure.savefig("confidence.png", dpi=110)


def garbage(corpora, speech):
    kinds = [sorted(kind.glob("*.opus")) for kind in sorted((corpora / "noise").iterdir())]
    paths = {
        "noise heard in training": [path for own in kinds for path in own[1:HEARD_NOISES:2]],
        "other noise": [path for own in kinds for path in own[HEARD_NOISES:]],
        "foreign words": sorted((corpora / "voxangeles/corpus").glob("*/*.opus"))[5::20],
    }
    for name, own in paths.items():
        yield name, [asr.Utterance(*io.read_audio(path)) for path in own]
    some = speech[:: -(-len(speech) // 40)]
    yield "reversed speech", [asr.Utterance(one.samples[::-1], one.sample_rate) for one in some]


def report_garbage(recognizer, sets):
    for name, own in sets:
        if isinstance(recognizer, asr.Transcriber):
            recognizer.language = "en" if name == "foreign words" else None
        worded = [result.status for result in recognizer.recognize(own) if result.words]
        print(f"{name}: of {len(own)}, {len(worded)} have words and {worded.count('ok')} are ok")


def main(name="english", corpus="commonvoice/dev", lm=None):
    corpora, model = Path(os.environ["JAXNN_DATA"]), named_model(name)
    if isinstance(model, asr.Model):
        recognizer = asr.Recognizer(model, lm and io.read_arpa(corpora / lm))
    else:
        recognizer = asr.Transcriber(model, {"en": asr.Aligner(io.load_model())})
    speech = list(io.read_corpus(corpora / corpus))
    draw(*report(speech, recognizer.recognize(speech)))
    report_garbage(recognizer, garbage(corpora, speech))


if __name__ == "__main__":
    main(*sys.argv[1:])
