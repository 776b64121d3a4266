"""Features, posteriors and likelihoods of utterances, for other programs to decode."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, get_args

import numpy as np

from jaxnn.acoustic import Clip, Gmm, Hybrid, Scorer, TiedStateModel, Unusable, clips_of
from jaxnn.asr.model import Model
from jaxnn.asr.results import Progress, Result, Utterance, no_progress
from jaxnn.errors import InputError
from jaxnn.features.spectra import cosines

Kind = Literal["posteriors", "loglikes", "bottleneck", "tandem", "fbank", "mfcc"]
Extracted = tuple[Result, np.ndarray | None]
SPECTRA = ("fbank", "mfcc")  # The kinds that need no model.
_SCORES = ("posteriors", "loglikes")
_MOST_SCORES = 1 << 29  # Of one utterance: 2 GB.
_CEPSTRA, _LIFTER = 13, 22.0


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
    if model is None and what not in SPECTRA:
        raise InputError(f"{what} need a model")
    model, clips, failures = None if what in SPECTRA else model, [], []
    for one in model.clips(utterances) if model else clips_of(utterances, keep_silent=True):
        if isinstance(one, Unusable):
            failures.append(Result.failure(one.id, one.reason))
        elif model is None:
            rows = one.spectrum
            matrix = rows @ cosines(rows.shape[1], _CEPSTRA, _LIFTER) if what == "mfcc" else rows
            yield Result(one.id, duration=one.duration), matrix
        elif what in _SCORES and _size(model, one) > _MOST_SCORES:
            cause = f"its {what} would pass the limit of 2 GB: cut it into utterances"
            failures.append(Result.failure(one.id, cause))
        else:
            clips.append(one)
    matrices = _matrices(model, clips, what) if model else ()
    for done, (clip, matrix) in enumerate(zip(clips, matrices, strict=True), 1):
        yield Result(clip.id, duration=clip.duration), matrix
        on_progress("Extracting", done, len(clips))
    for failure in failures:
        yield failure, None


def outputs(scorer: Scorer, sequences: Sequence[np.ndarray], what: Kind) -> Iterator[np.ndarray]:
    """What a GMM or a network makes of each sequence of frames."""
    if what == "loglikes":
        return scorer.scores(sequences)
    if what == "posteriors":
        return (np.exp(rows + scorer.log_priors) for rows in scorer.scores(sequences))
    network = scorer.network if isinstance(scorer, Gmm) else scorer
    if not isinstance(network, Hybrid) or what not in ("tandem", "bottleneck"):
        raise InputError(f"this model cannot give {what} features")
    return network.features(sequences, what)


def _size(model: Model, clip: Clip) -> float:
    return clip.duration / model.acoustic.frame_shift * model.acoustic.topology.num_units


def _matrices(model: Model, clips: Sequence[Clip], what: Kind) -> Iterator[np.ndarray]:
    acoustic = model.acoustic
    if isinstance(acoustic, TiedStateModel):  # The scorer's own, with no interpolation.
        frontend = acoustic.frontend
        batches = (acoustic.adapt(one, frontend.features(one)) for one in frontend.batches(clips))
        return (rows for some in batches for rows in outputs(acoustic.scorer, some, what))
    if what not in _SCORES:
        raise InputError(f"this model cannot give {what} features")
    return (e.scores if what == "loglikes" else e.posteriors() for e in acoustic.emissions(clips))
