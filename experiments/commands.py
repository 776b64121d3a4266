"""Does a small grammar accept its own commands, and turn down all else?

python experiments/commands.py [MODEL [CORPUS]]

By default it uses the English model, on the demo's prompts and on AN4's test set under JAXNN_DATA.
Short utterances are dealt into grammars of ten phrases. Each is decoded with its own grammar, with
the next one, and with its own in which a near miss has taken its place.
"""

import os
import sys
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from jaxnn import asr, io, language
from jaxnn.asr.align.spans import result_of
from jaxnn.jobs import DEMO_CORPUS
from jaxnn.jobs.models import as_model
from jaxnn.language.lexicon import unstressed
from jaxnn.language.text import words_of

INSIDE = "in the grammar"
english = io.load_model().lexicon


@cache
def distance(word, other):
    """In phones."""
    first, second = (
        [[*map(unstressed, one)] for one in english.pronounce(w)] for w in (word, other)
    )
    return min(Levenshtein.distance(one, two) for one in first for two in second)


def differences(phrase, other):
    """The number of words that sound different."""
    same_length = len(phrase) == len(other)
    return sum(map(bool, map(distance, phrase, other))) if same_length else np.inf


def near_misses(phrases):
    """For each kind of near miss, the one for each phrase that has any."""
    random, found = np.random.default_rng(0), defaultdict(dict)
    vocabulary = sorted({word for phrase in phrases for word in phrase})
    for phrase in phrases:
        at = random.integers(len(phrase))
        others = [word for word in random.permutation(vocabulary) if distance(word, phrase[at])]
        nearest = min(others, key=lambda word: distance(word, phrase[at]))
        for kind, word in ("a word changed", others[0]), ("to the nearest word", nearest):
            found[kind][phrase] = (*phrase[:at], str(word), *phrase[at + 1 :])
        if len(phrase) > 1 and (real := [one for one in phrases if differences(phrase, one) == 1]):
            found["another command, one word off"][phrase] = real[random.integers(len(real))]
    return found


def is_known(words, model, most):
    known = all(english.pronounce(word) and model.lexicon.pronounce(word) for word in words)
    return 0 < len(words) <= most and known


def measure(model, corpus):
    speech = [one for one in io.read_corpus(corpus) if is_known(words_of(one.text), model, most=5)]
    clips = list(model.clips(one._replace(speaker=None) for one in speech))
    by_phrase, tally = defaultdict(list), defaultdict(Counter)
    for clip, emissions in zip(clips, model.acoustic.emissions(clips), strict=True):
        by_phrase[tuple(words_of(clip.text))].append(emissions)

    def decode(kind, grammar, said):
        if kind != INSIDE:
            said = [phrase for phrase in said if all(differences(phrase, one) for one in grammar)]
        decoder = asr.Recognizer(model, language.phrase_grammar(grammar), tie_breaker=None).decoder
        pairs = [(phrase, one) for phrase in said for one in by_phrase[phrase]]
        results = map(result_of, decoder.alignments(one for _, one in pairs))
        for (phrase, _), result in zip(pairs, results, strict=True):
            is_ok, is_right = result.status == "ok", not differences(phrase, words_of(result.text))
            tally[kind].update(all=1, text=bool(result.text), ok=is_ok, right=is_ok and is_right)

    phrases = list(by_phrase)
    count, misses = -(-len(phrases) // 10), near_misses(phrases)
    groups = [phrases[at::count] for at in range(count)]
    for own, other in zip(groups, [*groups[1:], groups[0]], strict=True):
        decode(INSIDE, own, own)
        decode("outside it", other, own)
        for kind, changed in misses.items():
            decode(kind, [changed.get(one, one) for one in own], own)
    print(corpus.name)
    for kind, counts in tally.items():
        text, ok, right = (counts[name] / max(1, counts["all"]) for name in ("text", "ok", "right"))
        shares = f"{text:.1%} give text, {ok:.1%} are ok, and {right:.1%} are ok and right"
        print(f"  {kind}: of {counts['all']}, {shares}")


if __name__ == "__main__":
    model = as_model(sys.argv[1] if sys.argv[1:] else None)
    for corpus in sys.argv[2:] or [DEMO_CORPUS, Path(os.environ["JAXNN_DATA"], "an4/test")]:
        measure(model, Path(corpus))
