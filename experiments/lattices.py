"""What do the English model's lattices hold? It decodes every fourth speaker of a corpus.

python experiments/lattices.py [CORPUS]

The corpus is by default LibriSpeech dev under JAXNN_DATA, or else the demo's test prompts.
"""

import os
import sys

from rapidfuzz.distance import Levenshtein

from jaxnn import asr, hmm, io, jobs
from jaxnn.language.text import words_of

data = os.environ.get("JAXNN_DATA")
usual = f"{data}/librispeech/dev" if data else jobs.DEMO_CORPUS / "test"
speech = list(io.read_corpus(sys.argv[1] if sys.argv[1:] else usual))
speakers = sorted({one.speaker for one in speech})[::4]
speech = [one for one in speech if one.speaker in speakers]
references = [words_of(one.text) for one in speech]
results = asr.Recognizer(io.load_model(), lattices=True).recognize(speech)
whole = [hmm.Lattice.joined(result.lattices) for result in results]
thinned = [lattice.thinned() for lattice in whole]
count = sum(map(len, references))


def fewest(texts, reference):
    return min(Levenshtein.distance(words_of(text), reference) for text in texts)


def consensus(lattice):
    return " ".join(slot.best for slot in lattice.confusion_network())


MEASURES = {
    "best path": lambda one, said: fewest([one.sentences(1)[0].text], said),
    "consensus": lambda one, said: fewest([consensus(one)], said),
    "oracle of the 100 best": lambda one, said: fewest([s.text for s in one.sentences(100)], said),
    "oracle": hmm.Lattice.oracle_errors,
}
for kind, lattices in ("whole", whole), ("thinned", thinned):
    print(f"{kind}: {sum(len(one.labels) for one in lattices) / count:.0f} arcs a word, of {count}")
    for name, errors in MEASURES.items():
        print(f"  {name}: {sum(map(errors, lattices, references)) / count:.1%}", flush=True)
