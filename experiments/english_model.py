"""Train the English model that ships in the package.

python experiments/english_model.py CORPORA CMUDICT OUT

CORPORA holds `librispeech/` and `an4/`, as docs/figures.md describes them. CMUDICT is the file
`cmudict.dict` from the cmusphinx/cmudict repository. Use a GPU: two cores take over an hour.
"""

import sys
from dataclasses import replace
from pathlib import Path

from jaxnn import asr, io, language
from jaxnn.io.corpus import find_entries
from jaxnn.io.files import read_text
from jaxnn.jobs.reading import Reading

# A small network keeps alignment fast. The GMM gets no vote, since it never hears noise.
RECIPE = asr.Recipe(
    units=1200, width=224, epochs=40, batch=128, noise=0.35, gmm_weight=0.0, acoustic_scale=0.13
)
LETTER_TO_SOUND_EFFORT = 14
MOST_BYTES = 12_000_000

if len(sys.argv) != 4:
    sys.exit(__doc__)
corpora, cmudict, out = map(Path, sys.argv[1:])
lexicon = io.read_lexicon(cmudict)
lines, known = read_text(corpora / "librispeech/lm-text.txt.xz").lower(), set(lexicon.spellings)
novels = [[w if w in known else language.UNKNOWN for w in s.split()] for s in lines.splitlines()]
bigram = language.train_ngram(novels, 2, max_words=20_000, min_count=7)
lexicon = lexicon.with_guesser(effort=LETTER_TO_SOUND_EFFORT)

entries = find_entries(corpora / "librispeech/train") + find_entries(corpora / "an4/train")
speech = (one for one in Reading(entries, True, None) if isinstance(one, asr.Utterance))
workspace = io.Workspace(f"{out}.work")
training = asr.train(speech, lexicon, recipe=RECIPE, store=workspace)
io.save_model(out, replace(training.model, language_model=bigram), half=True)
workspace.remove()
left_out = len(training.left_out)
print(
    f"{training.hours:.2f} h, {left_out} readable utterances left out, {out.stat().st_size:,} bytes"
)
assert out.stat().st_size <= MOST_BYTES
