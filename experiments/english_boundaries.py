"""The English model's boundary refiner, and the probabilities of its pronunciations and pauses.

python experiments/english_boundaries.py [MODEL]

`english_model.py` calls `with_boundaries` last. Its constants were tuned on the 64 sentences of
TIMIT under JAXNN_DATA. As a script, this prints the offsets that a model needs there, and its
errors when each speaker is aligned with the offsets of the seven others.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from timit import Spans, in_noise, matched, read_ctm, report

from jaxnn import asr, io
from jaxnn.acoustic import Clip, Frontend
from jaxnn.acoustic.gmm import NUM_CEPSTRA
from jaxnn.asr.align.forced import force_align
from jaxnn.asr.align.refiner.conventions import Conventions
from jaxnn.asr.align.refiner.model import BoundaryRefiner, segments_of
from jaxnn.asr.graphs.words import look_up
from jaxnn.asr.training.probabilities import with_probabilities
from jaxnn.language.lexicon import unstressed
from jaxnn.language.lexicon.probabilities import Probabilities

CLASSES = {
    "vowel": "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW",
    "glide": "L R W",
    "Y": "Y",
    "nasal": "M N NG",
    "stop": "B D G K P T",
    "affricate": "CH JH",
    "fricative": "DH F HH S SH TH V Z ZH",
}
CLASS_OF = {phone: name for name, phones in CLASSES.items() for phone in phones.split()}
# In ms, for the boundary between two classes.
OFFSETS = {
    ("Y", "vowel"): -12,
    ("fricative", "glide"): 4,
    ("fricative", "nasal"): 7,
    ("fricative", "vowel"): 1,
    ("glide", "glide"): -7,
    ("glide", "stop"): -3,
    ("glide", "vowel"): -10,
    ("nasal", "pause"): -9,
    ("nasal", "stop"): -6,
    ("pause", "fricative"): 5,
    ("pause", "vowel"): 11,
    ("stop", "glide"): 6,
    ("stop", "nasal"): 4,
    ("stop", "stop"): 6,
    ("stop", "vowel"): 2,
    ("vowel", "affricate"): -5,
    ("vowel", "glide"): 4,
    ("vowel", "stop"): -2,
    ("vowel", "vowel"): -7,
}
SMOOTH, PULL = ("vowel", "glide", "Y"), 0.4
TRUST, SHARPNESS, CHANGE_WEIGHT, PAUSE_BONUS, DIRECTION_WEIGHT = 0.7, 3.0, 2.5, 0.3, 3.0
# The higher cepstra say more of the speaker than of the phone, and fade out from this one.
LIFTER, DELTA_WEIGHT = 8, 0.6
FITTED_CLIPS = 200  # The refiner learns nothing from more.


def with_boundaries(model: asr.Model, clean: Iterable[asr.Utterance]) -> asr.Model:
    """The model with a refiner and probabilities, from its own alignment of clean speech."""
    lexicon = replace(model.lexicon, probabilities=Probabilities())
    clips = [one for one in model.clips(clean) if isinstance(one, Clip)]
    texts = look_up([(clip.text, clip.duration) for clip in clips], lexicon, 0.0)
    pairs = zip(model.acoustic.emissions(clips, quick=True), texts, strict=True)
    alignments = list(force_align(pairs))
    lexicon = with_probabilities(lexicon, ((one.words, one.sounds) for one in alignments))

    frontend = Frontend().fit(clips, [Frontend().remove_gain(clip) for clip in clips])
    every, numbers = max(1, len(clips) // FITTED_CLIPS), model.acoustic.topology.numbers
    some = list(zip(alignments, frontend.features(clips), strict=True))[::every]
    segments = [segments_of(*pair, clips[0].frame_shift, numbers) for pair in some]
    refiner = BoundaryRefiner.fit(frontend, segments, model.phones, TRUST)
    phones = np.concatenate([one.phones for one in segments]).clip(0)
    lengths = np.concatenate([np.diff(bounds) for bounds in refiner.place(segments)])
    durations = [np.median([*lengths[phones == at], 7]) for at in range(1 + len(model.phones))]
    pulls = _table(model.phones, dict.fromkeys(product(SMOOTH, SMOOTH), PULL))
    offsets = _table(model.phones, OFFSETS) / 10
    lifter = 1 / (1 + (np.arange(NUM_CEPSTRA) / LIFTER) ** 8)
    weights = np.outer([1, DELTA_WEIGHT, DELTA_WEIGHT], lifter).ravel()
    refiner = replace(
        refiner,
        scales=(refiner.scales * np.sqrt(weights)).astype(np.float32),
        sharpness=SHARPNESS,
        change_weight=CHANGE_WEIGHT,
        conventions=Conventions(offsets, pulls, np.array(durations), PAUSE_BONUS, DIRECTION_WEIGHT),
    )
    return replace(model, lexicon=lexicon, refiner=refiner)


def _table(phones: Sequence[str], values: Mapping[tuple[str, str], float]) -> np.ndarray:
    classes = ["pause", *(CLASS_OF.get(phone, "") for phone in phones)]
    return np.array([[values.get((one, other), 0) for other in classes] for one in classes], float)


def _with_offsets(model: asr.Model, offsets: Mapping[tuple[str, str], float]) -> asr.Aligner:
    conventions = replace(model.refiner.conventions, offsets=_table(model.phones, offsets) / 10)
    return asr.Aligner(replace(model, refiner=replace(model.refiner, conventions=conventions)))


def _offsets(results: Iterable[asr.Result], reference: Spans) -> dict[tuple[str, str], int]:
    """The median lead in ms for each pair of classes, shrunk if it is rare and dropped if small."""
    leads = defaultdict(list)
    for result in results:
        found, truth = result.phones, reference[Path(result.id).name]
        classes = ["pause", *(CLASS_OF[unstressed(one.label)] for one in found), "pause"]
        apart = [True, *(one.end < other.start for one, other in pairwise(found)), True]
        for at, place in matched([one.label for one in found], [one[0] for one in truth]):
            before, own, after = classes[at : at + 3]
            leads["pause" if apart[at] else before, own].append(truth[place][1] - found[at].start)
            leads[own, "pause" if apart[at + 1] else after].append(truth[place][2] - found[at].end)
    medians = {pair: 1000 * np.median(v) * len(v) / (len(v) + 15) for pair, v in leads.items()}
    return {
        pair: round(median)
        for pair, median in sorted(medians.items())
        if abs(median) * len(leads[pair]) ** 0.5 > 20
    }


def cross_validate(model: asr.Model, folder: Path, noise: Path) -> None:
    speech = list(io.read_corpus(folder / "corpus"))
    reference = read_ctm(folder / "phones.ctm")
    plain = list(zip(speech, _with_offsets(model, {}).align(speech), strict=True))
    print("OFFSETS =", _offsets((result for _, result in plain), reference))
    aligners = {}
    for speaker in sorted({one.speaker for one in speech}):
        others = (result for one, result in plain if one.speaker != speaker)
        aligners[speaker] = _with_offsets(model, _offsets(others, reference))

    def aligned(heard: Sequence[asr.Utterance]) -> list[asr.Result]:
        return [
            result
            for speaker, aligner in aligners.items()
            for result in aligner.align(one for one in heard if one.speaker == speaker)
        ]

    report("clean", [aligned(speech)], folder)
    report("in noise", [aligned(in_noise(speech, noise, seed)) for seed in range(5)], folder)


if __name__ == "__main__":
    corpora = Path(os.environ["JAXNN_DATA"])
    cross_validate(io.load_model(*sys.argv[1:2]), corpora / "timit", corpora / "noise")
