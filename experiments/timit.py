"""What it takes to score boundaries against those of TIMIT's labellers, in quiet and in noise."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from jaxnn import asr, io
from jaxnn.language.lexicon import unstressed

Spans = Mapping[str, Sequence[tuple[str, float, float]]]  # Labels, starts and ends, by recording.

_ALIKE = {"AH": "IH", "AO": "AA", "ZH": "SH", "D": "T", "DX": "T"}
_HEARD_IN_TRAINING = 8  # The first clips of each kind of noise.
_DECIBELS = 10


def read_ctm(path: Path) -> Spans:
    spans = defaultdict(list)
    for name, _, start, duration, label, *_ in map(str.split, path.read_text("utf-8").splitlines()):
        spans[name].append((label, float(start), float(start) + float(duration)))
    return dict(spans)


def matched(found: Sequence[str], reference: Sequence[str]) -> list[tuple[int, int]]:
    """The places in each of the labels that agree, along the fewest edits."""
    folded = [
        [_ALIKE.get(label, label) for label in map(unstressed, map(str.upper, labels))]
        for labels in (found, reference)
    ]
    blocks = Levenshtein.editops(*folded).as_matching_blocks()
    return [(block.a + at, block.b + at) for block in blocks for at in range(block.size)]


def errors(found: Spans, reference: Spans) -> np.ndarray:
    """How late each start and end is, in ms, [spans, 2]. A span counts if its label is right."""
    rows = [
        np.subtract(own[ours][1:3], reference[name][theirs][1:])
        for name, own in found.items()
        for ours, theirs in matched(*([one[0] for one in row] for row in (own, reference[name])))
    ]
    return 1000 * np.reshape(rows, (-1, 2))


def report(name: str, runs: Sequence[Sequence[asr.Result]], folder: Path) -> None:
    """Print the errors of words and of phones, over some alignments of the whole sample."""
    for tier in "words", "phones":
        reference = read_ctm(folder / f"{tier}.ctm")
        found = [{Path(one.id).name: getattr(one, tier) for one in run} for run in runs]
        each = [np.abs(errors(spans, reference)) for spans in found]
        means, sizes = [one.mean() for one in each], np.vstack(each)
        spread = f" (from {min(means):.1f} to {max(means):.1f})" * (len(runs) > 1)
        print(
            f"{name}: mean error {sizes.mean():.1f} ms{spread} over {len(each[0])} {tier}, "
            f"{np.mean(sizes <= 20):.1%} within 20 ms",
            flush=True,
        )


def in_noise(speech: Sequence[asr.Utterance], folder: Path, seed: int = 0) -> list[asr.Utterance]:
    """Each with a noise of its own, 10 dB under it, that the English model has never heard."""
    kinds = [sorted(kind.iterdir()) for kind in sorted(folder.iterdir()) if kind.is_dir()]
    noises = [io.read_audio(clip)[0] for clips in kinds for clip in clips[_HEARD_IN_TRAINING:]]
    random, mixed = np.random.default_rng(seed), []
    for one, at in zip(
        speech, np.resize(random.permutation(len(noises)), len(speech)), strict=True
    ):
        noise = np.resize(noises[at], len(one.samples))
        gain = one.samples.std() / noise.std() / 10 ** (_DECIBELS / 20)
        mixed.append(one._replace(samples=one.samples + gain * noise))
    return mixed
