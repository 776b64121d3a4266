"""Does the default recipe hold up on corpora unlike AN4 and LibriSpeech?

apt-get install asterisk-core-sounds-it asterisk-core-sounds-it-wav
python experiments/odd_corpora.py

The first corpus is single words at 8 kHz with no silence at all, cut from the demo's running speech
and played at four speeds, each of which stands for a speaker. The second is one Italian voice with
letters as phones.
"""

import re
from collections import Counter

import numpy as np
import soxr
from prompts import prompts

from jaxnn import asr, io, jobs, language
from jaxnn.language.text import words_of

SPEEDS = 0.9, 1.0, 1.15, 1.3


def report(name, train, test, lexicon=None, language_model=None):
    training = asr.train(train, lexicon)
    results = asr.Recognizer(training.model, language_model).recognize(test)
    score = asr.score([one.text for one in test], [result.text for result in results])
    lost = len(training.left_out) + sum(result.status == "failed" for result in results)
    print(f"{name:<16}{60 * training.hours:8.1f}{score.words:12}{score.word_error:11.1f}%{lost:7}")


def single_words():
    speech = list(io.read_corpus(jobs.DEMO_CORPUS / "train"))
    lexicon = io.read_lexicon(jobs.DEMO_CORPUS / "lexicon.txt")
    results = asr.Aligner(asr.train(speech, lexicon, recipe="gmm").model).align(speech)
    counts = Counter(word.label for result in results for word in result.words)
    words = [word for word, _ in counts.most_common() if len(lexicon.pronounce(word)[0]) > 2][:15]
    train, test, paces = [], [], []
    for number, (prompt, result) in enumerate(zip(speech, results, strict=True)):
        for word in (word for word in result.words if word.label in words):
            samples = prompt.samples[round(8000 * word.start) : round(8000 * word.end)]
            for speed in SPEEDS:
                played = soxr.resample(samples, 8000 * speed, 8000)
                paces.append(len(played) / 8 / len(lexicon.pronounce(word.label)[0]))
                if paces[-1] >= 40:
                    clip = asr.Utterance(played, 8000, word.label, speaker=str(speed))
                    (train if number % 5 else test).append(clip)
    print(f"A phone of the single words lasts from 40 ms, and {np.median(paces):.0f} ms typically.")
    return train, test, lexicon, language.word_loop(words)


def italian():
    speech = [
        asr.Utterance(*io.read_audio(audio), text, "Carlo")
        for _, audio, text in prompts("it")
        if not re.search(r"[][()<>\d*#]", text)
    ]
    train = [one for number, one in enumerate(speech) if number % 4]
    known = {word for one in train for word in words_of(one.text)}
    return train, [one for one in speech[::4] if known.issuperset(words_of(one.text))]


corpora = {"single words": single_words(), "Italian letters": italian()}
print(f"{'corpus':<16}{'minutes':>8}{'test words':>12}{'word error':>12}{'lost':>7}")
for name, parts in corpora.items():
    if parts[0]:
        report(name, *parts)
    else:
        print(f"{name:<16}needs asterisk-core-sounds-it and asterisk-core-sounds-it-wav")
