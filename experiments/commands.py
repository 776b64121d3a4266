"""Does a small grammar accept its own commands, and turn down all else?

python experiments/commands.py CORPUS [MODEL]

Short utterances are dealt into grammars of ten phrases. Each is decoded with its own grammar, with
the next one, and with its own in which one of its words is changed to another of the corpus's.
"""

import sys
from collections import Counter, defaultdict

import numpy as np

from jaxnn import asr, io, language
from jaxnn.asr.align.spans import result_of
from jaxnn.language.text import words_of

if len(sys.argv) < 2:
    sys.exit(__doc__)
model, random = io.load_model(*sys.argv[2:]), np.random.default_rng(0)
speech = [one._replace(speaker=None) for one in io.read_corpus(sys.argv[1])]
clips = list(model.clips(one for one in speech if 0 < len(words_of(one.text)) <= 5))
by_phrase = defaultdict(list)
for clip, emissions in zip(clips, model.acoustic.emissions(clips), strict=True):
    by_phrase[tuple(words_of(clip.text))].append(emissions)
phrases = [one for one in by_phrase if all(map(model.lexicon.pronounce, one))]
vocabulary, tally = sorted({word for phrase in phrases for word in phrase}), defaultdict(Counter)


def sound(phrase):
    return [set(model.lexicon.pronounce(word)) for word in phrase]


def changed(phrase):
    at = random.integers(len(phrase))
    others = [word for word in vocabulary if not sound([word])[0] & sound(phrase)[at]]
    return (*phrase[:at], random.choice(others), *phrase[at + 1 :])


def decode(kind, grammar, said):
    decoder = asr.Recognizer(model, language.phrase_grammar(grammar)).decoder
    for phrase in said:
        if kind == "in the grammar" or phrase not in grammar:
            for result in map(result_of, decoder.alignments(by_phrase[phrase])):
                is_right = sound(words_of(result.text)) == sound(phrase)
                tally[kind].update(all=1, text=bool(result.text), ok=result.status == "ok")
                tally[kind].update(right=is_right and result.status == "ok")


groups = [phrases[at :: -(-len(phrases) // 10)] for at in range(-(-len(phrases) // 10))]
for own, other in zip(groups, [*groups[1:], groups[0]], strict=True):
    decode("in the grammar", own, own)
    decode("outside it", other, own)
    decode("one word off", list(map(changed, own)), own)
for kind, counts in tally.items():
    shares = [f"{counts[name] / counts['all']:.1%}" for name in ("text", "ok", "right")]
    print(
        "{}: of {}, {} give text, {} are ok, {} ok and right".format(kind, counts["all"], *shares)
    )
