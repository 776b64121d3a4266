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
from jaxnn.asr.model import Model, PhoneNumbers
from jaxnn.asr.phone_graphs import BABBLE, PAUSE, Word, look_up
from jaxnn.asr.recipes import Recipe, named_recipe
from jaxnn.asr.transcripts import Transcripts
from jaxnn.asr.utterance import Progress, Result, Utterance, no_progress
from jaxnn.errors import InputError
from jaxnn.language import UNKNOWN, NGram, train_ngram
from jaxnn.language.lexicon import Lexicon, unstressed
from jaxnn.language.text import is_tag

# Given the size of a window and the number of units, a network from [batch, steps, window] to
# [batch, steps, units], less any steps at the two ends that it needs as context.
NetworkMaker = Callable[[int, int], nn.Network]

_TDNN_STRIDE = 3
_UNKNOWN_SHARE = 0.2  # With more unknown words than this, too little holds an alignment in place.
_OWN_MARGIN = 12  # The context given to a user's network that pads its own input.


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
        raise nothing_usable(left_out)

    hours = sum(clip.duration for clip in clips) / 3600
    unknown = {
        clip.id: found
        for clip, words in zip(clips, transcripts, strict=True)
        if (found := [word.label for word in words if BABBLE in word.pronunciations[0]])
    }
    phones = (*lexicon.phones, *[BABBLE] * bool(unknown))
    recipe, frontend = recipe.sized(hours), Frontend.fit(clips)
    clips = frontend.normalise(clips)
    sequences = [clip.frames for clip in clips]
    monophones = Transcripts(transcripts, PhoneNumbers(phones), Tree.monophones(len(phones) + 1))
    graphs, gmm, adapter, adapted, units = bootstrap(
        monophones, sequences, frontend.adaptable(clips), frontend.num_bins, recipe, on_progress
    )
    acoustic: AcousticModel = gmm
    if recipe.acoustic_model != "gmm":
        assert recipe.epochs and recipe.batch
        acoustic = fit_hybrid(
            _untrained(recipe, network, gmm.log_priors, seed),
            sequences,
            units,
            adapted=adapted if adapter else None,
            epochs=recipe.epochs,
            batch_size=recipe.batch,
            learning_rate=recipe.learning_rate,
            augmentation=recipe.augmentation,
            realign=lambda hybrid: graphs.align(hybrid, adapted),
            realignments=recipe.realignments,
            seed=seed,
            on_progress=partial(on_progress, "Training the network"),
        )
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
    )
    said = {sounds for words in transcripts for word in words for sounds in word.pronunciations}
    heard = {unstressed(label) for sounds in said for label in sounds}
    return Training(
        model, left_out, hours, unknown, [phone for phone in phones if phone not in heard]
    )


def nothing_usable(failures: Sequence[Result]) -> InputError:
    example = f"; for example {failures[0].id}: {failures[0].reason}" if failures else ""
    return InputError(f"there is no utterance to train on{example}")


def _usable(
    clips: Sequence[Clip], lexicon: Lexicon, failures: dict[int, Result]
) -> tuple[list[Clip], list[list[Word]]]:
    usable, transcripts = [], []
    for clip in clips:
        try:
            transcripts.append(look_up(clip.text, lexicon, len(clip.frames), _UNKNOWN_SHARE))
            usable.append(clip)
        except InputError as error:
            failures[clip.number] = Result.failure(clip.id, error)
    return usable, transcripts


def _untrained(
    recipe: Recipe, make: NetworkMaker | None, log_priors: np.ndarray, seed: int
) -> Hybrid:
    assert recipe.depth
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
    def entries(word: Word) -> list[str]:
        first = word.pronunciations[0][0]
        return (
            []
            if first == PAUSE
            else [UNKNOWN]
            if first == BABBLE
            else lexicon.headwords(word.label)
        )

    return train_ngram(
        [[entry for word in words for entry in entries(word)] for words in transcripts]
    )
