"""Train the two English models that ship in the package.

python experiments/english_model.py [FOLDER]

It reads the corpora under JAXNN_DATA and writes to FOLDER, in about 80 minutes of CPU time. The
n-gram needs the `pocketsphinx` package. The small model goes on from the present one, and keeps
its dictionary, G2P network and tied states.
"""

import os
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from calibration_speech import calibration_speakers

from jaxnn import asr, features, io
from jaxnn.acoustic import Clip, Examples, clips_of
from jaxnn.asr import training
from jaxnn.asr.results import no_progress
from jaxnn.asr.training.distillation import with_teacher
from jaxnn.asr.training.networks import fit, with_scorer
from jaxnn.io.corpus import find_entries
from jaxnn.jobs.reading import Reading
from jaxnn.language.lexicon import Lexicon
from jaxnn.language.lexicon.probabilities import Probabilities

CORPORA = "librispeech", "an4", "commonvoice", "speechocean"
ENCODER = "openai/whisper-base"
HEARD_NOISES = 8  # Of each kind. The others are for tests.
SMALL = asr.Recipe(epochs=6, batch=80, learning_rate=4e-3, noise=0.35)
TEACHER = asr.Recipe(
    width=288, epochs=2, batch=48, learning_rate=5e-3, dropout=0.1, encoder_layer=5
)
LARGE = asr.Recipe(acoustic_scale=0.085)
SCALE = 0.11  # The small model's acoustic scale.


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


def small(examples, first, sounds, **options):
    """It hears the noises over speech, and also alone, as silence."""
    frontend, silence = first.acoustic.frontend, first.acoustic.topology.silent_units
    some = np.concatenate([one.frames()[::20, 0] for one in examples[::10]], dtype=np.float32)
    spectra = features.noise_frames([one.spectrum for one in sounds], some, frontend.mean)
    alone = frontend.features(sounds)
    frames = np.concatenate(alone)[:, None].repeat(2, axis=1)
    units = np.full((len(frames), 8), silence[len(silence) // 2])
    quiet = Examples(
        np.array([*map(len, alone)]), lambda: frames, lambda: units[:, 0], lambda: units
    )
    start, every = first.acoustic.scorer, [*examples, quiet]
    return with_scorer(first, fit(start, every, SMALL, 0, no_progress, noises=spectra, **options))


def large(corpora, encoder, store):
    """Only its acoustic model is kept, since it borrows the rest from the small one."""
    words = io.read_lexicon(corpora / "librispeech/lexicon.txt")
    read = speech(corpora, ["librispeech"])
    model = asr.train(read, words, recipe=LARGE, encoder=encoder, store=store).model
    return asr.Model(model.acoustic, Lexicon.from_entries([("a", "AH")]), None, model.word_weight)


def main(corpora, folder):
    from english_boundaries import with_boundaries
    from english_ngram import english_ngram

    workspace, sounds = io.Workspace(folder / "english.work"), noises(corpora)
    data = prepared(corpora, workspace)
    first = io.load_model()
    encoder = io.load_encoder(ENCODER)
    teacher, heard = training.train_on_encoder(data, first, encoder, recipe=TEACHER)
    examples = with_teacher(training.align(data, first), teacher.acoustic.scorer, heard)
    model = small(examples, first, sounds)
    ngram = english_ngram(corpora, set(data.lexicon.spellings))
    model = replace(model, acoustic=replace(model.acoustic, scale=SCALE), language_model=ngram)
    model = with_boundaries(model, islice(speech(corpora, ["librispeech"]), 0, None, 4))
    io.save_model(folder / "english.model", model, half=True)
    io.save_model(folder / "english-large.model", large(corpora, encoder, workspace), half=True)
    workspace.remove()
    print(f"{data.hours:.2f} h, with {len(data.left_out)} utterances left out")


if __name__ == "__main__":
    main(Path(os.environ["JAXNN_DATA"]), Path(*sys.argv[1:]))
