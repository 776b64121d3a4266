"""Where does each gain in accuracy come from, and what does it cost?

python experiments/ladder.py TRAIN TEST LEXICON LM [RUNG ...]

Each rung is a whole training run. Kaldi's figures are for AN4, and show only on its test set.
"""

import sys
import time
from dataclasses import replace

from jaxnn import asr, io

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
    "+ GMM's vote (default)": asr.Recipe(),
}
# Kaldi 5.5.1172 with the settings of egs/an4: its system, its word error and its CPU seconds.
KALDI_ON_AN4 = {
    "monophone GMM": "mono: 15.78%, 88 s",
    "triphone GMM": "tri1: 11.13%, 138 s",
    "+ adaptation": "tri3b: 5.05%, 286 s",
}

if len(sys.argv) < 5:
    sys.exit(__doc__)
train, test = (list(io.read_corpus(path)) for path in sys.argv[1:3])
lexicon, language_model = io.read_lexicon(sys.argv[3]), io.read_arpa(sys.argv[4])
print("| Rung | Word error | Training, CPU s | Kaldi |\n|---|---|---|---|")
for name in sys.argv[5:] or RUNGS:
    began = time.process_time()
    model = asr.train(train, lexicon, recipe=RUNGS[name]).model
    seconds = time.process_time() - began
    results = asr.Recognizer(model, language_model).recognize(test)
    score = asr.score([one.text for one in test], [result.text for result in results])
    kaldi = KALDI_ON_AN4.get(name, "") if (len(test), score.words) == (130, 773) else ""
    print(f"| {name} | {score.word_error:.2f}% | {seconds:.0f} | {kaldi} |", flush=True)
