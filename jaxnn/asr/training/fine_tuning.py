"""Move a trained model towards new speech."""

from dataclasses import replace

import jax
import numpy as np

from jaxnn.acoustic import Gmm, Hybrid
from jaxnn.acoustic.gmm import observations
from jaxnn.acoustic.mixtures import tune_mixtures
from jaxnn.asr.model import Model
from jaxnn.asr.recipes import Recipe
from jaxnn.asr.training import networks
from jaxnn.asr.training.course import Course

_FINE_TUNING = 0.3  # Of the recipe's epochs and of its learning rate.


def fine_tuned(init: Model, course: Course, recipe: Recipe, seed: int) -> Model:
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
    ngram = init.language_model.with_words(course.ngram(init.lexicon).words)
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
