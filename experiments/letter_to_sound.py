"""How well are the pronunciations of unseen words guessed?

python experiments/letter_to_sound.py [LEXICON [EFFORT]]

The lexicon is by default that of the English model.
One word in twenty is held out, 3,000 at most, and the network learns from the others. Its first
guess is scored against the nearest of the word's pronunciations.
"""

import sys
import time

import kaldialign
import numpy as np

from jaxnn import io
from jaxnn.language import Lexicon
from jaxnn.language.lexicon import unstressed


def split(lexicon):
    """A lexicon to learn from, and the pronunciations of the words that it lacks."""
    known = dict(lexicon.pronunciations)
    words = np.random.default_rng(0).permutation(sorted(filter(str.isalpha, known))).tolist()
    held_out = {word: known.pop(word) for word in words[: min(3000, 1 + len(words) // 20)]}
    entries = ((word, phones) for word, ways in known.items() for phones in ways)
    return Lexicon.from_entries(entries), held_out


def error_rates(guesses, truth, form):
    """Phone error and word error, with each phone put in `form`."""
    nearest = []
    for word, ways in truth.items():
        guess = list(map(form, guesses.get(word, [()])[0]))
        errors = [kaldialign.edit_distance(list(map(form, way)), guess)["total"] for way in ways]
        nearest.append(min(zip(errors, map(len, ways), strict=True)))
    errors, lengths = np.transpose(nearest)
    return f"phone error {errors.sum() / lengths.sum():.2%}, word error {np.mean(errors > 0):.2%}"


if __name__ == "__main__":
    whole = io.read_lexicon(sys.argv[1]) if sys.argv[1:] else io.load_model().lexicon
    lexicon, held_out = split(whole)
    began = time.process_time()
    lexicon = lexicon.with_guesser(effort=float(sys.argv[2]) if sys.argv[2:] else 1.0)
    print(f"{len(lexicon.spellings):,} words learnt in {time.process_time() - began:.1f} CPU s")
    guesses = lexicon.guesses(held_out)
    print(f"{len(held_out):,} held out, stress aside: {error_rates(guesses, held_out, unstressed)}")
    print(f"with any stress digits: {error_rates(guesses, held_out, str)}")
