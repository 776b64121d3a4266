"""A picture of one utterance: its spectrogram, with its words, its phones and their confidence.

It is laid out in lines of a few seconds. A short clip also shows the model's phone posteriors. A
long recording shows an overview, and then only the lines with the least confidence.
"""

import warnings
from collections.abc import Sequence
from io import BytesIO
from textwrap import shorten

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from jaxnn.acoustic import Clip
from jaxnn.acoustic.clips import BANK
from jaxnn.acoustic.topology import PAUSE
from jaxnn.asr import Model, Result, Span, Utterance
from jaxnn.asr.align.spans import UNKNOWN_PHONE
from jaxnn.features import level
from jaxnn.language.lexicon import unstressed

_LINE_SECONDS, _MOST_LINES = 6.0, 6
_INCHES_PER_SECOND, _LEAST_INCHES = 2.6, 7.0
_LEFT, _RIGHT, _TOP, _BELOW_LINE = 0.8, 1.0, 0.7, 0.5  # Margins, in inches.
_SPECTRUM, _TIERS, _POSTERIOR_ROW = 1.3, 1.0, 0.13  # Heights, in inches.
_OVERVIEW_COLUMNS = 1200
_TITLE_LETTERS_PER_INCH = 10
_SLIVER = 0.02  # Seconds. Lines round anything shorter would hide it.
_CONFIDENCE = ScalarMappable(
    Normalize(0, 1), LinearSegmentedColormap.from_list("", ["#e8604c", "#fde9a9", "#a6cee3"])
)


def as_png(model: Model, utterance: Utterance, result: Result, offset: float = 0.0) -> bytes:
    """`result` counts from the start of `utterance`. `offset` is added to the times shown."""
    (clip,) = model.clips([utterance])
    assert isinstance(clip, Clip)
    count = int(np.ceil(clip.duration / _LINE_SECONDS))
    seconds, lines = clip.duration / count, list(range(count))
    phones = list(dict.fromkeys(unstressed(one.label) for one in result.phones))
    phones = [label for label in phones if label != UNKNOWN_PHONE]
    panels = [[_SPECTRUM, _TIERS]] * min(count, _MOST_LINES + 1)
    if count == 1:
        panels = [[2 * _SPECTRUM, _POSTERIOR_ROW * (len(phones) + 3), _TIERS]]
    inches = max(_LEAST_INCHES, _INCHES_PER_SECOND * seconds)
    figure, rows = _laid_out(inches, panels)
    title = _title(result, count > _MOST_LINES, round(_TITLE_LETTERS_PER_INCH * inches))
    rows[0][0].set_title(title, loc="left", parse_math=False)
    if count == 1:
        _posteriors(rows[0][1], model, clip, phones, offset)
    clip = clip._replace(spectrum=level(clip.spectrum[:, : BANK.bins_below(clip.bandwidth)]))
    if count > _MOST_LINES:
        lines = _weakest(result.words, seconds, count)
        (spectrum, dots), starts = rows.pop(0), [line * seconds for line in lines]
        _overview(spectrum, dots, clip, result.words, starts, seconds, offset)
    for line, (spectrum, *_, tiers) in zip(lines, rows, strict=True):
        _line(spectrum, tiers, clip, result, line * seconds, (line + 1) * seconds, offset)
    picture = BytesIO()
    with warnings.catch_warnings():  # A script that the font lacks is drawn as boxes.
        warnings.filterwarnings("ignore", "Glyph .* missing|.*does not support")
        figure.savefig(picture, format="png", dpi=100)
    return picture.getvalue()


def _laid_out(inches: float, panels: Sequence[Sequence[float]]) -> tuple[Figure, list[list[Axes]]]:
    """Rows of axes with these heights. Those of a row touch, and share their times."""
    width = _LEFT + inches + _RIGHT
    height = _TOP + sum(sum(row) + _BELOW_LINE for row in panels)
    figure, top, rows = Figure(figsize=(width, height)), height - _TOP, []

    def add(left: float, bottom: float, wide: float, high: float) -> Axes:
        return figure.add_axes((left / width, bottom / height, wide / width, high / height))

    key = add(_LEFT + inches + 0.15, top - _SPECTRUM, 0.15, _SPECTRUM)
    figure.colorbar(_CONFIDENCE, key, label="confidence")
    for heights in panels:
        bottoms = top - np.cumsum(heights)
        row = [
            add(_LEFT, bottom, inches, high) for bottom, high in zip(bottoms, heights, strict=True)
        ]
        for axes in row[:-1]:
            axes.sharex(row[-1])
            axes.xaxis.set_visible(False)
        row[-1].ticklabel_format(axis="x", useOffset=False)
        rows.append(row)
        top = bottoms[-1] - _BELOW_LINE
    rows[-1][-1].set_xlabel("seconds")
    return figure, rows


def _title(result: Result, partial: bool, letters: int) -> str:
    title = result.id + " (the whole, then its least confident parts)" * partial
    return f"{title}\n{shorten(result.reason, letters)}" if result.reason else title


def _line(
    spectrum: Axes, tiers: Axes, clip: Clip, result: Result, start: float, end: float, offset: float
) -> None:
    first, last = round(start / clip.frame_shift), round(end / clip.frame_shift)
    times = offset + first * clip.frame_shift, offset + last * clip.frame_shift
    _spectrogram(spectrum, clip.spectrum[first:last], *times)
    words, phones = (
        [
            Span(label, offset + max(begins, start), offset + min(ends, end), confidence)
            for label, begins, ends, confidence in spans
            if ends > start and begins < end
        ]
        for spans in (result.words, result.phones)
    )
    edges = [time for one in words if one.end - one.start > _SLIVER for time in one[1:3]]
    spectrum.vlines(edges, 0, clip.spectrum.shape[1], "white", linewidth=0.6)
    tiers.set(xlim=(offset + start, offset + end), ylim=(0, 1))
    tiers.set_yticks([0.2, 0.7], ["phones", "words"])
    _tier(tiers, words, bottom=0.4, height=0.6, points=11)
    _tier(tiers, phones, bottom=0.0, height=0.4, points=8)


def _spectrogram(axes: Axes, frames: np.ndarray, start: float, end: float) -> None:
    extent = start, end, 0.0, float(frames.shape[1])
    axes.imshow(frames.T, extent=extent, cmap="magma", aspect="auto", origin="lower")
    axes.set(ylabel="mel bin", yticks=[])


def _tier(axes: Axes, spans: Sequence[Span], bottom: float, height: float, points: float) -> None:
    """A box for each span. Its label is shrunk or turned to fit, and left out of a sliver."""
    boxes = [(span.start, span.end - span.start) for span in spans]
    colours = _CONFIDENCE.to_rgba(np.array([span.confidence for span in spans]))
    edges = ["grey" if box[1] > _SLIVER else own for box, own in zip(boxes, colours, strict=True)]
    axes.broken_barh(boxes, (bottom, height), facecolors=colours, edgecolors=edges, linewidth=0.4)
    points_per_second = 72 / 100 * axes.bbox.width / np.ptp(axes.get_xlim())
    for span, (start, seconds) in zip(spans, boxes, strict=True):
        wide, high, letters = (
            seconds * points_per_second,
            72 * _TIERS * height,
            0.7 * len(span.label),
        )
        flat, turned = min(points, wide / letters), min(points, wide, high / letters)
        if max(flat, turned) >= 3:
            style = (
                {"fontsize": flat}
                if flat >= min(turned, 7)
                else {"fontsize": turned, "rotation": 90}
            )
            centre = start + seconds / 2, bottom + height / 2
            axes.text(*centre, span.label, style, ha="center", va="center", parse_math=False)


def _posteriors(axes: Axes, model: Model, clip: Clip, phones: Sequence[str], offset: float) -> None:
    (emissions,), topology = model.acoustic.emissions([clip]), model.acoustic.topology
    rows = [topology.numbers[label] for label in (PAUSE, *phones)]
    shown = topology.by_phone(emissions.posteriors())[:, rows].T
    extent = offset, offset + shown.shape[1] * emissions.frame_shift, -0.5, len(shown) - 0.5
    axes.imshow(
        shown,
        "Blues",
        Normalize(0, 1),
        aspect="auto",
        interpolation="nearest",
        origin="lower",
        extent=extent,
    )
    axes.set_yticks(range(len(shown)), ["silence", *phones], fontsize=8, parse_math=False)
    axes.set_ylabel("posterior")


def _weakest(words: Sequence[Span], seconds: float, count: int) -> list[int]:
    """The lines that hold the most doubt, in order."""
    lines = np.array([(word.start + word.end) / 2 // seconds for word in words], int)
    doubt = np.bincount(lines, [(1 - word.confidence) ** 4 for word in words], count)
    return sorted(np.argsort(-doubt, kind="stable")[:_MOST_LINES].tolist())


def _overview(
    spectrum: Axes,
    dots: Axes,
    clip: Clip,
    words: Sequence[Span],
    shown: Sequence[float],
    seconds: float,
    offset: float,
) -> None:
    """A dot for each word, and a band for each line that is `shown` below."""
    firsts = np.linspace(0, len(clip.spectrum), _OVERVIEW_COLUMNS, endpoint=False).astype(int)
    peaks = np.maximum.reduceat(clip.spectrum, firsts)
    _spectrogram(spectrum, peaks, offset, offset + clip.duration)
    times = [offset + (word.start + word.end) / 2 for word in words]
    confidences = np.array([word.confidence for word in words])
    dots.scatter(times, confidences, 6, _CONFIDENCE.to_rgba(confidences), linewidths=0)
    for start in shown:
        dots.axvspan(offset + start, offset + start + seconds, color="black", alpha=0.2, zorder=0)
    dots.set(xlim=(offset, offset + clip.duration), ylim=(-0.05, 1.05), ylabel="words")
