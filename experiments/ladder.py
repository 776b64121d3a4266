"""Where does each gain in accuracy come from, and what does it cost?

python experiments/ladder.py [RUNG ...]

Each rung is a whole training run: on AN4 with its flat unigram if JAXNN_DATA is set, and otherwise
on the demo's prompts with their own trigram. The frozen encoder is downloaded the first time.
"""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

from jaxnn import asr, io, jobs

GMM = replace(asr.RECIPES["gmm"], adaptation=False)
MLP = replace(asr.RECIPES["mlp"], adaptation=False)
TDNN = asr.Recipe(adaptation=False, mmi=0.0, gmm_weight=0.0)
RUNGS = {
    "monophone GMM": replace(GMM, triphones=False),
    "triphone GMM": GMM,
    "tandem": replace(asr.RECIPES["tandem"], adaptation=False),
    "monophone MLP": replace(MLP, triphones=False),
    "triphone MLP": MLP,
    "TDNN": TDNN,
    "+ adaptation": replace(TDNN, adaptation=True),
    "+ MMI": asr.Recipe(gmm_weight=0.0),
    "+ interpolation with the GMM (default)": asr.Recipe(),
    "LSTM": asr.RECIPES["lstm"],
    "Conformer": asr.RECIPES["conformer"],
    "CTC": asr.RECIPES["ctc"],
    "frozen encoder": asr.Recipe(encoder="openai/whisper-base"),
}
# Kaldi 5.5.1172 with the settings of egs/an4: its system, its word error and its CPU seconds.
KALDI_ON_AN4 = {
    "monophone GMM": "mono: 15.78%, 88 s",
    "triphone GMM": "tri1: 11.13%, 138 s",
    "+ adaptation": "tri3b: 5.05%, 286 s",
}

if not RUNGS.keys() >= set(sys.argv[1:]):
    sys.exit(f"The rungs are: {', '.join(map(repr, RUNGS))}")
data = os.environ.get("JAXNN_DATA")
folder = Path(data) / "an4" if data else jobs.DEMO_CORPUS
train, test = (list(io.read_corpus(folder / part)) for part in ("train", "test"))
lexicon = io.read_lexicon(folder / "lexicon.txt")
language_model = io.read_arpa(folder / "lm.arpa") if data else None
print("| Rung | Word error | Training, CPU s | Kaldi |\n|---|---|---|---|")
for name in sys.argv[1:] or RUNGS:
    recipe, began = RUNGS[name], time.process_time()
    encoder = io.load_encoder(recipe.encoder) if recipe.encoder else None
    model = asr.train(train, lexicon, recipe=recipe, encoder=encoder).model
    seconds = time.process_time() - began
    results = asr.Recognizer(model, language_model).recognize(test)
    score = asr.score([one.text for one in test], [result.text for result in results])
    kaldi = KALDI_ON_AN4.get(name, "") if data else ""
    print(f"| {name} | {score.word_error:.2f}% | {seconds:.0f} | {kaldi} |", flush=True)
