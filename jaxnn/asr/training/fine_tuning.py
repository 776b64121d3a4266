"""Move a trained model towards new speech."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np

from jaxnn.acoustic import Clip, CtcModel, Gmm, Hybrid
from jaxnn.acoustic.gmm import observations
from jaxnn.acoustic.mixtures import tune_mixtures
from jaxnn.asr.model import Model
from jaxnn.asr.results import Progress
from jaxnn.asr.training import ctc, networks
from jaxnn.asr.training.alignments import align, tied, trained_here
from jaxnn.asr.training.data import TrainingSet
from jaxnn.asr.training.monitor import Monitor, Validation
from jaxnn.asr.training.recipes import Recipe

_FINE_TUNING = 0.3  # Of the recipe's epochs and of its learning rate.


def fine_tuned(
    init: Model,
    data: TrainingSet,
    recipe: Recipe,
    seed: int,
    on_progress: Progress,
    monitor: Monitor,
    valid: Sequence[Clip],
) -> Model:
    ngram = init.language_model and init.language_model.with_words(data.ngram().words)
    model, scorer = replace(init, language_model=ngram), trained_here(init).scorer
    is_ctc = isinstance(init.acoustic, CtcModel)
    monitor.validation = Validation(valid, model) if valid else None
    sized = data.sized(replace(recipe, scorer="ctc" if is_ctc else "network", copies=0))
    epochs = recipe.epochs or int(np.ceil(_FINE_TUNING * (sized.epochs or 1)))
    gentle = replace(sized, epochs=epochs, learning_rate=_FINE_TUNING * recipe.learning_rate)

    def part_way(tuned: Hybrid) -> Model:
        assert isinstance(scorer, Hybrid)
        share = (data.hours + 0.5) / (data.hours + 1)
        return networks.with_scorer(model, _between(scorer, tuned, share))

    on_round = monitor.watching(part_way)
    if is_ctc:
        return part_way(ctc.fit(data, init, gentle, seed, on_progress, on_round))

    examples, start = align(data, init, on_progress=on_progress), tied(init)
    chosen = {shard.key for shard in data.sample().shards}
    sample = [one for one, shard in zip(examples, data.shards, strict=True) if shard.key in chosen]

    def tuned_gmm(gmm: Gmm) -> Gmm:
        sequences = [rows for one in sample for rows in one.sequences()]
        seen = np.concatenate(observations(sequences, gmm.network, gmm.feature_kind))
        units = np.concatenate([one.units() for one in sample])
        return replace(gmm, mixtures=tune_mixtures(gmm.mixtures, seen, units))

    if isinstance(scorer, Gmm):
        acoustic = replace(start, scorer=tuned_gmm(scorer))
    else:
        assert isinstance(scorer, Hybrid)
        if scorer.stride == 1:  # The MMI loss is scaled for a TDNN's steps.
            gentle = replace(gentle, mmi=0.0)
        options = {"checkpoints": data.checkpoints, "on_round": on_round}
        tuned = networks.fit(scorer, examples, gentle, seed, on_progress, **options)
        acoustic = tied(part_way(tuned))
    return replace(model, acoustic=replace(acoustic, gmm=start.gmm and tuned_gmm(start.gmm)))


def _between(old: Hybrid, new: Hybrid, share: float) -> Hybrid:
    """A network part of the way to a tuned one has most of its gain, and forgets far less."""
    params = jax.tree.map(
        lambda a, b: (a + share * (b - a)).astype(a.dtype), old.params, new.params
    )
    # It still remembers units that the new speech lacks, so the priors must too.
    log_priors = np.logaddexp(old.log_priors, new.log_priors) - np.float32(np.log(2))
    return replace(new, params=params, log_priors=log_priors)
