"""From transcripts alone to tied states and an alignment, by way of Gaussians."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxnn.acoustic import Gmm, Mixtures, fit_mixtures, grow_tree
from jaxnn.acoustic.gmm import observations
from jaxnn.acoustic.scorer import log_priors_of
from jaxnn.asr.lessons import Lessons
from jaxnn.asr.recipes import Recipe
from jaxnn.asr.utterance import Progress

# The Gaussians of a unit at each pass. The first passes share one variance, since an alignment
# that is still poor would otherwise let a few broad states swallow their neighbours.
_MONOPHONE_PASSES = (1, 1, 1, 1, 1, 1, 1, 1, 2, 4)
_FLAT_START_FRAMES = 250_000  # Monophones learn nothing from more.


class Bootstrapped(NamedTuple):
    lessons: Lessons  # Over the final tree.
    gmm: Gmm
    units: list[np.ndarray]  # The unit of each frame.


def bootstrap(lessons: Lessons, recipe: Recipe, on_progress: Progress) -> Bootstrapped:
    """`lessons` is over a monophone tree, and `recipe` has its sizes set."""
    assert recipe.units and recipe.gaussians
    gmm = _flat_start(_sample(lessons), on_progress)
    paths = lessons.align(gmm, partial(on_progress, "Aligning monophones"))
    seen = np.concatenate(observations(lessons.sequences))
    units = np.concatenate(lessons.units(paths))
    if recipe.triphones:
        contexts = lessons.contexts(paths)
        tree = grow_tree(contexts, seen, len(lessons.tree.roots), max_units=recipe.units)
        lessons, units = replace(lessons, tree=tree), tree.units(contexts)

    sizes = [2**power for power in range(recipe.gaussians.bit_length())]
    sizes = sizes[-2:] if recipe.acoustic_model != "gmm" else sizes
    mixtures = None
    for done, size in enumerate(sizes):
        on_progress("Training Gaussians", done, len(sizes))
        gmm = _fit(lessons, seen, units, mixtures, size)
        mixtures, aligned = gmm.mixtures, lessons.units(lessons.align(gmm))
        units = np.concatenate(aligned)
    on_progress("Training Gaussians", len(sizes), len(sizes))
    return Bootstrapped(lessons, _fit(lessons, seen, units, mixtures, sizes[-1]), aligned)


def _flat_start(lessons: Lessons, on_progress: Progress) -> Gmm:
    seen = np.concatenate(observations(lessons.sequences))
    units, gmm = lessons.even_units(), None
    for done, size in enumerate(_MONOPHONE_PASSES):
        on_progress("Flat start", done, len(_MONOPHONE_PASSES))
        if gmm:
            units = lessons.units(lessons.align(gmm))
        start = gmm.mixtures if gmm else None
        gmm = _fit(lessons, seen, np.concatenate(units), start, size, shared_variance=size == 1)
    on_progress("Flat start", len(_MONOPHONE_PASSES), len(_MONOPHONE_PASSES))
    assert gmm
    return gmm


def _sample(lessons: Lessons) -> Lessons:
    """Enough utterances for a flat start, and at least one for each phone."""
    lengths = np.array([len(frames) for frames in lessons.sequences])
    if lengths.sum() <= _FLAT_START_FRAMES:
        return lessons
    order = np.random.default_rng(0).permutation(len(lengths))
    chosen = set(order[: np.searchsorted(lengths[order].cumsum(), _FLAT_START_FRAMES) + 1].tolist())
    homes = {
        label: index
        for index, words in enumerate(lessons.transcripts)
        for word in words
        for label in word.pronunciations[0]
    }
    indices = sorted(chosen | set(homes.values()))
    return replace(
        lessons,
        sequences=[lessons.sequences[index] for index in indices],
        transcripts=[lessons.transcripts[index] for index in indices],
    )


def _fit(
    lessons: Lessons,
    seen: np.ndarray,
    units: np.ndarray,
    start: Mixtures | None,
    components: int,
    shared_variance: bool = False,
) -> Gmm:
    num_units = lessons.tree.num_units
    mixtures = fit_mixtures(
        seen, units, num_units, start=start, components=components, shared_variance=shared_variance
    )
    return Gmm(mixtures, log_priors_of(units, num_units))
