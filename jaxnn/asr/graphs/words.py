"""The words of transcripts and language models, with their pronunciations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import NamedTuple

from jaxnn.acoustic.topology import PAUSE, Ctc, Topology
from jaxnn.errors import InputError, some_of
from jaxnn.language.lexicon import Lexicon, Pronunciation
from jaxnn.language.lexicon.probabilities import Pauses
from jaxnn.language.lexicon.tokens import TokenLexicon
from jaxnn.language.model import LanguageModel
from jaxnn.language.ngram import FIRST_WORD, UNKNOWN, NGram
from jaxnn.language.text import fold, is_punctuation, is_tag, strip

SPN = "<speech>"  # Spoken noise: the phone that stands in for an OOV word in training.
_UNPRONOUNCED = ((SPN, SPN),)
_MOST_GUESSED = 1000  # Of an n-gram's words: each takes a millisecond, and rare ones may be junk.

Guesses = Mapping[str, Sequence[Pronunciation]]  # By token.


class Word(NamedTuple):
    label: str
    pronunciations: Sequence[Pronunciation]
    guessed: bool = False
    weights: Sequence[float] = ()  # The pronunciations' log probabilities, less the likeliest's.
    pauses: Pauses | None = None

    def weighted(self) -> Iterable[tuple[Pronunciation, float]]:
        """Each pronunciation and its weight."""
        return zip(self.pronunciations, self.weights or repeat(0.0), strict=False)

    @property
    def is_noise(self) -> bool:
        return self.pronunciations[0] == (PAUSE,)

    @property
    def is_unknown(self) -> bool:
        """Whether it has not even a guess."""
        return SPN in self.pronunciations[0]


def lexicon_for(
    topology: Topology, added: Lexicon | None = None, own: Lexicon | None = None
) -> Lexicon:
    """A model's `own` lexicon with the `added` words. CTC tokens spell the words that both lack."""
    if added and isinstance(topology, Ctc) and topology.delimiter is not None:
        end = topology.tokens[topology.delimiter]  # Lexicons for CTC often end each word with it.
        bare = Lexicon.from_entries(
            (added.spelling(word), [token for token in tokens if token != end])
            for word, pronunciations in added.pronunciations.items()
            for tokens in pronunciations
        )
        added = replace(bare, probabilities=added.probabilities.without(end))
    if added:  # Tied states ignore the stress of a vowel, and a CTC model may not.
        used = added.symbols if isinstance(topology, Ctc) else set(added.phones)
        if missing := " ".join(sorted(used - set(topology.phones))):
            raise InputError(f"the lexicon has phones that the model lacks: {missing}")
    if isinstance(topology, Ctc) and (topology.marks_words or not added):
        own = own or TokenLexicon.of(topology.phones)
    elif isinstance(own, TokenLexicon):  # The tokens are phones, and spell no other word.
        own = None
    if found := own.updated(added) if own and added else own or added:
        return found
    raise InputError("a model of phones needs a lexicon")


def look_up(
    texts: Sequence[tuple[str | None, float]],
    lexicon: Lexicon,
    shortest_phone: float,
    unknown_share: float = 1.0,
    guesses: Guesses | None = None,
) -> list[list[Word] | str]:
    """For each text and the seconds that it may take: its words, or why it cannot be aligned.

    OOV words are guessed, unless `guesses` has done that. Up to `unknown_share` of a text's words
    may be beyond guessing, and are then pronounced as `SPN`.
    """
    lines = [list(filter(strip, lexicon.tokens_of(text or ""))) for text, _ in texts]
    # Guessing is slow, so it is spared where not even one phone for each word would fit.
    problems = [
        _too_short(seconds, len(tokens) * shortest_phone, "at least ")
        for tokens, (_, seconds) in zip(lines, texts, strict=True)
    ]
    wanted = (_in_context(line) for line, why in zip(lines, problems, strict=True) if not why)
    known = _pronounced(chain.from_iterable(wanted), lexicon, guesses)

    def transcript(tokens: list[str], text: str | None, seconds: float) -> list[Word] | str:
        words = [known[key] for key in _in_context(tokens)]
        if not words:
            return "no transcript" if text is None else "the transcript has no words"
        unknown = [strip(word.label) for word in words if word.is_unknown]
        if len(unknown) > unknown_share * len(words):
            return f"not in the lexicon: {some_of(list(dict.fromkeys(unknown)))}"
        phones = sum(min(map(len, word.pronunciations)) for word in words)
        return _too_short(seconds, phones * shortest_phone) or words

    return [
        problem or transcript(tokens, *text)
        for problem, tokens, text in zip(problems, lines, texts, strict=True)
    ]


def vocabulary_of(language_model: LanguageModel, lexicon: Lexicon) -> tuple[list[Word], list[str]]:
    """A word for each label of a language model, and the names of those with no pronunciation."""
    words = [
        Word(lexicon.spelling(word), () if word == UNKNOWN else lexicon.pronounce(word))
        for word in language_model.words
    ]
    if lexicon.probabilities.pronunciations:
        words = [_weighed(word, lexicon) if word.pronunciations[1:] else word for word in words]
    unknown = [
        at for at, word in enumerate(words) if not word.pronunciations and word.label != UNKNOWN
    ]
    wanted = unknown
    if isinstance(language_model, NGram):
        unigrams = language_model.tables[0].weights[FIRST_WORD:]
        wanted = sorted(unknown, key=lambda at: -unigrams[at])[:_MOST_GUESSED]
    guesses = lexicon.guesses(words[at].label for at in wanted)
    for at in wanted:
        if found := guesses.get(words[at].label):
            words[at] = Word(words[at].label, found, guessed=True)
    missing = [words[at].label for at in unknown if not words[at].guessed]
    if missing and not isinstance(language_model, NGram):
        names = some_of(missing)
        raise InputError(f"the grammar has unknown words that cannot be guessed: {names}")
    if not any(word.pronunciations for word in words):
        raise InputError("the lexicon has none of the language model's words")
    return words, missing


def guesses_in(words: Iterable[Word]) -> tuple[tuple[str, str], ...]:
    """Each guessed word once, without the punctuation round it, and its likeliest phones."""
    return tuple(
        dict.fromkeys(
            (strip(word.label), " ".join(word.pronunciations[0])) for word in words if word.guessed
        )
    )


def _in_context(tokens: Sequence[str]) -> list[tuple[str, bool]]:
    """Each token, and whether it follows a number, as a unit such as `m` does."""
    numbers = (not one.isalpha() and any(map(str.isdigit, one)) for one in tokens)
    return list(zip(tokens, chain([False], numbers), strict=False))


def _pronounced(
    keys: Iterable[tuple[str, bool]], lexicon: Lexicon, guesses: Guesses | None
) -> dict[tuple[str, bool], Word]:
    words, missing = {}, []
    for key in dict.fromkeys(keys):
        token, after_number = key
        if is_tag(token):  # A noise, unless the lexicon knows better or it marks unknown speech.
            tag = fold(strip(token, keep="[]{}"))
            default = _UNPRONOUNCED if tag == UNKNOWN else [(PAUSE,)]
            words[key] = Word(token, lexicon.pronunciations.get(tag, default))
        elif pronunciations := lexicon.pronounce(token, after_number=after_number):
            words[key] = Word(token, pronunciations)
        else:
            missing.append(key)
    guesses = lexicon.guesses(token for token, _ in missing) if guesses is None else guesses
    for key in missing:
        found = guesses.get(key[0])
        words[key] = Word(key[0], found or _UNPRONOUNCED, guessed=bool(found))
    if any(lexicon.probabilities):
        return {
            key: word if word.is_noise else _weighed(word, lexicon) for key, word in words.items()
        }
    return words


def _weighed(word: Word, lexicon: Lexicon) -> Word:
    """The word with its probabilities. Punctuation says more of a pause than they do."""
    entry, table = lexicon.entry_of(word.label), lexicon.probabilities
    weights = table.weights(entry, word.pronunciations) if word.pronunciations[1:] else ()
    pauses = table.pauses_of(entry)
    if pauses and is_punctuation(word.label[-1]):
        pauses = pauses._replace(after=max(pauses.after, 0.0))
    return word._replace(weights=weights, pauses=pauses)


def _too_short(seconds: float, needed: float, bound: str = "") -> str:
    if seconds + 1e-6 >= needed:
        return ""
    return f"too short for its words: {seconds:.2f} s of audio, and they need {bound}{needed:.2f} s"
