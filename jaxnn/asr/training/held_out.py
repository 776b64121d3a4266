"""Speech that the network does not train on, to measure the model and calibrate its confidences."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxnn.acoustic import Ctc, Examples
from jaxnn.asr.calibration import right_words
from jaxnn.asr.decode.confidence import CTC, TIED_STATES
from jaxnn.asr.decode.decoder import Decoder
from jaxnn.asr.model import Model
from jaxnn.asr.results import Score, score
from jaxnn.asr.training.data import TrainingSet
from jaxnn.language.lexicon import unstressed

_LEAST_HOURS = 1 / 3  # Less speech than this has none to spare.
_SHARE, _MOST_SECONDS = 0.03, 300.0
_STIFFNESS = 30.0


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
    whole = sorted(
        (own for own in speakers.values() if len(own) > 1), key=lambda own: durations[own].sum()
    )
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

    Users may have a better n-gram, so the speech is also decoded with one that has all its words.
    """
    if not held.any():
        return model, None
    tested, known = data.only(held), data.only(~held).ngram()
    clips = tested.whole_clips()
    emissions, evidence, right, scores = list(model.acoustic.emissions(clips)), [], [], []
    for ngram in known, known.with_words(tested.ngram().words):
        decoder = Decoder(
            model.acoustic.topology, ngram, model.lexicon, word_weight=model.word_weight
        )
        texts = []
        for clip, one in zip(clips, decoder.alignments(emissions), strict=True):
            labels = [word.label for word in one.words]
            texts.append(" ".join(labels))
            if one.evidence is not None:
                evidence.append(one.evidence)
                right.append(right_words(clip.text or "", labels))
        scores.append(score([clip.text or "" for clip in clips], texts))
    if not right:
        return model, scores[0]
    usual = CTC if isinstance(model.acoustic.topology, Ctc) else TIED_STATES
    calibration = usual.refitted(np.vstack(evidence), np.concatenate(right), _STIFFNESS)
    return replace(model, calibration=calibration), scores[0]
