"""Training from audio and text alone: a Gaussian flat start, tied states, then the network."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxnn.acoustic import AcousticModel, Gmm, Hybrid, Tree
from jaxnn.acoustic.gmm import observations
from jaxnn.acoustic.mixtures import tune_mixtures
from jaxnn.asr import networks
from jaxnn.asr.bootstrap import bootstrap
from jaxnn.asr.frontend import BANK, Clip, Frontend, hear
from jaxnn.asr.model import Model, PhoneNumbers
from jaxnn.asr.networks import NetworkMaker
from jaxnn.asr.phone_graphs import BABBLE, PAUSE, Word, look_up_all
from jaxnn.asr.recipes import Recipe, as_recipe
from jaxnn.asr.transcripts import Transcripts
from jaxnn.asr.utterance import Progress, Result, Utterance, no_progress
from jaxnn.errors import InputError
from jaxnn.language import UNKNOWN, NGram, train_ngram
from jaxnn.language.lexicon import Lexicon, unstressed
from jaxnn.language.text import is_tag, tokens_of

_UNKNOWN_SHARE = 0.2  # With more unknown words than this, too little holds an alignment in place.
_FINE_TUNING = 0.3  # Of the recipe's epochs and of its learning rate.


class Training(NamedTuple):
    model: Model
    left_out: list[Result]  # The utterances that could not be used, each with its reason.
    hours: float  # Of the speech that was used.
    unknown_words: dict[str, list[str]]  # By id, for the utterances that were used despite them.
    unheard_phones: list[str]  # Of the lexicon. The model knows nothing of their sound.


def train(
    utterances: Iterable[Utterance],
    lexicon: Lexicon | None = None,
    *,
    recipe: Recipe | str = "default",
    network: NetworkMaker | None = None,
    init: Model | None = None,
    seed: int = 0,
    on_progress: Progress = no_progress,
) -> Training:
    """Train a model on transcribed utterances. Without a lexicon, letters are the phones.

    `network` replaces the recipe's own network, and is run on the recipe's windows. `init` is a
    model to fine-tune: it keeps its phones, units and kind, and `lexicon` adds to its words.
    """
    recipe = as_recipe(recipe)
    if network and (init or recipe.scorer == "gmm"):
        raise InputError("a GMM or a model to fine-tune has no use for another network")
    init = init and init.with_lexicon(lexicon)
    failures: dict[int, Result] = {}
    clips = hear(utterances, failures)
    if init:
        lexicon = init.lexicon
    elif lexicon is None:
        tokens = (token for clip in clips for token in tokens_of(clip.text or ""))
        lexicon = Lexicon.from_letters(token for token in tokens if not is_tag(token))
    tolerance = _UNKNOWN_SHARE if init is None or BABBLE in init.phones else 0
    clips, transcripts = look_up_all(clips, lexicon, failures, tolerance)
    left_out = [failures[number] for number in sorted(failures)]
    if not clips:
        raise nothing_usable(left_out)

    hours = sum(clip.duration for clip in clips) / 3600
    unknown = {
        clip.id: found
        for clip, words in zip(clips, transcripts, strict=True)
        if (found := [word.label for word in words if BABBLE in word.pronunciations[0]])
    }
    if init:
        model = _fine_tuned(init, clips, transcripts, recipe, hours, seed, on_progress)
        return Training(model, left_out, hours, unknown, [])
    phones = (*lexicon.phones, *[BABBLE] * bool(unknown))
    graphs = Transcripts(transcripts, PhoneNumbers(phones), Tree.monophones(len(phones) + 1))
    recipe, frontend = recipe.sized(hours), Frontend.fit(clips)
    clips = frontend.normalise(clips)
    plain = [clip.frames for clip in clips]
    graphs, gmm, adapter, sequences, units = bootstrap(
        graphs, plain, frontend.adaptable(clips), frontend.num_bins, recipe, on_progress
    )
    acoustic: AcousticModel = gmm
    if recipe.scorer != "gmm":
        hybrid = networks.untrained(recipe, network, BANK.num_bins, graphs.tree.num_units, seed)
        realign = partial(graphs.align, sequences=sequences) if recipe.realignment else None
        adapted = sequences if adapter else None
        acoustic = hybrid = networks.fit(
            hybrid, plain, units, recipe, seed, on_progress, adapted=adapted, realign=realign
        )
        if recipe.scorer != "network":
            acoustic = _tandem(hybrid, graphs, sequences, recipe)
    model = Model(
        frontend=frontend,
        phones=phones,
        tree=graphs.tree,
        acoustic=acoustic,
        adapter=adapter,
        lexicon=lexicon,
        language_model=_ngram(transcripts, lexicon),
        acoustic_scale=recipe.acoustic_scale,
        word_weight=recipe.word_weight,
        second_opinion=(gmm, recipe.gmm_weight) if recipe.gmm_weight else None,
    )
    said = {sounds for words in transcripts for word in words for sounds in word.pronunciations}
    heard = {unstressed(label) for sounds in said for label in sounds}
    unheard = [phone for phone in phones if phone not in heard]
    return Training(model, left_out, hours, unknown, unheard)


def nothing_usable(failures: Sequence[Result]) -> InputError:
    example = f"; for example {failures[0].id}: {failures[0].reason}" if failures else ""
    return InputError(f"there is no utterance to train on{example}")


def _tandem(
    hybrid: Hybrid, graphs: Transcripts, sequences: Sequence[np.ndarray], recipe: Recipe
) -> Gmm:
    """A GMM on the network's features."""
    assert recipe.gaussians and recipe.scorer in ("tandem", "bottleneck")
    seen = np.concatenate(observations(sequences, hybrid, recipe.scorer))
    units = np.concatenate(graphs.align(hybrid, sequences))
    gmm = Gmm.fit(seen, units, graphs.tree.num_units, recipe.gaussians)
    return replace(gmm, network=hybrid, feature_kind=recipe.scorer)


def _fine_tuned(
    init: Model,
    clips: Sequence[Clip],
    transcripts: Sequence[Sequence[Word]],
    recipe: Recipe,
    hours: float,
    seed: int,
    on_progress: Progress,
) -> Model:
    graphs, acoustic = Transcripts(transcripts, init.phone_numbers, init.tree), init.acoustic
    adapted = [clip.frames for clip in init.prepare(clips, on_progress)]
    units = graphs.align(acoustic, adapted)

    def tuned_gmm(gmm: Gmm) -> Gmm:
        seen = np.concatenate(observations(adapted, gmm.network, gmm.feature_kind))
        return replace(gmm, mixtures=tune_mixtures(gmm.mixtures, seen, np.concatenate(units)))

    if isinstance(acoustic, Gmm):
        acoustic = tuned_gmm(acoustic)
    else:
        assert isinstance(acoustic, Hybrid)
        sized = recipe.sized(hours)
        epochs = recipe.epochs or int(np.ceil(_FINE_TUNING * (sized.epochs or 1)))
        gentle = replace(sized, epochs=epochs, learning_rate=_FINE_TUNING * recipe.learning_rate)
        plain = [clip.frames for clip in init.frontend.normalise(clips)]
        tuned = networks.fit(acoustic, plain, units, gentle, seed, on_progress, adapted=adapted)
        # The network still remembers units that the new speech lacks, so the priors must too.
        log_priors = np.logaddexp(tuned.log_priors, acoustic.log_priors) - np.float32(np.log(2))
        acoustic = replace(tuned, log_priors=log_priors)
    ngram = init.language_model.with_words(_ngram(transcripts, init.lexicon).words)
    second = init.second_opinion and (tuned_gmm(init.second_opinion[0]), init.second_opinion[1])
    return replace(init, acoustic=acoustic, language_model=ngram, second_opinion=second)


def _ngram(transcripts: Sequence[Sequence[Word]], lexicon: Lexicon) -> NGram:
    def entries(word: Word) -> list[str]:
        stand_ins: dict[str, list[str]] = {PAUSE: [], BABBLE: [UNKNOWN]}
        return stand_ins.get(word.pronunciations[0][0], lexicon.headwords(word.label))

    return train_ngram([[one for word in words for one in entries(word)] for words in transcripts])
