"""Beam search over Whisper's tokens, for a batch of windows. One beam makes it greedy."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import regex
from numpy.lib.stride_tricks import sliding_window_view

from jaxnn.errors import InputError
from jaxnn.language.text import words_of
from jaxnn.pretrained.whisper import Memory
from jaxnn.pretrained.whisper_inference import Runner
from jaxnn.pretrained.whisper_weights import Whisper

if TYPE_CHECKING:
    from tokenizers import Tokenizer

ENGLISH = "en"
# A text that goes on past these limits is taken for a loop. Other scripts may take a token a byte.
_SPARE_TOKENS, _ENGLISH_TOKENS_PER_SECOND, _TOKENS_PER_SECOND = 12, 10, 30
_STUCK_TOKENS, _STUCK_PERIOD = 32, 8
_LOOP_TRUST, _LOOP_COST = 0.3, 1000.0
_CHOICES = 8  # The likeliest tokens of a step, among which other spellings are looked for.
_NEAR = 4.0  # In log probability.
_SPECIAL = "endoftext", "startoftranscript", "notimestamps"


class Hypothesis(NamedTuple):
    text: str
    tokens: list[int]
    ends: np.ndarray  # [tokens]: where in `text` each one ends.
    log_probs: np.ndarray  # [tokens], and then that of stopping there.
    finished: bool  # If not, it looped, and the repeats were cut off.
    # [tokens]: the probability of each one's letters, whatever their case and the punctuation.
    certainties: np.ndarray

    @property
    def log_probability(self) -> float:
        """Of the whole text. A loop comes after all else."""
        return float(self.log_probs.sum()) - (0 if self.finished else _LOOP_COST)

    @property
    def probability(self) -> float:
        """The geometric mean over its tokens, where those of a loop are not to be believed."""
        return float(np.exp(self.log_probs.mean())) * (1.0 if self.finished else _LOOP_TRUST)

    def tokens_of(self, words: Sequence[str]) -> Iterator[slice]:
        """The tokens that spell each of some words of the text, which are given in order."""
        end = 0
        for word in words:
            if (start := self.text.find(word, end)) >= 0:
                end = start + len(word)
            first, last = np.searchsorted(self.ends, [start + 1 if start >= 0 else end, end])
            yield slice(int(first), int(last) + 1)


class Search:
    """`terms` are given to Whisper as the text that came before, so that it favours them."""

    def __init__(self, model: Whisper, terms: Sequence[str] = ()) -> None:
        self.tokenizer, self.languages = model.tokenizer, model.languages
        self._end, self._start, self._no_times = map(self._special, _SPECIAL)
        self._suppressed = [token for token in model.suppressed if token < self._end]
        self._context = []
        if terms:
            text = self.tokenizer.encode(f" {', '.join(terms)}.", add_special_tokens=False)
            self._context = [self._special("startofprev"), *(n for n in text.ids if n < self._end)]
        if len(self._context) > (room := model.config.max_tokens // 2):
            raise InputError(
                f"the terms take {len(self._context)} of Whisper's tokens, and it has room for "
                f"{room}: give fewer"
            )
        self.runner = Runner(model.config, model.params)
        self._letters = cache(partial(_letters, model.tokenizer))

    def detect(self, memory: Memory) -> tuple[np.ndarray, np.ndarray]:
        """The probability of each language [batch, languages], and of no speech [batch]."""
        size = len(memory.mask)
        start, cache = np.full((size, 1, 1), self._start), self.runner.empty_cache(size, 1, 1)
        logits = self.runner.advance(start, memory, cache)[0][:, 0]
        languages = logits[:, list(self.languages.values()) or [self._start]]
        no_speech = logits[:, self._no_times - 1] - _log_sum(logits)
        return np.exp(languages - _log_sum(languages)[:, None]), np.exp(no_speech)

    def prompt(self, language: str) -> list[int]:
        task = [self.languages[language], self._special("transcribe")] if self.languages else []
        return [self._start, *task, self._no_times]

    def run(
        self, memory: Memory, languages: Sequence[str], seconds: Sequence[float], beams: int
    ) -> list[list[Hypothesis]]:
        """Each window's texts, one for each beam."""
        size, runner = len(languages), self.runner
        prompts = np.array([self._context + self.prompt(language) for language in languages])
        rates = np.where(
            np.equal(languages, ENGLISH), _ENGLISH_TOKENS_PER_SECOND, _TOKENS_PER_SECOND
        )
        limits = (_SPARE_TOKENS + rates * seconds).astype(int)
        limits = np.minimum(limits, runner.config.max_tokens - prompts.shape[1])
        cache = runner.empty_cache(size, beams, prompts.shape[1] + limits.max())
        fed, items = prompts[:, None].repeat(beams, axis=1), np.arange(size)[:, None]
        # For each token so far: its log probability and its certainty.
        tokens, ratings = np.zeros((size, beams, 0), int), np.zeros((size, beams, 0, 2))
        totals = np.tile(np.where(np.arange(beams), -np.inf, 0), (size, 1))
        ended = np.zeros((size, beams), bool)
        for step in range(limits.max()):
            logits, cache = runner.advance(fed, memory, cache, np.logical_not(ended.all(axis=1)))
            choices, rated = self._likeliest(logits, ended, beams, may_end=step > 0)
            extended = (totals[..., None] + rated[..., 0]).reshape(size, -1)
            best = np.argsort(-extended, axis=1, kind="stable")[:, :beams]
            parents, ranks = np.divmod(best, beams)
            fed, totals = choices[items, parents, ranks, None], extended[items, best]
            tokens = np.append(tokens[items, parents], fed, axis=2)
            ratings = np.append(ratings[items, parents], rated[items, parents, ranks, None], 2)
            ended = (fed[..., 0] == self._end) | (step + 1 >= limits[:, None]) | _stuck(tokens)
            if ended.all():
                break
            cache = runner.reorder(cache, parents) if beams > 1 else cache
        return [
            [self._hypothesis(*beam, limit) for beam in zip(own, its_ratings, strict=True)]
            for own, its_ratings, limit in zip(tokens, ratings, limits, strict=True)
        ]

    def _likeliest(
        self, logits: np.ndarray, ended: np.ndarray, count: int, *, may_end: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each beam's next tokens, and their ratings. One that has ended stays so."""
        tokens, rated = (
            np.full((*ended.shape, count), self._end),
            np.zeros((*ended.shape, count, 2)),
        )
        rated[..., 1:, 0] = -np.inf
        for beam in zip(*np.nonzero(~ended), strict=True):
            row = logits[beam][: self._end + may_end]
            row[self._suppressed] = -np.inf
            total, choices, scores = _log_sum(row), [], []
            for _ in range(max(count, _CHOICES)):  # For so few, quicker than a partial sort.
                choices.append(token := int(row.argmax()))
                scores.append(row[token] - total)
                row[token] = -np.inf
            tokens[beam] = choices[:count]
            rated[beam] = np.column_stack([scores, self._certainties(choices, scores)])[:count]
        return tokens, rated

    def _certainties(self, choices: Sequence[int], log_probs: Sequence[float]) -> np.ndarray:
        """For each choice, the share that its letters have among the tokens that have any."""
        letters, chances = np.array(list(map(self._letters, choices))), np.exp(log_probs)
        lettered = max(1 - chances[letters == ""].sum(), 1e-3)
        shares = (letters[:, None] == letters) @ chances / lettered
        return np.where(letters == "", 1, np.minimum(shares, 1))

    def _hypothesis(self, padded: np.ndarray, ratings: np.ndarray, limit: int) -> Hypothesis:
        tokens = padded[padded != self._end].tolist()
        finished = bool(len(tokens) < limit and not _stuck(np.array(tokens)))
        tokens = tokens if finished else without_repeats(tokens)
        # A token may end in the middle of a character.
        texts = [
            self.tokenizer.decode(tokens[: at + 1]).rstrip("\ufffd") for at in range(len(tokens))
        ]
        ends = np.array(list(map(len, texts)))
        log_probs, certainties = ratings[: len(tokens) + finished, 0], ratings[: len(tokens), 1]
        return Hypothesis("".join(texts[-1:]), tokens, ends, log_probs, finished, certainties)

    def _special(self, name: str) -> int:
        if (token := self.tokenizer.token_to_id(f"<|{name}|>")) is None:
            raise InputError(f"the model's tokenizer lacks <|{name}|>, so it is not Whisper's")
        return token


def contenders(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """The likeliest text first, and then the likeliest spelling of each other that comes near."""
    kept: dict[tuple[str, ...], Hypothesis] = {}
    ranked = sorted(hypotheses, key=lambda one: -one.log_probability)
    for one in ranked:
        if one.log_probability >= ranked[0].log_probability - _NEAR:
            kept.setdefault(tuple(words_of(one.text)), one)
    return list(kept.values())


def without_repeats(tokens: list[int]) -> list[int]:
    """The shortest beginning after which the tokens only repeat, twice or more.

    >>> without_repeats([7, 1, 2, 1, 2, 1, 2, 1]), without_repeats([7, 1, 1])
    ([7, 1, 2], [7, 1, 1])
    """
    shortest = len(tokens)
    for period in range(1, len(tokens) // 3 + 1):
        changes = np.flatnonzero(np.not_equal(tokens[period:], tokens[:-period]))
        end = changes.max(initial=-1) + 1 + period
        if len(tokens) - end >= 2 * period:
            shortest = min(shortest, end)
    return tokens[:shortest]


def _letters(tokenizer: "Tokenizer", token: int) -> str:
    """What a token spells, less case and punctuation. A part of a character is like no other."""
    text = tokenizer.decode([token])
    return f"<{token}>" if "\ufffd" in text else regex.sub(r"[\p{P}\s]", "", text).casefold()


def _stuck(tokens: np.ndarray) -> np.ndarray:
    """Whether each sequence [..., tokens] ends in a long run of a few tokens over and over."""
    if tokens.shape[-1] < _STUCK_TOKENS + _STUCK_PERIOD:
        return np.zeros(tokens.shape[:-1], bool)
    runs = sliding_window_view(tokens[..., -_STUCK_TOKENS - _STUCK_PERIOD :], _STUCK_TOKENS, -1)
    return (runs[..., :-1, :] == runs[..., -1:, :]).all(axis=-1).any(axis=-1)


def _log_sum(logits: np.ndarray) -> np.ndarray:
    peak = logits.max(axis=-1)
    return peak + np.log(np.exp(logits - peak[..., None]).sum(axis=-1))
