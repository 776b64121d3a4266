"""Train on minutes of a language, with no lexicon, and with or without a pretrained encoder.

python experiments/little_speech.py [LANGUAGE [ENCODER [RECIPE]]]

LANGUAGE is `mboshi` (under JAXNN_DATA; the default), or the code of Debian's Asterisk prompts, of
which every fifth is held out. ENCODER may be `none`.
"""

import os
import re
import sys
import time
from pathlib import Path

from prompts import prompts
from rapidfuzz.distance import Levenshtein

from jaxnn import asr, io, language
from jaxnn.io.language_models import read_sentences
from jaxnn.language.text import words_of

DEFAULTS = "mboshi", "openai/whisper-small", "default"


def mboshi():
    """The training speech, the test speech, and more text."""
    folder = Path(os.environ["JAXNN_DATA"], "mboshi")
    train, test = (list(io.read_corpus(folder / part)) for part in ("train", "dev"))
    return train, test, (read_sentences(folder / "lm-text.txt"))


def asterisk(code):
    speech = [
        asr.Utterance(*io.read_audio(audio), text, "voice")
        for _, audio, text in prompts(code)
        if not re.search(r"[][()<>\d*#]", text)
    ]
    return [one for number, one in enumerate(speech) if number % 5], speech[::5], None


name, encoder, recipe = (*sys.argv[1:], *DEFAULTS[len(sys.argv) - 1 :])
train, test, text = mboshi() if name == "mboshi" else asterisk(name)
began, cpu = time.monotonic(), time.process_time()
pretrained = None if encoder == "none" else io.load_encoder(encoder)
training = asr.train(train, encoder=pretrained, recipe=io.read_recipe(recipe))
seconds, cpu = time.monotonic() - began, time.process_time() - cpu
print(f"{60 * training.hours:.1f} min of speech, trained in {seconds:.0f} s ({cpu:.0f} CPU s)")

model = training.model
emissions = list(model.acoustic.emissions(list(model.clips(test))))
ngrams = {"the transcripts": model.language_model}
if text:
    ngrams["more text"] = language.train_ngram(text)
for source, ngram in ngrams.items():
    decoder = asr.Decoder(
        model.acoustic.topology, ngram, model.lexicon, word_weight=model.word_weight
    )
    texts = [one or "" for one in decoder.transcribe(emissions)]
    said = [" ".join(words_of(one.text)) for one in test]
    heard, score = [" ".join(words_of(text)) for text in texts], asr.score(said, texts)
    characters = 100 * sum(map(Levenshtein.distance, said, heard)) / sum(map(len, said))
    print(
        f"With an n-gram of {source}: {characters:.1f}% character error, spaces counted, "
        f"and {score.word_error:.1f}% word error on {score.words:,} words"
    )
