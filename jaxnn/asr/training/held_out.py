"""Speech that the network does not train on, to measure the model and calibrate its confidences."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxnn.acoustic import Ctc, Examples
from jaxnn.asr.decode.confidence import CTC, TIED_STATES, marked
from jaxnn.asr.decode.decoder import Decoder
from jaxnn.asr.graphs.alignment import Alignment
from jaxnn.asr.model import Model
from jaxnn.asr.results import Score, score
from jaxnn.asr.training.data import TrainingSet
from jaxnn.language.lexicon import unstressed
from jaxnn.language.ngram import NGram

_LEAST_HOURS = 1 / 3  # Less speech than this has none to spare.
_SHARE, _MOST_SECONDS = 0.03, 300.0
_FEWEST_SPEAKERS = 2  # One who would fill more of the time might be unlike the rest.
_STIFFNESS, _RIGID = 300.0, 1e9  # See `Calibration.refitted`.


def choose(data: TrainingSet) -> np.ndarray:
    """Which clips to hold out: the speakers who say least or, if all say much, scattered clips.

    No phone loses half of its examples.
    """
    clips, held = data.clips, np.zeros(len(data.clips), bool)
    if data.hours < _LEAST_HOURS:
        return held
    wanted = min(_SHARE * 3600 * data.hours, _MOST_SECONDS)
    durations = np.array([clip.duration for clip in clips])
    phones = [
        {unstressed(one) for word in line for one in word.pronunciations[0]}
        for line in data.transcripts
    ]
    spare = Counter(phone for own in phones for phone in own)
    spare = Counter({phone: (count - 1) // 2 for phone, count in spare.items()})
    speakers = defaultdict(list)
    for at, clip in enumerate(clips):
        speakers[at if clip.speaker is None else clip.speaker].append(at)
    whole = [own for own in speakers.values() if len(own) > 1]
    whole = [own for own in whole if durations[own].sum() <= wanted / _FEWEST_SPEAKERS]
    whole.sort(key=lambda own: durations[own].sum())
    single = np.random.default_rng(0).permutation(len(clips))[:, None].tolist()
    for group in whole + single:
        taken, used = durations[held].sum(), Counter(phone for at in group for phone in phones[at])
        if taken >= wanted * (1 if len(group) > 1 else 0.5):
            continue
        if taken + durations[group].sum() <= 1.5 * wanted and used <= spare:
            held[group], spare = True, spare - used
    return held


def without(examples: Sequence[Examples], held: np.ndarray) -> list[Examples]:
    masks = np.split(~held, np.cumsum([len(one.lengths) for one in examples])[:-1])
    return [one.only(kept) for one, kept in zip(examples, masks, strict=True) if kept.any()]


def calibrate(data: TrainingSet, held: np.ndarray, model: Model) -> tuple[Model, Score | None]:
    """The model with its calibration, and its score with an n-gram of the other transcripts.

    That n-gram lacks some of the speech's words, and such errors often look sure. A user's larger
    one makes few of them. So the calibration is fitted with those words added, and the model's own
    n-gram gets a bias to itself.
    """
    if not held.any():
        return model, None
    tested, own = data.only(held), data.only(~held).ngram()
    clips = tested.whole_clips()
    emissions, references = list(model.acoustic.emissions(clips)), [c.text or "" for c in clips]

    def decoded(ngram: NGram) -> list[Alignment]:
        topology, weight = model.acoustic.topology, model.word_weight
        decoder = Decoder(topology, ngram, model.lexicon, word_weight=weight)
        return list(decoder.alignments(emissions))

    with_own, with_all = decoded(own), decoded(own.with_words(tested.ngram().words))
    result = score(references, [" ".join(word.label for word in one.words) for one in with_own])
    usual = CTC if isinstance(model.acoustic.topology, Ctc) else TIED_STATES
    calibration = usual.refitted(*marked(references, with_all), _STIFFNESS)
    shifted = calibration.refitted(*marked(references, with_own), _RIGID)
    calibration = calibration._replace(own_bias=shifted.bias - calibration.bias)
    return replace(model, calibration=calibration), result
