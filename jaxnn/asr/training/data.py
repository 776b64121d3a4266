"""The training set: cached features, and the words of their transcripts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress

import jax
import numpy as np

from jaxnn.acoustic import Clip, Frontend, Store, Unusable, clips_of
from jaxnn.acoustic.examples import sample
from jaxnn.acoustic.topology import PAUSE
from jaxnn.asr.graphs.words import SPN, Word
from jaxnn.asr.results import Progress, Result, Utterance, no_progress
from jaxnn.asr.training import filtering
from jaxnn.asr.training.recipes import Recipe, as_recipe
from jaxnn.asr.training.shards import Shard, cache_features
from jaxnn.language.lexicon import Lexicon, unstressed
from jaxnn.language.ngram import UNKNOWN, NGram, train_ngram


@dataclass(frozen=True)
class TrainingSet:
    """Make one with `prepare`."""

    shards: Sequence[Shard]
    lexicon: Lexicon
    frontend: Frontend  # That which made the frames.
    store: Store  # Of the frames.
    checkpoints: Store  # Of the alignments that the stages make.
    left_out: Sequence[Result]  # The utterances that could not be used, each with its reason.
    has_samples: bool = False  # Whether the store has those too.

    @property
    def clips(self) -> list[Clip]:
        return [clip for shard in self.shards for clip in shard.clips]

    @property
    def transcripts(self) -> list[Sequence[Word]]:
        return [words for shard in self.shards for words in shard.transcripts]

    @property
    def hours(self) -> float:
        return sum(clip.duration for clip in self.clips) / 3600

    @property
    def unknown_words(self) -> dict[str, list[str]]:
        """The words outside the lexicon, for each id that has any."""
        return {
            clip.id: found
            for clip, words in zip(self.clips, self.transcripts, strict=True)
            if (found := [word.label for word in words if word.guessed or word.is_unknown])
        }

    def frames(self) -> list[np.ndarray]:
        """Those of every clip, with the gain removed."""
        return [frames for shard in self.shards for frames in shard.load(self.store)]

    def sample(self) -> "TrainingSet":
        """As much of it as memory holds at once, which is all that Gaussians need."""
        chosen = sample([int(shard.lengths.sum()) for shard in self.shards])
        return replace(self, shards=[self.shards[index] for index in chosen])

    def only(self, chosen: np.ndarray) -> "TrainingSet":
        """The clips that `chosen` marks."""
        masks = np.split(chosen, np.cumsum([len(shard.clips) for shard in self.shards])[:-1])
        shards = [
            Shard(key, list(compress(clips, mask)), list(compress(transcripts, mask)))
            for (key, clips, transcripts), mask in zip(self.shards, masks, strict=True)
            if mask.any()
        ]
        return replace(self, shards=shards)

    def whole_clips(self) -> list[Clip]:
        """The clips with their frames. Removing the gain from those again changes nothing."""
        pairs = zip(self.clips, self.frames(), strict=True)
        clips = [clip._replace(spectrum=frames) for clip, frames in pairs]
        if not self.has_samples:
            return clips
        sounds = chain.from_iterable(shard.samples(self.store) for shard in self.shards)
        return [clip._replace(samples=sound) for clip, sound in zip(clips, sounds, strict=True)]

    def sized(self, recipe: Recipe | str) -> Recipe:
        return as_recipe(recipe).sized(self.hours, jax.device_count())

    def unheard(self, phones: Sequence[str]) -> list[str]:
        """Those phones that no transcript uses."""
        said = {one for words in self.transcripts for word in words for one in word.pronunciations}
        heard = {unstressed(label) for one in said for label in one}
        return [phone for phone in phones if phone not in heard]

    def ngram(self) -> NGram:
        """A trigram of the transcripts, over the lexicon's entries."""
        stand_ins: dict[str, list[str]] = {PAUSE: [], SPN: [UNKNOWN]}

        def entries(word: Word) -> list[str]:
            return stand_ins.get(word.pronunciations[0][0], self.lexicon.headwords(word.label))

        return train_ngram(list(chain(*map(entries, words))) for words in self.transcripts)


@dataclass(frozen=True)
class Features:
    """The first half of `prepare`: a corpus in the feature cache, with its texts as written."""

    shares: list[list[Shard]]  # Of each process.
    unusable: list[Unusable]
    frontend: Frontend
    store: Store
    has_samples: bool

    @classmethod
    def of(
        cls, utterances: Iterable[Utterance], frontend: Frontend, store: Store, keep_samples: bool
    ) -> "Features":
        clips = clips_of(utterances, keep_samples=keep_samples or frontend.needs_samples)
        cached = cache_features(map(filtering.short_enough, clips), frontend, store, keep_samples)
        return cls(*cached, frontend, store, keep_samples)

    def completed(
        self, lexicon: Lexicon | None, seed: int, effort: float, on_progress: Progress
    ) -> Lexicon:
        """The lexicon with a G2P model, or else one of the transcripts' letters."""
        if lexicon is None:
            shards = chain.from_iterable(self.shares)
            return filtering.letters(clip for shard in shards for clip in shard.clips)
        if lexicon.g2p or not any(self.shares):
            return lexicon
        return lexicon.with_guesser(seed, effort, on_progress)

    def transcribed(
        self, lexicon: Lexicon, unknown_share: float, checkpoints: Store
    ) -> TrainingSet:
        shards, unusable, known = [], list(self.unusable), dict[tuple, Word]()
        for process, share in enumerate(self.shares):
            for shard in share:
                clips, lines, others = filtering.transcribed(shard.clips, lexicon, unknown_share)
                unusable += others if process == jax.process_index() else []
                if clips:  # With one object for each spelling, a thousand hours' words are small.
                    words = [
                        [known.setdefault((one.label, *one.pronunciations), one) for one in line]
                        for line in lines
                    ]
                    shards.append(Shard(shard.key, clips, words))
        left_out = filtering.as_results(unusable)
        if not shards:
            raise filtering.nothing_usable(left_out)
        return TrainingSet(
            shards, lexicon, self.frontend, self.store, checkpoints, left_out, self.has_samples
        )


def prepare(
    utterances: Iterable[Utterance],
    lexicon: Lexicon | None = None,
    *,
    recipe: Recipe | str = "default",
    seed: int = 0,
    store: Store | None = None,
    keep_samples: bool = False,
    on_progress: Progress = no_progress,
) -> TrainingSet:
    """Compute features, and pronounce the transcripts. The arguments are those of `asr.train`.

    `train_on_encoder` needs `keep_samples`.
    """
    features = Features.of(utterances, Frontend(), {} if store is None else store, keep_samples)
    lexicon = features.completed(lexicon, seed, as_recipe(recipe).effort, on_progress)
    return features.transcribed(lexicon, filtering.UNKNOWN_SHARE, features.store)
