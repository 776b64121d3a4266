"""Move a trained model towards new speech."""

from dataclasses import replace

import jax
import numpy as np

from jaxnn.acoustic import Gmm, Hybrid
from jaxnn.acoustic.gmm import observations
from jaxnn.acoustic.mixtures import tune_mixtures
from jaxnn.asr.model import Model
from jaxnn.asr.results import Progress
from jaxnn.asr.training import networks
from jaxnn.asr.training.alignments import align, tied
from jaxnn.asr.training.data import TrainingSet
from jaxnn.asr.training.recipes import Recipe

_FINE_TUNING = 0.3  # Of the recipe's epochs and of its learning rate.


def fine_tuned(
    init: Model, data: TrainingSet, recipe: Recipe, seed: int, on_progress: Progress
) -> Model:
    examples, start = align(data, init, on_progress=on_progress), tied(init)
    chosen, scorer = {shard.key for shard in data.sample().shards}, start.scorer
    sample = [one for one, shard in zip(examples, data.shards, strict=True) if shard.key in chosen]

    def tuned_gmm(gmm: Gmm) -> Gmm:
        sequences = [rows for one in sample for rows in one.sequences()]
        seen = np.concatenate(observations(sequences, gmm.network, gmm.feature_kind))
        units = np.concatenate([one.units() for one in sample])
        return replace(gmm, mixtures=tune_mixtures(gmm.mixtures, seen, units))

    if isinstance(scorer, Gmm):
        scorer = tuned_gmm(scorer)
    else:
        assert isinstance(scorer, Hybrid)
        sized = data.sized(recipe)
        epochs = recipe.epochs or int(np.ceil(_FINE_TUNING * (sized.epochs or 1)))
        gentle = replace(sized, epochs=epochs, learning_rate=_FINE_TUNING * recipe.learning_rate)
        if scorer.stride == 1:  # The MMI loss is scaled for a TDNN's steps.
            gentle = replace(gentle, mmi=0.0)
        tuned = networks.fit(
            scorer,
            examples,
            gentle,
            seed,
            on_progress,
            checkpoints=data.checkpoints,
        )
        scorer = _between(scorer, tuned, (data.hours + 0.5) / (data.hours + 1))
    ngram = init.language_model and init.language_model.with_words(data.ngram().words)
    acoustic = replace(start, scorer=scorer, gmm=start.gmm and tuned_gmm(start.gmm))
    return replace(init, acoustic=acoustic, language_model=ngram)


def _between(old: Hybrid, new: Hybrid, share: float) -> Hybrid:
    """A network part of the way to a tuned one has most of its gain, and forgets far less."""
    params = jax.tree.map(
        lambda a, b: (a + share * (b - a)).astype(a.dtype), old.params, new.params
    )
    # It still remembers units that the new speech lacks, so the priors must too.
    log_priors = np.logaddexp(old.log_priors, new.log_priors) - np.float32(np.log(2))
    return replace(new, params=params, log_priors=log_priors)
