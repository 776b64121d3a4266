"""Training from audio and text alone: a Gaussian flat start, tied states, then the network.

Frames go to a store (`portions`), and `intake` keeps those that can be used. Gaussians give the
tree and a first alignment (`bootstrap`), every portion is adapted and aligned (`course`), and the
network learns from them (`networks`).
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

import jaxnn
from jaxnn.acoustic import Gmm, Hybrid, Store, Tree
from jaxnn.acoustic.gmm import observations
from jaxnn.asr.frontend import BANK, Frontend, listen
from jaxnn.asr.model import Model, PhoneNumbers
from jaxnn.asr.phone_graphs import BABBLE
from jaxnn.asr.recipes import Recipe, as_recipe
from jaxnn.asr.results import Progress, Result, Utterance, no_progress
from jaxnn.asr.training import intake, networks
from jaxnn.asr.training.bootstrap import bootstrap
from jaxnn.asr.training.checkpoints import Checkpoints, digest, from_every_process
from jaxnn.asr.training.course import Course, units_of
from jaxnn.asr.training.fine_tuning import fine_tuned
from jaxnn.asr.training.networks import NetworkMaker
from jaxnn.asr.training.portions import stow
from jaxnn.asr.training.transcripts import Transcripts
from jaxnn.errors import InputError
from jaxnn.language.lexicon import Lexicon
from jaxnn.machine import one_blas_thread, release_memory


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
            inputs. Under `jax.distributed`, each process passes its own share of the utterances,
            and all pass the same workspace.
    """
    recipe, store = as_recipe(recipe), {} if store is None else store
    if network and (init or recipe.scorer == "gmm"):
        raise InputError("a GMM or a model to fine-tune has no use for another network")
    init = init and init.with_lexicon(lexicon)
    own = network and networks.described(recipe, network, BANK.num_bins, seed)
    failures: dict[int, Result] = {}
    shares = stow(intake.short(listen(utterances, failures), failures), store)
    keys = [[portion.key for portion in share] for share in shares]
    identity = digest(
        jaxnn.__version__, keys, init or lexicon, recipe, own, seed, jax.device_count()
    )
    checkpoints = Checkpoints(store, identity)
    resuming = "first" in checkpoints
    from_every_process()  # So that all have looked before one writes.
    first = checkpoints["first"] if resuming else init
    clips = (clip for share in shares for portion in share for clip in portion.clips)
    lexicon = first.lexicon if first else lexicon or intake.letters(clips)
    if any(shares) and not (first or lexicon.g2p):
        lexicon = lexicon.with_guesser(seed, recipe.effort, on_progress)

    tolerance = intake.UNKNOWN_SHARE if init is None or BABBLE in init.phones else 0
    course = Course(intake.usable(shares, lexicon, tolerance, failures), checkpoints, on_progress)
    left_out = [failures[number] for number in sorted(failures)]
    if not course.portions:
        raise intake.nothing_usable(left_out)
    if init:
        model, unheard = fine_tuned(init, course, recipe, seed), []
    else:
        recipe = recipe.sized(course.hours, jax.device_count())
        model = first or _first_model(course, lexicon, recipe)
        if recipe.scorer != "gmm":
            release_memory()
            model = _with_network(model, course, recipe, network, seed)
        unheard = course.unheard(model.phones)
    return Training(model, left_out, course.hours, course.unknown_words, unheard)


def _first_model(course: Course, lexicon: Lexicon, recipe: Recipe) -> Model:
    """A whole model with a GMM as its scorer, trained on a sample of the corpus."""
    babbles = any(word.is_unknown for words in course.transcripts for word in words)
    phones = (*lexicon.phones, *[BABBLE] * babbles)
    sample, ngram = course.sample(), course.ngram(lexicon)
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
