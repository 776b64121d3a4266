"""Make jaxnn/demo_corpus from Debian's English Asterisk prompts.

    apt-get install asterisk-core-sounds-en asterisk-core-sounds-en-wav pocketsphinx-en-us
    python experiments/select_demo_corpus.py

It keeps the prompts whose text says exactly what is spoken, and holds out some by a fixed rule
that never looks at how well they are recognised.
"""

import hashlib
import re
import shutil
from collections import Counter
from pathlib import Path

import soundfile
from prompts import prompts as english_prompts

from jaxnn.io import read_lexicon
from jaxnn.jobs import DEMO_CORPUS

DICTIONARY = Path("/usr/share/pocketsphinx/model/en-us/cmudict-en-us.dict")
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
HELD_OUT, LONGEST_SECONDS = 40, 20

lexicon = read_lexicon(DICTIONARY)
prompts, sounds = {}, {}
for name, audio, text in english_prompts("en"):
    # Brackets describe tones, and the text does not say how a longer number is read.
    if re.search(r"[][()<>]|\d\d", text):
        continue
    text = re.sub(r"\d", lambda digit: f" {DIGITS[int(digit[0])]} ", text)
    words = re.findall(
        r"[a-z]+(?:'[a-z]+)?", text.lower().replace("*", " star ").replace("#", " pound ")
    )
    known = words and all(word in lexicon.pronunciations for word in words)
    if known and soundfile.info(audio).duration <= LONGEST_SECONDS:
        prompts[name], sounds[name] = words, audio
if not prompts:
    raise SystemExit(__doc__)

# A held-out prompt is a sentence of its own, and each of its words stays in training twice.
remaining = Counter(word for words in prompts.values() for word in words)
repeats = Counter(map(tuple, prompts.values()))
test: set[str] = set()
for name in sorted(prompts, key=lambda name: hashlib.sha256(name.encode()).digest()):
    own = Counter(prompts[name])
    covered = all(remaining[word] - count >= 2 for word, count in own.items())
    if (
        covered
        and 3 <= own.total() <= 15
        and repeats[tuple(prompts[name])] == 1
        and len(test) < HELD_OUT
    ):
        test.add(name)
        remaining -= own

for part, names in ("train", prompts.keys() - test), ("test", test):
    folder = DEMO_CORPUS / part / "allison"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    lines = []
    for name in sorted(names):
        flat = name.replace("/", "-")
        samples, rate = soundfile.read(sounds[name])
        soundfile.write(
            folder / f"{flat}.opus", samples, rate, "OPUS", format="OGG", compression_level=0.97
        )
        lines.append(f"{flat} {' '.join(prompts[name])}\n")
    (folder / "prompts.trans.txt").write_text("".join(lines), "utf-8")
    size = sum(path.stat().st_size for path in folder.iterdir())
    print(
        f"{part}: {len(names)} prompts, {sum(len(prompts[n]) for n in names)} words, {size:,} bytes"
    )

entries = [f"{w}\t{' '.join(p)}\n" for w in sorted(remaining) for p in lexicon.pronunciations[w]]
(DEMO_CORPUS / "lexicon.txt").write_text("".join(entries), "utf-8")
