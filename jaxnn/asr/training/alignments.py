"""The alignment stage: each shard is normalised, adapted and aligned once, and kept."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import jax
import numpy as np

from jaxnn.acoustic import CtcModel, Examples, Frontend, Scorer, TiedStateModel
from jaxnn.asr.model import Model
from jaxnn.asr.results import Progress, no_progress
from jaxnn.asr.training.checkpoints import digest, from_every_process
from jaxnn.asr.training.data import TrainingSet
from jaxnn.asr.training.shards import Shard
from jaxnn.asr.training.transcripts import Transcripts
from jaxnn.errors import InputError


def align(
    data: TrainingSet, model: Model, *, on_progress: Progress = no_progress
) -> list[Examples]:
    """The frames of each shard and the unit of each frame, as `model` adapts and aligns them."""
    acoustic, name = tied(model), _name(data, model)
    for shard in unfinished(data, f"units-{name}", "Aligning the corpus", on_progress):
        if isinstance(frontend := acoustic.frontend, Frontend):
            plain = frontend.remove_mean(shard.clips, shard.load(data.store))
            versions = [plain, acoustic.adapt(shard.clips, plain)]
        else:
            versions = [frontend.features(replace(data, shards=[shard]).whole_clips())]
        transcripts = Transcripts(shard.transcripts, acoustic.topology)
        _keep(data, name, shard, *versions, transcripts.align(acoustic.scorer, versions[-1]))
    return [_examples(data, shard, f"adapted-{name}", f"units-{name}") for shard in data.shards]


def realign(
    data: TrainingSet,
    examples: Sequence[Examples],
    model: Model,
    scorer: Scorer,
    on_progress: Progress,
) -> list[Examples]:
    """Each shard's examples, with the units that `scorer` finds. It is done only once."""
    by_key = {shard.key: one for shard, one in zip(data.shards, examples, strict=True)}
    for shard in unfinished(data, "realigned", "Realigning the corpus", on_progress):
        transcripts = Transcripts(shard.transcripts, tied(model).topology)
        units = transcripts.align(scorer, by_key[shard.key].sequences())
        data.checkpoints[f"realigned-{shard.key}"] = {"units": np.concatenate(units)}
    return [
        one._replace(units=_fetcher(data, f"realigned-{key}", "units"))
        for key, one in by_key.items()
    ]


def keep(data: TrainingSet, model: Model, *sequences: Sequence[np.ndarray]) -> None:
    """Store the plain frames, adapted frames and units of `data.sample()`, for `align` to find."""
    rows, name = zip(*sequences, strict=True), _name(data, model)
    for shard in data.sample().shards:
        _keep(data, name, shard, *zip(*islice(rows, len(shard.clips)), strict=True))


def tied(model: Model) -> TiedStateModel:
    if not isinstance(model.acoustic, TiedStateModel):
        raise InputError("training can start only from a model of tied states, as `train` makes")
    return model.acoustic


def trained_here(model: Model) -> TiedStateModel | CtcModel:
    if not isinstance(model.acoustic, TiedStateModel | CtcModel):
        raise InputError("training can start only from a model that `train` made")
    return model.acoustic


def _name(data: TrainingSet, model: Model) -> str:
    """What tells one model's alignments from another's, in the same store."""
    words = dict.fromkeys(
        (one.label, *one.pronunciations) for line in data.transcripts for one in line
    )
    return digest(jax.tree.leaves(model.acoustic), tied(model).topology, words)


def unfinished(data: TrainingSet, kind: str, stage: str, on_progress: Progress) -> Iterator[Shard]:
    """This process's share of the shards that lack a checkpoint. It ends when all have one."""
    own = data.shards[jax.process_index() :: jax.process_count()]
    left = [shard for shard in own if f"{kind}-{shard.key}" not in data.checkpoints]
    for done, shard in enumerate(left, 1):
        yield shard
        on_progress(stage, done, len(left))
    from_every_process()


def _keep(data: TrainingSet, name: str, shard: Shard, *sequences: Sequence[np.ndarray]) -> None:
    *versions, units = map(np.concatenate, sequences)
    frames = np.stack(versions, axis=1, dtype=np.float16)
    data.checkpoints[f"adapted-{name}-{shard.key}"] = {"frames": frames}
    # The units are written second, so that a run which finds them knows that it has both.
    data.checkpoints[f"units-{name}-{shard.key}"] = {"units": units}


def _examples(data: TrainingSet, shard: Shard, frames: str, units: str) -> Examples:
    return Examples(
        shard.lengths,
        _fetcher(data, f"{frames}-{shard.key}", "frames"),
        _fetcher(data, f"{units}-{shard.key}", "units"),
    )


def _fetcher(data: TrainingSet, key: str, array: str) -> Callable[[], np.ndarray]:
    return lambda: data.checkpoints[key][array]
