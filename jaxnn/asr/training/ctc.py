"""The `ctc` recipe: one network from frames to letters or phones, with no Gaussians before it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from jaxnn.acoustic import Ctc, CtcModel, EncoderFrontend, Frontend, Hybrid
from jaxnn.acoustic.ctc_fitting import BLANK, Transcribed, fit_ctc, steps_needed
from jaxnn.acoustic.optimisation import OnRound
from jaxnn.asr.align.ctc_refiner import CtcRefiner
from jaxnn.asr.graphs.words import Word
from jaxnn.asr.model import Model
from jaxnn.asr.results import Progress, Result
from jaxnn.asr.training import filtering
from jaxnn.asr.training.data import TrainingSet
from jaxnn.asr.training.encoding import Encoded, fit_frontend
from jaxnn.asr.training.monitor import Monitor
from jaxnn.asr.training.networks import NetworkMaker, changes, untrained, with_scorer
from jaxnn.asr.training.recipes import Recipe
from jaxnn.asr.training.shards import Shard
from jaxnn.language.lexicon import Lexicon
from jaxnn.pretrained.encoders import Encoder

_LONGEST_SECONDS = 40  # Every row of a batch is as long as the longest utterance.


def start(
    data: TrainingSet,
    recipe: Recipe,
    network: NetworkMaker | None,
    encoder: Encoder | None,
    seed: int,
    on_progress: Progress,
) -> Model:
    """A whole model whose network is still random. `recipe` has its sizes."""
    topology, sample = _topology(data.lexicon), data.sample()
    frontend: Frontend | EncoderFrontend
    if encoder:
        frontend = fit_frontend(data, encoder, recipe.encoder_layer, on_progress)
    else:
        frontend = data.frontend.fit(sample.clips, sample.frames())
    hybrid = untrained(recipe, network, frontend.dim, topology.num_units, seed)
    acoustic = CtcModel(frontend, hybrid, topology, recipe.acoustic_scale)
    return Model(acoustic, data.lexicon, data.ngram(), recipe.word_weight, CtcRefiner())


def trainable(data: TrainingSet, model: Model) -> TrainingSet:
    """For a CTC model, without the utterances that are too long, or too short for their tokens."""
    if not isinstance(acoustic := model.acoustic, CtcModel):
        return data

    def problem(seconds: float, frames: int, words: Sequence[Word]) -> str:
        if seconds > _LONGEST_SECONDS:
            return f"over {_LONGEST_SECONDS} s, which is too long for CTC: cut it into utterances"
        if steps_needed(_tokens(words, acoustic.topology)) > frames // acoustic.scorer.stride:
            return f"too short for its words, at one token in {1000 * acoustic.frame_shift:.0f} ms"
        return ""

    pairs = zip(data.clips, data.transcripts, strict=True)
    found = [(clip.id, problem(clip.duration, len(clip.spectrum), words)) for clip, words in pairs]
    left_out = [*data.left_out, *(Result.failure(name, why) for name, why in found if why)]
    kept = data.only(np.array([not why for _, why in found]))
    if not kept.shards:
        raise filtering.nothing_usable(left_out[::-1])
    return replace(kept, left_out=left_out)


def trained(
    data: TrainingSet,
    model: Model,
    recipe: Recipe,
    seed: int,
    on_progress: Progress,
    monitor: Monitor,
) -> Model:
    """`model` after `fit_ctc`, with the settings of a recipe whose sizes are set."""
    on_round = monitor.watching(partial(with_scorer, model))
    return with_scorer(model, fit(data, model, recipe, seed, on_progress, on_round))


def fit(
    data: TrainingSet,
    model: Model,
    recipe: Recipe,
    seed: int,
    on_progress: Progress,
    on_round: OnRound,
) -> Hybrid:
    acoustic = model.acoustic
    assert isinstance(acoustic, CtcModel) and recipe.epochs and recipe.batch

    return fit_ctc(
        acoustic.scorer,
        _transcribed(data, acoustic, recipe, seed, on_progress),
        epochs=recipe.epochs,
        batch_size=recipe.batch,
        learning_rate=recipe.learning_rate,
        **changes(recipe),
        checkpoints=data.checkpoints,
        seed=seed,
        on_progress=partial(on_progress, "Training the network"),
        on_round=on_round,
    )


def _transcribed(
    data: TrainingSet, acoustic: CtcModel, recipe: Recipe, seed: int, on_progress: Progress
) -> list[Transcribed]:
    """Each shard and, with an encoder, each copy of it."""
    frontend, topology = acoustic.frontend, acoustic.topology
    pairs = [(one, [_tokens(words, topology) for words in one.transcripts]) for one in data.shards]
    if isinstance(frontend, Frontend):

        def frames(shard: Shard) -> list[np.ndarray]:
            return frontend.remove_mean(shard.clips, shard.load(data.store))

        return [Transcribed(one.lengths, partial(frames, one), tokens) for one, tokens in pairs]
    copies = recipe.copies or 0
    encoded = Encoded(data, frontend, copies, recipe.noise, seed=seed).compute(on_progress)
    return [
        Transcribed(encoded.lengths(one, copy), partial(encoded.frames, one, copy), tokens)
        for copy in range(copies + 1)
        for one, tokens in pairs
    ]


def _topology(lexicon: Lexicon) -> Ctc:
    """Letters get a token between words, so that the decoder can spell words that it lacks."""
    if lexicon.letters:
        return Ctc(("<blank>", "<space>", *sorted(lexicon.symbols)), BLANK, delimiter=1)
    return Ctc(("<blank>", *sorted(lexicon.symbols)), BLANK)


def _tokens(words: Sequence[Word], topology: Ctc) -> np.ndarray:
    """The first pronunciation of each word, and then any delimiter. Noises have no token."""
    end = [] if topology.delimiter is None else [topology.delimiter]
    spelt = [
        [*(topology.numbers[label] for label in word.pronunciations[0]), *end]
        for word in words
        if not word.is_noise
    ]
    return np.array([token for word in spelt for token in word], np.int32)
