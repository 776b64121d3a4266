"""Learn from alignments how likely each pronunciation is, and a pause beside each word."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from jaxnn.asr.graphs.phone_graphs import NO_WORD, Sound
from jaxnn.asr.graphs.words import Word
from jaxnn.language.lexicon import Lexicon
from jaxnn.language.lexicon.probabilities import Probabilities, Said


def with_probabilities(
    lexicon: Lexicon, alignments: Iterable[tuple[Sequence[Word], Sequence[Sound]]]
) -> Lexicon:
    """From pairs of a transcript and its sounds. Probabilities that the lexicon gave are kept."""
    utterances = []
    for words, sounds in alignments:
        runs = [(at, list(own)) for at, own in groupby(sounds, lambda sound: sound.word)]
        utterances.append(
            [
                Said(
                    lexicon.entry_of(words[at].label),
                    tuple(sound.label for sound in own),
                    following == NO_WORD or words[following].is_noise,
                )
                for (at, own), (following, _) in pairwise([*runs, (NO_WORD, [])])
                if at != NO_WORD and not words[at].is_noise
            ]
        )
    learnt = Probabilities.learnt(utterances, lexicon.pronunciations)
    return replace(lexicon, probabilities=learnt.updated(lexicon.probabilities))
