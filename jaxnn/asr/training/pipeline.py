"""The stages of training in order, with checkpoints between them and shared among processes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

import jaxnn
from jaxnn.acoustic import Clip, CtcModel, EncoderFrontend, Examples, Frontend, Gmm, Hybrid, Store
from jaxnn.acoustic.gmm import observations
from jaxnn.asr.graphs.words import SPN
from jaxnn.asr.model import Model
from jaxnn.asr.results import Progress, Result, Score, Utterance, no_progress
from jaxnn.asr.training import ctc, held_out
from jaxnn.asr.training.alignments import align, realign, tied, trained_here
from jaxnn.asr.training.checkpoints import Checkpoints, digest, from_every_process
from jaxnn.asr.training.data import Features, TrainingSet
from jaxnn.asr.training.encoding import DIM, layers_of
from jaxnn.asr.training.filtering import UNKNOWN_SHARE
from jaxnn.asr.training.fine_tuning import fine_tuned
from jaxnn.asr.training.gaussians import flat_start, tie_states
from jaxnn.asr.training.monitor import Epoch, Monitor, Validation, validation_clips
from jaxnn.asr.training.networks import NetworkMaker, described, train_network, with_network
from jaxnn.asr.training.on_encoder import train_on_encoder
from jaxnn.asr.training.recipes import Recipe, as_recipe
from jaxnn.asr.training.transcripts import Transcripts
from jaxnn.errors import InputError
from jaxnn.language.lexicon import Lexicon
from jaxnn.machine import release_memory
from jaxnn.pretrained.encoders import Encoder

_POOR_WORD_ERROR, _FEW_HOURS = 10.0, 100.0


class Training(NamedTuple):
    model: Model
    left_out: list[Result]  # The utterances that could not be used, each with its reason.
    hours: float  # Of the speech that was used.
    unknown_words: dict[str, list[str]]  # Outside the lexicon, by id. Most were guessed.
    unheard_phones: list[str]  # Of the lexicon. The model knows nothing of their sound.
    held_out: Score | None = None  # On speech that the network did not train on, if any.
    history: Sequence[Epoch] = ()

    @property
    def would_gain_from_encoder(self) -> bool:
        """Whether it has none, has heard little speech, and is likely to make many errors."""
        plain = isinstance(trained_here(self.model).frontend, Frontend)
        poor = self.held_out.word_error > _POOR_WORD_ERROR if self.held_out else self.hours < 1
        return plain and poor and self.hours < _FEW_HOURS


def train(
    utterances: Iterable[Utterance],
    lexicon: Lexicon | None = None,
    *,
    recipe: Recipe | str = "default",
    network: NetworkMaker | None = None,
    encoder: Encoder | None = None,
    init: Model | None = None,
    valid: Iterable[Utterance] | None = None,
    seed: int = 0,
    store: Store | None = None,
    on_progress: Progress = no_progress,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> Training:
    """Train a model on transcribed utterances. Without a lexicon, letters are the phones.

    Args:
        network: Replaces the recipe's own network, and is run on the recipe's windows.
        encoder: From `io.load_encoder`. Its hidden layers are the network's input.
        init: A model to fine-tune. It keeps its phones, units and kind, and `lexicon` adds to its
            words.
        valid: Speech on which to measure the network as it trains, in place of the share that is
            held out. It has no effect on the model.
        store: Where to keep frames and checkpoints; by default, in memory. With an `io.Workspace`,
            the corpus may be larger than memory, and a run resumes from one that had the same
            inputs. Under `jax.distributed`, each process passes its own share of the utterances,
            and all pass the same workspace.
        on_epoch: Gets each record of the `history` as it is made.
    """
    recipe, store = as_recipe(recipe), {} if store is None else store
    if network and (init or recipe.scorer == "gmm"):
        raise InputError("a GMM or a model to fine-tune has no use for another network")
    init = init and init.with_lexicon(lexicon)
    frontend = trained_here(init).frontend if init else Frontend()
    recipe = _with_encoder(recipe, encoder, init)
    if not isinstance(frontend, Frontend):
        frontend = Frontend()
    has_network = isinstance(trained_here(init).scorer, Hybrid) if init else recipe.scorer != "gmm"
    if valid is not None and not has_network:
        raise InputError("validation follows a network's training, and this run trains only a GMM")
    needs_samples = frontend.needs_samples or bool(recipe.encoder)
    watched = [] if valid is None else validation_clips(valid, needs_samples)
    own = network and described(recipe, network, DIM if encoder else frontend.dim, seed)
    features = Features.of(utterances, frontend, store, keep_samples=bool(recipe.encoder))
    keys = [[shard.key for shard in share] for share in features.shares]
    identity = digest(
        jaxnn.__version__, keys, init or lexicon, recipe, own, encoder, seed, jax.device_count()
    )
    checkpoints = Checkpoints(store, identity)
    resuming = "gaussians" in checkpoints
    monitor = Monitor(checkpoints, on_epoch)
    from_every_process()  # So that all have looked before one writes.
    first = checkpoints["gaussians"] if resuming else init
    lexicon = (
        first.lexicon if first else features.completed(lexicon, seed, recipe.effort, on_progress)
    )
    has_spn = SPN in init.phones if init else recipe.scorer != "ctc"
    tolerance = UNKNOWN_SHARE if has_spn else 0
    data = features.transcribed(lexicon, tolerance, checkpoints)

    if init:
        data = ctc.trainable(data, init)
        model = fine_tuned(init, data, recipe, seed, on_progress, monitor, watched)
        unheard, score = [], None
    else:
        recipe = data.sized(recipe)
        if recipe.scorer == "ctc":
            model = ctc.start(data, recipe, network, encoder, seed, on_progress)
        else:
            model = first or _gaussians(data, recipe, on_progress)
        data = ctc.trainable(data, model)
        held = held_out.choose(data)
        if has_network:
            release_memory()
            monitor.validation = _validation(data, held, model, recipe, watched)
            options = recipe, seed, on_progress, monitor
            if isinstance(model.acoustic, CtcModel):
                model = ctc.trained(data.only(~held), model, *options)
            elif encoder:
                model = train_on_encoder(
                    data,
                    model,
                    encoder,
                    recipe=recipe,
                    network=network,
                    held=held,
                    seed=seed,
                    on_progress=on_progress,
                    monitor=monitor,
                ).model
            else:
                model = _with_network(data, held, model, network, *options)
        on_progress("Calibrating confidences", 0, 0)
        (model, score), unheard = held_out.calibrate(data, held, model), data.unheard(model.phones)
    score = None if recipe.scorer == "gmm" else score  # Gaussians train on all of the speech.
    left_out, history = list(data.left_out), monitor.history
    return Training(model, left_out, data.hours, data.unknown_words, unheard, score, history)


def _with_encoder(recipe: Recipe, encoder: Encoder | None, init: Model | None) -> Recipe:
    """The recipe, naming the encoder that this run uses, if any."""
    if init:
        frontend = trained_here(init).frontend
        own = frontend.encoder if isinstance(frontend, EncoderFrontend) else None
        if encoder and not (own and encoder.up_to(own.depth).sha256 == own.sha256):
            raise InputError("a model to fine-tune keeps its own front end, so name no encoder")
        if recipe.encoder_layer or recipe.copies or recipe.tuned_layers or (own and recipe.noise):
            raise InputError(
                "fine-tuning a model leaves its encoder, and what that hears, as it is"
            )
        encoder = own
    elif encoder and recipe.tuned_layers > (run := layers_of(encoder, recipe.encoder_layer)[-1]):
        raise InputError(f"the recipe tunes {recipe.tuned_layers} layers, but only {run} are run")
    if recipe.encoder and not encoder:
        raise InputError(f"the recipe needs `encoder=io.load_encoder({recipe.encoder!r})`")
    if not encoder and (recipe.encoder_layer or recipe.copies or recipe.tuned_layers):
        raise InputError("the recipe's encoder_layer, copies and tuned_layers need an encoder")
    return replace(recipe, encoder=encoder.name) if encoder else recipe


def _gaussians(data: TrainingSet, recipe: Recipe, on_progress: Progress) -> Model:
    model = flat_start(data, recipe=recipe, on_progress=on_progress)
    model = tie_states(data, model, recipe=recipe, on_progress=on_progress)
    if jax.process_index() == 0:  # The others' work may differ in its rounding.
        data.checkpoints["gaussians"] = model
    from_every_process()
    return data.checkpoints["gaussians"]


def _validation(
    data: TrainingSet, held: np.ndarray, start: Model, recipe: Recipe, given: Sequence[Clip]
) -> Validation | None:
    """The `given` clips, or else the held-out ones with an n-gram of the other transcripts."""
    if not (given or held.any()):
        return None
    ngram = None  # A network that only gives features to a GMM has no word error of its own.
    if recipe.scorer in ("network", "ctc"):
        ngram = start.language_model if given else data.only(~held).ngram()
    return Validation(given or data.only(held).whole_clips(), replace(start, language_model=ngram))


def _with_network(
    data: TrainingSet,
    held: np.ndarray,
    first: Model,
    network: NetworkMaker | None,
    recipe: Recipe,
    seed: int,
    on_progress: Progress,
    monitor: Monitor,
) -> Model:
    examples = align(data, first, on_progress=on_progress)

    def realigned(hybrid: Hybrid) -> list[Examples]:
        return held_out.without(realign(data, examples, first, hybrid, on_progress), held)

    model = train_network(
        held_out.without(examples, held),
        first,
        recipe=recipe,
        network=network,
        seed=seed,
        on_progress=on_progress,
        realign=realigned if recipe.realignment else None,
        checkpoints=data.checkpoints,
        on_round=monitor.watching(partial(with_network, first, recipe)),
    )
    if recipe.scorer == "network":
        return model

    # A GMM on the network's features.
    acoustic, sample = tied(model), data.sample()
    hybrid, chosen = acoustic.scorer, {shard.key for shard in sample.shards}
    assert isinstance(hybrid, Hybrid) and recipe.gaussians
    assert recipe.scorer in ("tandem", "bottleneck")
    pairs = zip(examples, data.shards, strict=True)
    sequences = [rows for one, shard in pairs if shard.key in chosen for rows in one.sequences()]
    seen = np.concatenate(observations(sequences, hybrid, recipe.scorer))
    units = Transcripts(sample.transcripts, acoustic.topology).align(hybrid, sequences)
    gmm = Gmm.fit(seen, np.concatenate(units), acoustic.topology.num_units, recipe.gaussians)
    gmm = replace(gmm, network=hybrid, feature_kind=recipe.scorer)
    return replace(model, acoustic=replace(acoustic, scorer=gmm))
