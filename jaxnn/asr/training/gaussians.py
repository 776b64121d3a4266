"""The Gaussian stages: a flat start, then tied states with adaptation and the boundary refiner."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax
import numpy as np

from jaxnn.acoustic import Fmllr, Frontend, Gmm, TiedStateModel, TiedStates, Tree, grow_tree
from jaxnn.acoustic.examples import sample as sample_of
from jaxnn.acoustic.gmm import NUM_CEPSTRA, cepstra_of
from jaxnn.acoustic.tree import SILENCE
from jaxnn.asr.align.refiner.chains import Segments
from jaxnn.asr.align.refiner.model import BoundaryRefiner, trust_for
from jaxnn.asr.graphs.words import SPN, Word
from jaxnn.asr.model import Model
from jaxnn.asr.results import Progress, no_progress
from jaxnn.asr.training.alignments import keep, tied
from jaxnn.asr.training.data import TrainingSet
from jaxnn.asr.training.probabilities import with_probabilities
from jaxnn.asr.training.recipes import Recipe, as_recipe
from jaxnn.asr.training.transcripts import Transcripts
from jaxnn.errors import InputError

# The Gaussians of a unit at each pass. Single ones share a variance, since an alignment that is
# still poor would otherwise let a few broad states swallow their neighbours.
_MONOPHONE_PASSES = (1, 1, 1, 1, 1, 1, 1, 1, 2, 4)
_FLAT_START_FRAMES = 250_000  # Monophones learn nothing from more.


def flat_start(
    data: TrainingSet, *, recipe: Recipe | str = "default", on_progress: Progress = no_progress
) -> Model:
    """A monophone GMM, from nothing but the transcripts."""
    recipe, report = as_recipe(recipe), partial(on_progress, "Flat start")
    report(0, len(_MONOPHONE_PASSES))
    has_unknown = any(word.is_unknown for words in data.transcripts for word in words)
    phones = (*data.lexicon.phones, *[SPN] * has_unknown)
    topology, sample = TiedStates(phones, Tree.monophones(len(phones) + 1)), data.sample()
    frontend = data.frontend.fit(sample.clips, sequences := sample.frames())
    sequences, words = frontend.remove_mean(sample.clips, sequences), sample.transcripts
    few = _few(words, sequences)
    transcripts = Transcripts([words[at] for at in few], topology)
    sequences = [sequences[at] for at in few]

    seen, units = _observed(sequences), transcripts.even_units(sequences)
    gmm = Gmm.fit(seen, np.concatenate(units), topology.num_units, 1, shared_variance=True)
    for done, size in enumerate(_MONOPHONE_PASSES[1:], 2):
        aligned = np.concatenate(transcripts.align(gmm, sequences))
        gmm = Gmm.fit(seen, aligned, topology.num_units, size, gmm, shared_variance=size == 1)
        report(done, len(_MONOPHONE_PASSES))
    acoustic = TiedStateModel(frontend, gmm, topology, recipe.acoustic_scale)
    return Model(acoustic, data.lexicon, data.ngram(), recipe.word_weight)


def tie_states(
    data: TrainingSet,
    model: Model,
    *,
    recipe: Recipe | str = "default",
    on_progress: Progress = no_progress,
) -> Model:
    """A triphone GMM with fMLLR, from the alignments that `model` gives.

    Its own alignments then fit the boundary refiner, and the lexicon's probabilities.
    """
    recipe, sample, start = data.sized(recipe), data.sample(), tied(model)
    assert recipe.units and recipe.gaussians
    frontend, topology = start.frontend, start.topology
    if not isinstance(frontend, Frontend):
        raise InputError("Gaussians read a filterbank, and this model reads an encoder")
    plain = sequences = frontend.remove_mean(sample.clips, sample.frames())
    transcripts = Transcripts(sample.transcripts, topology)
    paths = transcripts.paths(start.scorer, plain, partial(on_progress, "Aligning monophones"))

    sizes = [2**power for power in range(1, recipe.gaussians.bit_length())] or [1]
    report = partial(on_progress, "Training Gaussians")
    report(0, len(sizes) + 2)
    seen, contexts = _observed(plain), np.concatenate(transcripts.contexts(paths))
    num_phones = len(topology.tree.roots)
    if recipe.triphones and recipe.units > topology.tree.roots.size:
        topology = replace(
            topology, tree=grow_tree(contexts, seen, num_phones, max_units=recipe.units)
        )
        transcripts = replace(transcripts, topology=topology)
    gmm = Gmm.fit(seen, topology.tree.units(contexts), topology.num_units, sizes[0])
    paths = transcripts.paths(gmm, plain)
    units = transcripts.units(paths)
    report(1, len(sizes) + 2)

    fmllr = None
    if recipe.adaptation and (speakers := frontend.adaptable(sample.clips)):
        del seen, contexts  # They are as large as the frames.
        fmllr, sequences = _adapt(plain, units, speakers, topology.tree, frontend.num_bins)
        seen = _observed(sequences)
    for done, size in enumerate(sizes, 2):
        report(done, len(sizes) + 2)
        gmm = Gmm.fit(seen, np.concatenate(units), topology.num_units, size, gmm)
        if recipe.scorer == "gmm" or size == sizes[-1]:
            paths = transcripts.paths(gmm, sequences)
            units = transcripts.units(paths)
    few = _few(transcripts.words, plain)
    alignments = [Segments(plain[at], *transcripts.phones(at, paths[at])) for at in few]
    trust = trust_for(len(seen) / num_phones)
    refiner = BoundaryRefiner.fit(frontend, alignments, topology.phones, trust)
    report(len(sizes) + 2, len(sizes) + 2)

    acoustic = TiedStateModel(frontend, gmm, topology, recipe.acoustic_scale, fmllr)
    said = zip(transcripts.words, transcripts.sounds(paths), strict=True)
    lexicon = with_probabilities(model.lexicon, said)
    model = replace(model, acoustic=acoustic, lexicon=lexicon, refiner=refiner, calibration=None)
    if jax.process_index() == 0:  # `align` reuses this work, whose fMLLR had the transcripts.
        keep(data, model, plain, sequences, units)
    return model


def _observed(sequences: Sequence[np.ndarray]) -> np.ndarray:
    """The cepstra of all, end to end. They are large, so they are never held twice."""
    ends = np.cumsum([len(frames) for frames in sequences])
    seen = np.empty((ends[-1], 3 * NUM_CEPSTRA), np.float32)
    for frames, end in zip(sequences, ends, strict=True):
        seen[end - len(frames) : end] = cepstra_of(frames)
    return seen


def _few(transcripts: Sequence[Sequence[Word]], sequences: Sequence[np.ndarray]) -> list[int]:
    """Enough utterances for a flat start, and at least one for each phone."""
    chosen = sample_of([len(frames) for frames in sequences], _FLAT_START_FRAMES)
    homes = {
        label: index
        for index, words in enumerate(transcripts)
        for word in words
        for label in word.pronunciations[0]
    }
    return sorted({*chosen, *homes.values()})


def _adapt(
    sequences: Sequence[np.ndarray],
    units: Sequence[np.ndarray],
    speakers: Sequence[Sequence[int]],
    tree: Tree,
    num_bins: int,
) -> tuple[Fmllr, list[np.ndarray]]:
    own = [[sequences[index] for index in group] for group in speakers]
    alignments = [[units[index] for index in group] for group in speakers]
    silent = np.arange(tree.num_units) < tree.first_units[SILENCE + 1]
    fmllr, maps = Fmllr.fit(own, alignments, silent, num_bins)
    adapted = dict(enumerate(sequences))
    for group, frames, matrix in zip(speakers, own, maps, strict=True):
        adapted |= zip(group, fmllr.apply(matrix, frames), strict=True)
    return fmllr, list(adapted.values())
