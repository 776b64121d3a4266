"""A picture of one utterance: its spectrogram, its phone posteriors and its words."""

from io import BytesIO

import numpy as np
from matplotlib.figure import Figure

from jaxnn.asr import Model, Result, Utterance
from jaxnn.asr.frontend import hear
from jaxnn.language.lexicon import unstressed


def as_png(model: Model, utterance: Utterance, result: Result) -> bytes:
    (clip,) = hear([utterance], {})
    (normalised,) = model.prepare([clip])
    (scores,) = model.acoustic.scores([normalised.frames])
    posteriors = np.exp(scores + model.acoustic.log_priors)
    by_phone = np.add.reduceat(posteriors, model.tree.first_units[:-1], axis=1)
    said = list(dict.fromkeys(unstressed(phone.label) for phone in result.phones))
    rows = [0, *(model.phone_numbers[label] for label in said)]

    figure = Figure(figsize=(min(40, 4 + 3 * clip.duration), 7), layout="constrained")
    spectrum, phones, words = figure.subplots(3, sharex=True, height_ratios=[3, 4, 1])
    style = {"aspect": "auto", "origin": "lower", "interpolation": "nearest"}
    extent = (0, clip.duration, 0.0, float(clip.num_bins))
    spectrum.imshow(clip.frames[:, : clip.num_bins].T, extent=extent, cmap="magma", **style)
    spectrum.set_ylabel("mel bin")
    spectrum.set_title(result.id, parse_math=False)
    extent = (0, clip.duration, -0.5, len(rows) - 0.5)
    phones.imshow(by_phone[:, rows].T, extent=extent, cmap="Blues", vmin=0, vmax=1, **style)
    phones.set_yticks(range(len(rows)), ["silence", *said], fontsize=8, parse_math=False)
    phones.set_ylabel("phone posterior")
    centred = {"ha": "center", "va": "center", "parse_math": False}
    for spans, height, size in (result.words, 0.5, 11), (result.phones, 0, 7):
        for label, start, end, confidence in spans:
            box = [(start, end - start)], (height, 0.5)
            words.broken_barh(*box, facecolor=("tab:green", 0.4 * confidence), edgecolor="grey")
            words.text((start + end) / 2, height + 0.25, label, fontsize=size, **centred)
    for word in result.words:
        spectrum.vlines([word.start, word.end], 0, clip.num_bins, "white", linewidth=0.7)
    words.set(xlabel="seconds", ylim=(0, 1), yticks=[0.25, 0.75], yticklabels=["phones", "words"])
    picture = BytesIO()
    figure.savefig(picture, format="png", dpi=90)
    return picture.getvalue()
