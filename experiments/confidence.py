"""Is a recognised word as often right as its confidence says, and what does rescoring gain?

python experiments/confidence.py CORPUS MODEL LM [NEURAL_LM]
"""

import sys

import kaldialign
import numpy as np

from jaxnn import asr, io
from jaxnn.language.text import fold, words_of

if len(sys.argv) < 4:
    sys.exit(__doc__)
speech = list(io.read_corpus(sys.argv[1]))
model, ngram = io.load_model(sys.argv[2]), io.read_arpa(sys.argv[3])


def decode(name, **options):
    results = asr.Recognizer(model, ngram, **options).recognize(speech)
    score = asr.score([one.text for one in speech], [result.text for result in results])
    print(f"word error {name}: {score.word_error:.2f}%", flush=True)
    return results


right, claimed = [], []
for utterance, result in zip(speech, decode("with the n-gram"), strict=True):
    pairs = kaldialign.align(words_of(utterance.text), [fold(w.label) for w in result.words], "")
    right += [said == heard for said, heard in pairs if heard]
    claimed += [word.confidence for word in result.words]
right, claimed = np.array(right), np.array(claimed)

print("confidence   words   mean   right")
bins, gap = np.minimum(4, (5 * claimed).astype(int)), 0.0
for number in np.unique(bins):
    count, mean, share = (
        (bins == number).sum(),
        claimed[bins == number].mean(),
        right[bins == number].mean(),
    )
    gap += count * abs(mean - share) / len(bins)
    print(f"{number / 5:.1f} to {(number + 1) / 5:.1f} {count:7} {mean:6.2f} {share:7.2f}")
print(f"expected calibration error: {gap:.3f}")
print(f"area under the ROC curve: {np.mean(claimed[right][:, None] > claimed[~right]):.3f}")

if len(sys.argv) > 4:
    decode("after rescoring", rescorer=io.read_language_model(sys.argv[4]))
