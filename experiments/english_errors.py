"""The word error of an English model with its own n-gram, on the dev sets under JAXNN_DATA.

python experiments/english_errors.py [MODEL [CORPUS ...]]
"""

import os
import sys
from pathlib import Path

from jaxnn import asr, io
from jaxnn.jobs.models import as_model

name, *corpora = sys.argv[1:] or ["english"]
recognizer = asr.Recognizer(as_model(name))
for corpus in corpora or ["librispeech", "commonvoice", "speechocean"]:
    speech = list(io.read_corpus(Path(os.environ["JAXNN_DATA"], corpus, "dev")))
    results = recognizer.recognize(speech)
    score = asr.score([one.text for one in speech], [result.text for result in results])
    print(f"{corpus}: {score.word_error:.1f}% of {score.words:,} words", flush=True)
