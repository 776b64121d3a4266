"""Training from audio and text alone: a Gaussian flat start, tied states, then the network."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

import jaxnn
from jaxnn.acoustic import Gmm, Hybrid, Store, Tree
from jaxnn.acoustic.gmm import observations
from jaxnn.acoustic.mixtures import tune_mixtures
from jaxnn.asr import networks
from jaxnn.asr.bootstrap import bootstrap
from jaxnn.asr.checkpoints import Checkpoints, digest, from_every_process
from jaxnn.asr.course import Course, units_of
from jaxnn.asr.frontend import BANK, Clip, Frontend, listen
from jaxnn.asr.model import Model, PhoneNumbers
from jaxnn.asr.networks import NetworkMaker
from jaxnn.asr.phone_graphs import BABBLE, PAUSE, Word, look_up_all
from jaxnn.asr.portions import Portion, stow
from jaxnn.asr.recipes import Recipe, as_recipe
from jaxnn.asr.transcripts import Transcripts
from jaxnn.asr.utterance import Progress, Result, Utterance, no_progress
from jaxnn.errors import InputError
from jaxnn.language import UNKNOWN, NGram, train_ngram
from jaxnn.language.lexicon import Lexicon
from jaxnn.language.phones import unstressed
from jaxnn.language.text import is_tag, tokens_of
from jaxnn.machine import one_blas_thread, release_memory

_UNKNOWN_SHARE = 0.2  # With more unknown words than this, too little holds an alignment in place.
_LONGEST_MINUTES = 10  # The work of a flat start grows with the square of an utterance's length.
_FINE_TUNING = 0.3  # Of the recipe's epochs and of its learning rate.


class Training(NamedTuple):
    model: Model
    left_out: list[Result]  # The utterances that could not be used, each with its reason.
    hours: float  # Of the speech that was used.
    unknown_words: dict[str, list[str]]  # Outside the lexicon, by id. Most were guessed.
    unheard_phones: list[str]  # Of the lexicon. The model knows nothing of their sound.


@one_blas_thread()
def train(
    utterances: Iterable[Utterance],
    lexicon: Lexicon | None = None,
    *,
    recipe: Recipe | str = "default",
    network: NetworkMaker | None = None,
    init: Model | None = None,
    seed: int = 0,
    store: Store | None = None,
    on_progress: Progress = no_progress,
) -> Training:
    """Train a model on transcribed utterances. Without a lexicon, letters are the phones.

    Args:
        network: Replaces the recipe's own network, and is run on the recipe's windows.
        init: A model to fine-tune. It keeps its phones, units and kind, and `lexicon` adds to its
            words.
        store: Where to keep frames and checkpoints; by default, in memory. With an `io.Workspace`,
            the corpus may be larger than memory, and a run resumes from one that had the same
            inputs. Under `jax.distributed`, each process passes
            its own share of the utterances, and all pass the same workspace.
    """
    recipe, store = as_recipe(recipe), {} if store is None else store
    if network and (init or recipe.scorer == "gmm"):
        raise InputError("a GMM or a model to fine-tune has no use for another network")
    init = init and init.with_lexicon(lexicon)
    own = network and networks.described(recipe, network, BANK.num_bins, seed)
    failures: dict[int, Result] = {}
    shares = stow(_short(listen(utterances, failures), failures), store)
    keys = [[portion.key for portion in share] for share in shares]
    identity = digest(
        jaxnn.__version__, keys, init or lexicon, recipe, own, seed, jax.device_count()
    )
    checkpoints = Checkpoints(store, identity)
    resuming = "first" in checkpoints
    from_every_process()  # So that all have looked before one writes.
    first = checkpoints["first"] if resuming else init
    lexicon = first.lexicon if first else lexicon or _letters(shares)
    if any(shares) and not (first or lexicon.guesser):
        lexicon = lexicon.with_guesser(seed, recipe.effort, on_progress)

    tolerance = _UNKNOWN_SHARE if init is None or BABBLE in init.phones else 0
    course = Course(_usable(shares, lexicon, tolerance, failures), checkpoints, on_progress)
    left_out = [failures[number] for number in sorted(failures)]
    if not course.portions:
        raise nothing_usable(left_out)
    unknown = {
        clip.id: found
        for portion in course.portions
        for clip, words in zip(portion.clips, portion.transcripts, strict=True)
        if (found := [word.label for word in words if word.guessed or word.is_unknown])
    }
    if init:
        return Training(
            _fine_tuned(init, course, recipe, seed), left_out, course.hours, unknown, []
        )

    babbles = any(word.is_unknown for words in course.transcripts for word in words)
    recipe, phones = (
        recipe.sized(course.hours, jax.device_count()),
        (*lexicon.phones, *[BABBLE] * babbles),
    )
    model = first or _first_model(course, lexicon, phones, recipe)
    if recipe.scorer != "gmm":
        release_memory()
        model = _with_network(model, course, recipe, network, seed)
    said = {
        sounds for words in course.transcripts for word in words for sounds in word.pronunciations
    }
    heard = {unstressed(label) for sounds in said for label in sounds}
    unheard = [phone for phone in phones if phone not in heard]
    return Training(model, left_out, course.hours, unknown, unheard)


def nothing_usable(failures: Sequence[Result]) -> InputError:
    example = f"; for example {failures[0].id}: {failures[0].reason}" if failures else ""
    return InputError(f"there is no utterance to train on{example}")


def _short(clips: Iterable[Clip], failures: dict[int, Result]) -> Iterator[Clip]:
    reason = f"over {_LONGEST_MINUTES} minutes long: mark its utterances in a TextGrid, or cut it"
    for clip in clips:
        if clip.duration > 60 * _LONGEST_MINUTES:
            failures[clip.number] = Result.failure(clip.id, reason)
        else:
            yield clip


def _letters(shares: Sequence[Sequence[Portion]]) -> Lexicon:
    texts = (clip.text or "" for share in shares for portion in share for clip in portion.clips)
    return Lexicon.from_letters(one for text in texts for one in tokens_of(text) if not is_tag(one))


def _usable(
    shares: Sequence[Sequence[Portion]],
    lexicon: Lexicon,
    tolerance: float,
    failures: dict[int, Result],
) -> list[Portion]:
    """The clips that can be aligned, with their words. This process's others go to `failures`."""
    usable, known = [], dict[str, Word]()
    for process, share in enumerate(shares):
        for portion in share:
            own = failures if process == jax.process_index() else {}
            clips, transcripts = look_up_all(portion.clips, lexicon, own, tolerance)
            if clips:  # With one object for each spelling, a thousand hours' words are small.
                words = [[known.setdefault(one.label, one) for one in line] for line in transcripts]
                usable.append(Portion(portion.key, clips, words))
    return usable


def _first_model(
    course: Course, lexicon: Lexicon, phones: tuple[str, ...], recipe: Recipe
) -> Model:
    """A whole model with a GMM as its scorer, trained on a sample of the corpus."""
    sample, ngram = course.sample(), _ngram(course.transcripts, lexicon)
    clips = list(sample.clips())
    frontend = Frontend.fit(clips)
    clips = frontend.normalise(clips)
    plain = [clip.frames for clip in clips]
    graphs = Transcripts(sample.transcripts, PhoneNumbers(phones), Tree.monophones(len(phones) + 1))
    found = bootstrap(
        graphs, plain, frontend.adaptable(clips), frontend.num_bins, recipe, course.on_progress
    )
    if jax.process_index() == 0:  # The others' work may differ in its rounding.
        sample.keep(plain, found.sequences, found.units)
        course.checkpoints["first"] = Model(
            frontend=frontend,
            phones=phones,
            tree=found.transcripts.tree,
            acoustic=found.gmm,
            adapter=found.adapter,
            placer=found.placer,
            lexicon=lexicon,
            language_model=ngram,
            acoustic_scale=recipe.acoustic_scale,
            word_weight=recipe.word_weight,
        )
    from_every_process()
    return course.checkpoints["first"]


def _with_network(
    first: Model, course: Course, recipe: Recipe, network: NetworkMaker | None, seed: int
) -> Model:
    assert isinstance(first.acoustic, Gmm)
    hybrid = networks.fit(
        networks.untrained(recipe, network, BANK.num_bins, first.tree.num_units, seed),
        course.aligned(first),
        recipe,
        seed,
        course.on_progress,
        realign=partial(course.realigned, first) if recipe.realignment else None,
        checkpoints=course.checkpoints,
    )
    return replace(
        first,
        acoustic=hybrid if recipe.scorer == "network" else _tandem(first, hybrid, course, recipe),
        second_opinion=(first.acoustic, recipe.gmm_weight) if recipe.gmm_weight else None,
    )


def _tandem(first: Model, hybrid: Hybrid, course: Course, recipe: Recipe) -> Gmm:
    """A GMM on the network's features."""
    assert recipe.gaussians and recipe.scorer in ("tandem", "bottleneck")
    sample = course.sample()
    sequences = [rows for lesson in sample.aligned(first) for rows in lesson.sequences()]
    seen = np.concatenate(observations(sequences, hybrid, recipe.scorer))
    units = units_of(first, hybrid, sample.transcripts, sequences)
    gmm = Gmm.fit(seen, np.concatenate(units), first.tree.num_units, recipe.gaussians)
    return replace(gmm, network=hybrid, feature_kind=recipe.scorer)


def _fine_tuned(init: Model, course: Course, recipe: Recipe, seed: int) -> Model:
    sample, acoustic = course.sample().aligned(init), init.acoustic

    def tuned_gmm(gmm: Gmm) -> Gmm:
        sequences = [rows for lesson in sample for rows in lesson.sequences()]
        seen = np.concatenate(observations(sequences, gmm.network, gmm.feature_kind))
        units = np.concatenate([lesson.units() for lesson in sample])
        return replace(gmm, mixtures=tune_mixtures(gmm.mixtures, seen, units))

    if isinstance(acoustic, Gmm):
        acoustic = tuned_gmm(acoustic)
    else:
        assert isinstance(acoustic, Hybrid)
        sized = recipe.sized(course.hours, jax.device_count())
        epochs = recipe.epochs or int(np.ceil(_FINE_TUNING * (sized.epochs or 1)))
        gentle = replace(sized, epochs=epochs, learning_rate=_FINE_TUNING * recipe.learning_rate)
        if acoustic.stride == 1:  # The MMI loss is scaled for a TDNN's steps.
            gentle = replace(gentle, mmi=0.0)
        tuned = networks.fit(
            acoustic,
            course.aligned(init),
            gentle,
            seed,
            course.on_progress,
            checkpoints=course.checkpoints,
        )
        acoustic = _between(acoustic, tuned, (course.hours + 0.5) / (course.hours + 1))
    ngram = init.language_model.with_words(_ngram(course.transcripts, init.lexicon).words)
    second = init.second_opinion and (tuned_gmm(init.second_opinion[0]), init.second_opinion[1])
    return replace(init, acoustic=acoustic, language_model=ngram, second_opinion=second)


def _between(old: Hybrid, new: Hybrid, share: float) -> Hybrid:
    """A network part of the way to a tuned one has most of its gain, and forgets far less."""
    params = jax.tree.map(
        lambda a, b: (a + share * (b - a)).astype(a.dtype), old.params, new.params
    )
    # It still remembers units that the new speech lacks, so the priors must too.
    log_priors = np.logaddexp(old.log_priors, new.log_priors) - np.float32(np.log(2))
    return replace(new, params=params, log_priors=log_priors)


def _ngram(transcripts: Sequence[Sequence[Word]], lexicon: Lexicon) -> NGram:
    def entries(word: Word) -> list[str]:
        stand_ins: dict[str, list[str]] = {PAUSE: [], BABBLE: [UNKNOWN]}
        return stand_ins.get(word.pronunciations[0][0], lexicon.headwords(word.label))

    return train_ngram([[one for word in words for one in entries(word)] for words in transcripts])
