"""Features, posteriors and likelihoods of utterances, for use in other programs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, get_args

import numpy as np

from jaxnn.acoustic import AcousticModel, Gmm, Hybrid
from jaxnn.asr.frontend import hear, spectra
from jaxnn.asr.model import Model
from jaxnn.asr.results import Progress, Result, Utterance, no_progress
from jaxnn.errors import InputError

Kind = Literal["posteriors", "loglikes", "bottleneck", "tandem", "fbank", "mfcc"]
Extracted = tuple[Result, np.ndarray | None]
SPECTRA = ("fbank", "mfcc")  # The kinds that need no model.
_SCORES = ("posteriors", "loglikes")
_MOST_SCORES = 1 << 29  # Of one utterance: 2 GB.


def extract(
    utterances: Iterable[Utterance],
    what: Kind,
    model: Model | None = None,
    on_progress: Progress = no_progress,
) -> Iterator[Extracted]:
    """Each utterance's result with its matrix [frames, dim], and then the failures with None.

    `loglikes` are scaled: log posteriors less log priors. `fbank` and `mfcc` need no model, and
    are not normalised.
    """
    if what not in get_args(Kind):
        raise InputError(f"cannot extract {what!r}; choose from {', '.join(get_args(Kind))}")
    failures: dict[int, Result] = {}
    if what in SPECTRA:
        for clip in spectra(utterances, failures, 13 if what == "mfcc" else None):
            yield Result(clip.id, duration=clip.duration), clip.frames
    elif model is None:
        raise InputError(f"{what} need a model")
    else:
        clips = []
        for clip in model.prepare(hear(utterances, failures), on_progress):
            if what in _SCORES and len(clip.frames) * model.tree.num_units > _MOST_SCORES:
                cause = f"its {what} would pass the limit of 2 GB: cut it into utterances"
                failures[clip.number] = Result.failure(clip.id, cause)
            else:
                clips.append(clip)
        matrices = outputs(model.acoustic, [clip.frames for clip in clips], what)
        for done, (clip, matrix) in enumerate(zip(clips, matrices, strict=True), 1):
            yield Result(clip.id, duration=clip.duration), matrix
            on_progress("Extracting", done, len(clips))
    for failure in failures.values():
        yield failure, None


def outputs(
    acoustic: AcousticModel, sequences: Sequence[np.ndarray], what: Kind
) -> Iterator[np.ndarray]:
    """What an acoustic model makes of each sequence of frames."""
    if what == "loglikes":
        return acoustic.scores(sequences)
    if what == "posteriors":
        return (np.exp(rows + acoustic.log_priors) for rows in acoustic.scores(sequences))
    network = acoustic.network if isinstance(acoustic, Gmm) else acoustic
    if not isinstance(network, Hybrid) or what not in ("tandem", "bottleneck"):
        raise InputError(f"this model cannot give {what} features")
    return network.features(sequences, what)
