"""Training from audio and text alone: a Gaussian flat start, tied states, then the network."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxnn import nn
from jaxnn.acoustic import AcousticModel, Framing, Hybrid, Tree, fit_hybrid
from jaxnn.acoustic.hybrid import build_network
from jaxnn.asr.bootstrap import bootstrap
from jaxnn.asr.frontend import BANK, Clip, Frontend, hear
from jaxnn.asr.lessons import Lessons
from jaxnn.asr.model import Model, PhoneNumbers
from jaxnn.asr.phone_graphs import PAUSE, Word, look_up
from jaxnn.asr.recipes import Recipe, named_recipe
from jaxnn.asr.utterance import Progress, Result, Utterance, no_progress
from jaxnn.errors import InputError
from jaxnn.language import NGram, train_ngram
from jaxnn.language.lexicon import Lexicon, unstressed
from jaxnn.language.text import is_tag

# Given the size of a window and the number of units, a network from [batch, steps, window] to
# [batch, steps, units], less any steps at the two ends that it needs as context.
NetworkMaker = Callable[[int, int], nn.Network]

_TDNN_STRIDE = 3
_OWN_MARGIN = 12  # The context given to a user's network that pads its own input.


class Training(NamedTuple):
    model: Model
    left_out: list[Result]  # The utterances that could not be used, each with its reason.
    hours: float  # Of the speech that was used.
    unheard_phones: list[str]  # Of the lexicon. The model knows nothing of their sound.


def train(
    utterances: Iterable[Utterance],
    lexicon: Lexicon | None = None,
    *,
    recipe: Recipe | str = "default",
    network: NetworkMaker | None = None,
    seed: int = 0,
    on_progress: Progress = no_progress,
) -> Training:
    """Train a model on transcribed utterances. Without a lexicon, letters are the phones.

    `network` replaces the recipe's own network, and is run on the recipe's windows.
    """
    recipe = named_recipe(recipe) if isinstance(recipe, str) else recipe
    if network and recipe.acoustic_model == "gmm":
        raise InputError("a recipe that trains a GMM has no use for a network")
    failures: dict[int, Result] = {}
    clips = hear(utterances, failures)
    if lexicon is None:
        tokens = (token for clip in clips for token in (clip.text or "").split())
        lexicon = Lexicon.from_letters(token for token in tokens if not is_tag(token))
    clips, transcripts = _usable(clips, lexicon, failures)
    left_out = [failures[number] for number in sorted(failures)]
    if not clips:
        cause = f": {left_out[0].id}: {left_out[0].reason}" if left_out else ""
        raise InputError(f"none of the {len(left_out)} utterances can be trained on{cause}")

    hours = sum(clip.duration for clip in clips) / 3600
    recipe, phones, frontend = recipe.sized(hours), tuple(lexicon.phones), Frontend.fit(clips)
    sequences = [clip.frames for clip in frontend.normalise(clips)]
    del clips
    monophones = Lessons(
        sequences, transcripts, PhoneNumbers(phones), Tree.monophones(len(phones) + 1)
    )
    lessons, gmm, units = bootstrap(monophones, recipe, on_progress)
    acoustic: AcousticModel = gmm
    if recipe.acoustic_model != "gmm":
        assert recipe.epochs
        acoustic = fit_hybrid(
            _untrained(recipe, network, gmm.log_priors, seed),
            sequences,
            units,
            epochs=recipe.epochs,
            learning_rate=recipe.learning_rate,
            augmentation=recipe.augmentation,
            realign=lambda hybrid: lessons.units(lessons.align(hybrid)),
            realignments=recipe.realignments,
            seed=seed,
            on_progress=partial(on_progress, "Training the network"),
        )
    model = Model(
        frontend,
        phones,
        lessons.tree,
        acoustic,
        lexicon,
        _ngram(transcripts, lexicon),
        recipe.acoustic_scale,
        recipe.word_weight,
    )
    said = {sounds for words in transcripts for word in words for sounds in word.pronunciations}
    heard = {unstressed(label) for sounds in said for label in sounds}
    return Training(model, left_out, hours, [phone for phone in phones if phone not in heard])


def _usable(
    clips: Sequence[Clip], lexicon: Lexicon, failures: dict[int, Result]
) -> tuple[list[Clip], list[list[Word]]]:
    usable, transcripts = [], []
    for clip in clips:
        try:
            transcripts.append(look_up(clip.text, lexicon, len(clip.frames)))
            usable.append(clip)
        except InputError as error:
            failures[clip.number] = Result.failure(clip.id, error)
    return usable, transcripts


def _untrained(
    recipe: Recipe, make: NetworkMaker | None, log_priors: np.ndarray, seed: int
) -> Hybrid:
    inputs, units = (2 * recipe.context + 1) * BANK.num_bins, len(log_priors)
    architecture: dict[str, object] = {"kind": recipe.acoustic_model}
    if recipe.acoustic_model == "tdnn":
        dilations = [min(3, 1 + layer // 2) for layer in range(recipe.depth)]
        architecture |= {"sizes": [inputs, recipe.width, units], "dilations": dilations}
        architecture |= {"bottleneck": 128}
    else:
        architecture |= {"sizes": [inputs, *[recipe.width] * recipe.depth, units]}
    architecture |= {"activation": recipe.activation}
    network = make(inputs, units) if make else build_network(architecture)
    params = network.init(jax.random.key(seed))

    probe = jax.ShapeDtypeStruct((1, 256, inputs), np.float32)
    shape = jax.eval_shape(network.apply, params, probe).shape
    if len(shape) != 3 or shape[2] != units or shape[1] % 2 or not 128 < shape[1] <= 256:
        raise InputError(
            f"the network must map {list(probe.shape)} to [1, 256, {units}], less an equal "
            f"margin of steps at each end, but it gives {list(shape)}"
        )
    margin = (256 - shape[1]) // 2 or (_OWN_MARGIN if make else 0)
    framing = Framing(
        recipe.context, _TDNN_STRIDE if recipe.acoustic_model == "tdnn" else 1, margin
    )
    return Hybrid(network, params, framing, log_priors, None if make else architecture)


def _ngram(transcripts: Sequence[Sequence[Word]], lexicon: Lexicon) -> NGram:
    spoken = [[w.label for w in words if w.pronunciations[0] != (PAUSE,)] for words in transcripts]
    return train_ngram(
        [[head for token in tokens for head in lexicon.headwords(token)] for tokens in spoken]
    )
