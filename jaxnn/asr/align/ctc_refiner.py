"""Word boundaries for a CTC model, in any language.

CTC marks each token with a frame or two, some way into its sound, and leaves the rest to the blank.
So the words are first widened to meet one another. A `BoundaryRefiner` is then fitted to the
speaker's own tokens, and moves each boundary to where the sound changes.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby

import jax
import numpy as np

from jaxnn.acoustic.clips import Clip
from jaxnn.acoustic.frontend import Frontend
from jaxnn.acoustic.topology import PAUSE, Topology
from jaxnn.acoustic.tree import SILENCE
from jaxnn.asr.align.refiner.model import BoundaryRefiner, segments_of
from jaxnn.asr.graphs.alignment import Alignment
from jaxnn.asr.graphs.phone_graphs import SILENT
from jaxnn.streams import packed

# In seconds. These and the weights below were chosen on 64 sentences of TIMIT.
_SHORTEST_PAUSE = 0.2  # A shorter gap between two words' tokens is part of the words.
_LEAD, _TAIL = 0.03, 0.07  # How far a word reaches before its first token, and into a pause.
_NEXT_WORDS_SHARE = 0.25  # Of such a gap, besides the lead.
_FITTED_AT_ONCE = 120.0
_FITTING_TRUST, _TRUST, _SHARPNESS = 1.0, 0.5, 6.0


@jax.tree_util.register_static
@dataclass(frozen=True)
class CtcRefiner:
    """A `Refiner` that needs no training. Neighbouring clips of one speaker are fitted together."""

    def refine(
        self, clips: Sequence[Clip], alignments: Iterable[Alignment], topology: Topology
    ) -> Iterator[Alignment]:
        alignments = iter(alignments)
        for _, own in groupby(clips, lambda clip: clip.speaker or clip.id):
            for group in packed(own, lambda clip: clip.duration, _FITTED_AT_ONCE):
                yield from _refined(group, [_widened(next(alignments)) for _ in group])


def _widened(alignment: Alignment) -> Alignment:
    """With the short gaps closed, each run of pauses as one, and all tokens starting earlier."""
    if alignment.problem:
        return alignment
    sounds, bounds = alignment.sounds, alignment.bounds
    starts, kept = np.maximum(bounds - _LEAD, bounds / 2)[:-1], np.ones(len(sounds), bool)
    for silent, run in groupby(range(len(sounds)), lambda at: sounds[at] == SILENT):
        first, *others = run
        if not silent:
            continue
        after = first + 1 + len(others)
        gap, kept[others] = bounds[after] - bounds[first], False
        if first > 0 and after < len(sounds) and gap < _SHORTEST_PAUSE - 1e-6:
            kept[first] = False
            starts[after] -= _NEXT_WORDS_SHARE * gap
        else:
            starts[first] = bounds[first] + min(_TAIL, gap)
    starts[0] = 0
    return alignment._replace(
        sounds=list(compress(sounds, kept)),
        bounds=np.append(np.maximum.accumulate(starts[kept]), alignment.duration),
        confidences=alignment.confidences[kept],
    )


def _refined(clips: Sequence[Clip], alignments: Sequence[Alignment]) -> Iterator[Alignment]:
    labels = sorted({sound.label for one in alignments for sound in one.sounds} - {PAUSE})
    if not labels:
        yield from alignments
        return
    numbers = {PAUSE: SILENCE} | {label: number for number, label in enumerate(labels, 1)}
    pairs, shift = zip(alignments, Frontend().features(clips), strict=True), clips[0].frame_shift
    segments = [segments_of(*pair, shift, numbers) for pair in pairs if not pair[0].problem]
    fitted = BoundaryRefiner.fit(Frontend(), segments, labels, _FITTING_TRUST)
    bounds = iter(replace(fitted, trust=_TRUST, sharpness=_SHARPNESS).place(segments))
    for one in alignments:
        yield one if one.problem else one._replace(bounds=shift * next(bounds))
