"""Train the two English models that ship in the package.

python experiments/english_model.py [FOLDER]

It reads the corpora under JAXNN_DATA, and writes to FOLDER. It needs a GPU, and the `pocketsphinx`
package for the n-gram. The dictionary and its G2P network are those of the present English model.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from calibration_speech import calibration_speakers

from jaxnn import asr, features, io
from jaxnn.acoustic import Clip, Examples, clips_of
from jaxnn.asr import training
from jaxnn.asr.training.distillation import with_teacher
from jaxnn.io.corpus import find_entries
from jaxnn.jobs.reading import Reading
from jaxnn.language.lexicon.probabilities import Probabilities

CORPORA = "librispeech", "an4", "commonvoice", "speechocean"
ENCODER = "openai/whisper-small"
HEARD_NOISES = 8  # Of each kind. The others are for tests.
# A small network keeps alignment fast. The GMM gets no vote, since it never hears noise.
SMALL = asr.Recipe(
    units=1200,
    width=224,
    depth=5,
    epochs=160,
    batch=256,
    learning_rate=6e-3,
    noise=0.4,
    gmm_weight=0.0,
)
LARGE = asr.Recipe(width=384, epochs=10, batch=128, learning_rate=5e-3, copies=1, noise=0.6)


def speech(corpora, names=CORPORA):
    """The training speech, without the speakers on whom confidences are calibrated."""
    spared = {one for own in calibration_speakers(corpora).values() for one in own}
    for name in names:
        entries = find_entries(corpora / name / "train")
        entries = [one for one in entries if Path(one.audio).parent not in spared]
        for one in Reading(entries, True, None):
            if isinstance(one, asr.Utterance):
                yield one._replace(speaker=one.speaker and f"{name}/{one.speaker}")


def noises(corpora):
    kinds = sorted((corpora / "noise").iterdir())
    paths = [path for kind in kinds for path in sorted(kind.glob("*.opus"))[:HEARD_NOISES]]
    every = clips_of([asr.Utterance(*io.read_audio(path)) for path in paths], keep_samples=True)
    return [one for one in every if isinstance(one, Clip)]


def prepared(corpora, store):
    lexicon = replace(io.load_model().lexicon, probabilities=Probabilities())
    return training.prepare(speech(corpora), lexicon, store=store, keep_samples=True)


def gaussians(data):
    return training.tie_states(data, training.flat_start(data), recipe=SMALL)


def large(data, first, encoder, sounds):
    recordings = [one.samples for one in sounds]
    return training.train_on_encoder(data, first, encoder, recipe=LARGE, noises=recordings)


def small(examples, first, sounds, recipe=SMALL):
    """It hears the noises over speech, and also alone, as silence."""
    frontend, silence = first.acoustic.frontend, first.acoustic.topology.silent_units
    some = np.concatenate([one.frames()[::20, 0] for one in examples[::10]], dtype=np.float32)
    spectra = features.noise_frames([one.spectrum for one in sounds], some, frontend.mean)
    alone = frontend.features(sounds)
    frames = np.concatenate(alone)[:, None].repeat(2, axis=1)
    units = np.full((len(frames), 8), silence[len(silence) // 2])
    soft = examples[0].soft and (lambda: units)
    quiet = Examples(np.array([*map(len, alone)]), lambda: frames, lambda: units[:, 0], soft)
    return training.train_network([*examples, quiet], first, recipe=recipe, noises=spectra)


def main(corpora, folder):
    from english_boundaries import with_boundaries
    from english_ngram import english_ngram

    workspace, sounds = io.Workspace(folder / "english.work"), noises(corpora)
    data = prepared(corpora, workspace)
    first = gaussians(data)
    teacher, heard = large(data, first, io.load_encoder(ENCODER), sounds)
    examples = with_teacher(training.align(data, first), teacher.acoustic.scorer, heard)
    ngram = english_ngram(corpora, set(data.lexicon.spellings))
    for name, model in ("english", small(examples, first, sounds)), ("english-large", teacher):
        model = with_boundaries(model, speech(corpora, ["librispeech"]))
        io.save_model(folder / f"{name}.model", replace(model, language_model=ngram), half=True)
    workspace.remove()
    print(f"{data.hours:.2f} h, with {len(data.left_out)} utterances left out")


if __name__ == "__main__":
    main(Path(os.environ["JAXNN_DATA"]), Path(*sys.argv[1:]))
