"""How many occurrences of a keyword does `spot` find in LibriSpeech dev, and how many false ones?

JAXNN_DATA=corpora python experiments/keywords.py [MODEL]

The 100 commonest words of six phones or more are dealt in turn to a tuning set and a test set. The
other sets are drawn by a checksum: long words said once, unknown words, short words and pairs.
"""

import os
import sys
import zlib
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

from jaxnn import asr, io
from jaxnn.io.corpus import find_entries

THRESHOLDS = 0.05, 0.1, 0.2, 0.3, 0.5, 0.8
SLACK = 0.1  # A hit is right if its midpoint is within so many seconds of an unclaimed occurrence.


def occurrences(folder):
    """For each word and pair of words: its utterances' names, starts and ends."""
    times, found = defaultdict(list), defaultdict(list)
    for line in (folder / "dev.words.ctm").read_text().splitlines():
        name, _, start, seconds, _ = line.split()
        times[name].append((float(start), float(start) + float(seconds)))
    for entry in find_entries(folder / "dev"):
        name = Path(entry.id).name
        words = list(zip(entry.text().lower().split(), times[name], strict=True))
        for word, (start, end) in words:
            found[word].append((name, start, end))
        for (first, (start, _)), (second, (_, end)) in pairwise(words):
            found[f"{first} {second}"].append((name, start, end))
    return found


def keyword_sets(said, lexicon):
    counts = Counter({word: len(places) for word, places in said.items()})
    shuffled = sorted(counts, key=lambda word: zlib.crc32(word.encode()))
    phones = {word: min(map(len, lexicon.pronunciations.get(word, [()]))) for word in counts}
    long = sorted((word for word in shuffled if phones[word] >= 6), key=lambda word: -counts[word])
    unknown = [word for word in shuffled if word.isalpha() and not phones[word] and len(word) > 6]
    pairs = [one for one in shuffled if " " in one and min(map(phones.get, one.split())) >= 3]
    return {
        "tuning": long[0:100:2],
        "test": long[1:100:2],
        "said once": [word for word in long if counts[word] == 1][:50],
        "outside the lexicon": unknown[:50],
        "three or four phones": [word for word in shuffled if phones[word] in (3, 4)][:50],
        "pairs": pairs[:50],
    }


def judged(results, said):
    """Each hit, the surest first, and whether it is right."""
    hits = [(Path(result.id).name, hit) for result in results for hit in result.words]
    claimed = set()
    for name, hit in sorted(hits, key=lambda pair: -pair[1].confidence):
        near = {
            (hit.label, own, start)
            for own, start, end in said[hit.label]
            if own == name and start - SLACK <= (hit.start + hit.end) / 2 <= end + SLACK
        }
        yield hit, bool(near - claimed)
        claimed |= near


def report(name, keywords, results, said):
    hours = sum(result.duration for result in results) / 3600
    total = sum(len(said[keyword]) for keyword in keywords)
    hits = [pair for pair in judged(results, said) if pair[0].label in keywords]
    print(f"{name}: {len(keywords)} keywords, {total} occurrences in {hours:.2f} h")
    claimed, true = sum(hit.confidence for hit, _ in hits), sum(right for _, right in hits)
    print(f"  of {len(hits)} hits, {true} are right, and their confidences add up to {claimed:.0f}")
    for threshold in THRESHOLDS:
        kept = [(hit.label, right) for hit, right in hits if hit.confidence >= threshold]
        false = Counter(label for label, right in kept if not right)
        print(
            f"  from {threshold}: found {(len(kept) - false.total()) / total:6.1%}, "
            f"{false.total() / len(keywords) / hours:.2f} false hits an hour for each; "
            f"{len(false)} keywords have any, and the most is {max(false.values(), default=0)}"
        )


if __name__ == "__main__":
    folder, model = Path(os.environ["JAXNN_DATA"], "librispeech"), io.load_model(*sys.argv[1:])
    said, speech = occurrences(folder), io.read_corpus(folder / "dev")
    emissions = list(model.acoustic.emissions(list(model.clips(speech)), quick=True))
    sets = keyword_sets(said, model.lexicon)
    for names in ["test"], [name for name in sets if name != "test"]:  # A search for each group.
        keywords = [keyword for name in names for keyword in sets[name]]
        results = asr.Spotter(model, keywords, threshold=min(THRESHOLDS)).spot_emissions(emissions)
        for name in names:
            report(name, sets[name], results, said)
