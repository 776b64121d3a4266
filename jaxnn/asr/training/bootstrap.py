"""From transcripts alone to tied states, adaptation and an alignment, by way of Gaussians."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxnn.acoustic import Adapter, Gmm, Tree, grow_tree, lessons
from jaxnn.acoustic.gmm import NUM_CEPSTRA, cepstra_of
from jaxnn.acoustic.tree import SILENCE
from jaxnn.asr.placer import Placer, trust_for
from jaxnn.asr.placer.chains import Segments
from jaxnn.asr.recipes import Recipe
from jaxnn.asr.results import Progress
from jaxnn.asr.training.transcripts import Transcripts

# The Gaussians of a unit at each pass. Single ones share a variance, since an alignment that is
# still poor would otherwise let a few broad states swallow their neighbours.
_MONOPHONE_PASSES = (1, 1, 1, 1, 1, 1, 1, 1, 2, 4)
_FLAT_START_FRAMES = 250_000  # Monophones learn nothing from more.


class Bootstrapped(NamedTuple):
    transcripts: Transcripts  # Over the final tree.
    gmm: Gmm
    adapter: Adapter | None
    sequences: Sequence[np.ndarray]  # Adapted, if there is an adapter.
    units: list[np.ndarray]  # The unit of each frame.
    placer: Placer


def bootstrap(
    transcripts: Transcripts,
    sequences: Sequence[np.ndarray],
    speakers: Sequence[Sequence[int]],
    num_bins: int,
    recipe: Recipe,
    on_progress: Progress,
) -> Bootstrapped:
    """`transcripts` is over a monophone tree, and `speakers` groups the sequences to adapt."""
    assert recipe.units and recipe.gaussians
    plain, sample = sequences, _sample(transcripts, sequences)
    few = replace(transcripts, words=[transcripts.words[index] for index in sample])
    few = transcripts if len(sample) == len(plain) else few  # Which keeps its graphs.
    gmm = _flat_start(few, [plain[index] for index in sample], on_progress)
    paths = transcripts.paths(gmm, sequences, partial(on_progress, "Aligning monophones"))

    sizes = [2**power for power in range(1, recipe.gaussians.bit_length())] or [1]
    report = partial(on_progress, "Training Gaussians")
    report(0, len(sizes) + 2)
    seen, contexts = _observed(sequences), transcripts.contexts(paths)
    if recipe.triphones and recipe.units > transcripts.tree.num_units:
        num_phones = len(transcripts.tree.roots)
        tree = grow_tree(np.concatenate(contexts), seen, num_phones, max_units=recipe.units)
        transcripts = replace(transcripts, tree=tree)
    tree = transcripts.tree
    gmm = Gmm.fit(seen, tree.units(np.concatenate(contexts)), tree.num_units, sizes[0])
    paths = transcripts.paths(gmm, sequences)
    units = transcripts.units(paths)
    report(1, len(sizes) + 2)

    adapter, start = None, gmm
    if recipe.adaptation and speakers:
        del seen, contexts  # They are as large as the frames.
        adapter, sequences = _adapt(sequences, units, speakers, tree, num_bins)
        seen = _observed(sequences)
    for done, size in enumerate(sizes, 2):
        report(done, len(sizes) + 2)
        gmm = Gmm.fit(seen, np.concatenate(units), tree.num_units, size, start)
        start = gmm
        if recipe.scorer == "gmm" or size == sizes[-1]:
            paths = transcripts.paths(gmm, sequences)
            units = transcripts.units(paths)
    labels = sorted(transcripts.numbers, key=transcripts.numbers.__getitem__)[SILENCE + 1 :]
    alignments = [Segments(plain[at], *transcripts.phones(at, paths[at])) for at in sample]
    placer = Placer.fit(alignments, labels, trust_for(len(seen) / (1 + len(labels))))
    report(len(sizes) + 2, len(sizes) + 2)
    return Bootstrapped(transcripts, gmm, adapter, sequences, units, placer)


def _flat_start(
    transcripts: Transcripts, sequences: Sequence[np.ndarray], on_progress: Progress
) -> Gmm:
    report = partial(on_progress, "Flat start")
    report(0, len(_MONOPHONE_PASSES))
    seen, num_units = _observed(sequences), transcripts.tree.num_units
    units = transcripts.even_units(sequences)
    gmm = Gmm.fit(seen, np.concatenate(units), num_units, 1, shared_variance=True)
    for done, size in enumerate(_MONOPHONE_PASSES[1:], 2):
        units = transcripts.align(gmm, sequences)
        gmm = Gmm.fit(seen, np.concatenate(units), num_units, size, gmm, shared_variance=size == 1)
        report(done, len(_MONOPHONE_PASSES))
    return gmm


def _observed(sequences: Sequence[np.ndarray]) -> np.ndarray:
    """The cepstra of all, end to end. They are large, so they are never held twice."""
    ends = np.cumsum([len(frames) for frames in sequences])
    seen = np.empty((ends[-1], 3 * NUM_CEPSTRA), np.float32)
    for frames, end in zip(sequences, ends, strict=True):
        seen[end - len(frames) : end] = cepstra_of(frames)
    return seen


def _sample(transcripts: Transcripts, sequences: Sequence[np.ndarray]) -> list[int]:
    """Enough utterances for a flat start, and at least one for each phone."""
    chosen = lessons.sample([len(frames) for frames in sequences], _FLAT_START_FRAMES)
    homes = {
        label: index
        for index, words in enumerate(transcripts.words)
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
) -> tuple[Adapter, list[np.ndarray]]:
    own = [[sequences[index] for index in group] for group in speakers]
    alignments = [[units[index] for index in group] for group in speakers]
    silent = np.arange(tree.num_units) < tree.first_units[SILENCE + 1]
    adapter, maps = Adapter.fit(own, alignments, silent, num_bins)
    adapted = dict(enumerate(sequences))
    for group, frames, matrix in zip(speakers, own, maps, strict=True):
        adapted |= zip(group, adapter.apply(matrix, frames), strict=True)
    return adapter, list(adapted.values())
