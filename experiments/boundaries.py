"""How near are the boundaries to those that other people placed?

python experiments/boundaries.py [timit|voxangeles|letters|librispeech|degraded|formats]...

The corpora are under JAXNN_DATA. `timit` scores the bundled model against its labellers, as it is
and in five draws of real noise at 10 dB.

`voxangeles` trains the default recipe and scores phones against corrected ones. `letters` does the
same with no lexicon, on words spelled with each phone's base letter. `librispeech` scores the
bundled model's words against Kaldi's, which are automatic. `degraded` does so on every sixth
clip at 8 kHz, in white noise and in a simulated room. `formats` compares every twelfth clip with
copies of it in other formats.
"""

import os
import sys
import time
from io import BytesIO
from pathlib import Path
from unicodedata import normalize

import numpy as np
import soundfile
import soxr
import timit

from jaxnn import asr, io


def score(name, model, speech, ctm, tier):
    """Print the errors of all starts and ends. CPU time leaves out reading the audio."""
    began = time.process_time()
    results = asr.Aligner(model).align(speech)
    seconds = time.process_time() - began
    references, errors, unmatched = timit.read_ctm(ctm), [], 0
    for result in results:
        found = [(span.start, span.end) for span in getattr(result, tier)]
        if right := references.get(Path(result.id).name):
            if len(found) == len(right):
                errors.append(1000 * np.subtract(found, [one[1:] for one in right]))
            else:
                unmatched += 1
    signed = np.concatenate(errors).round(3)
    lost = sum(result.status == "failed" for result in results)
    print(
        f"{name}: mean error {np.abs(signed).mean():.1f} ms over {len(signed)} {tier}, "
        f"{np.mean(np.abs(signed) <= 20):.1%} within 20 ms, signed {signed.mean():+.1f} ms; "
        f"{lost} of {len(results)} files lost, {unmatched} not comparable; "
        f"aligned in {seconds:.1f} CPU s",
        flush=True,
    )


def against_timit(data):
    aligner, speech = asr.Aligner(io.load_model()), list(io.read_corpus(data / "timit/corpus"))
    noisy = [timit.in_noise(speech, data / "noise", seed) for seed in range(5)]
    for name, draws in ("timit", [speech]), ("timit in noise", noisy):
        timit.report(name, [aligner.align(draw) for draw in draws], data / "timit")


def voxangeles(folder, name):
    speech = list(io.read_corpus(folder / "corpus"))
    lexicon = io.read_lexicon(folder / "lexicon.txt")
    if name == "letters":
        said = [lexicon.pronounce(one.text.strip())[0] for one in speech]
        texts = ["".join(normalize("NFD", phone)[0] for phone in phones) for phones in said]
        speech = [one._replace(text=text) for one, text in zip(speech, texts, strict=True)]
        lexicon = None
    began = time.process_time()
    model = asr.train(speech, lexicon).model
    print(f"{name}: trained in {time.process_time() - began:.0f} CPU s")
    score(name, model, speech, folder / "phones.ctm", "phones")


def degraded(speech):
    """Each kind of harm, by name, and the speech after it."""
    random, time = np.random.default_rng(0), np.arange(8000) / 16000
    room = np.where(time > 0.005, random.normal(size=8000) * 1e-3 ** (time / 0.5), 0)
    room = np.append(1, room / np.linalg.norm(room))  # As much echo as direct sound.
    harms = {
        "8 kHz": lambda samples: soxr.resample(samples, 16000, 8000),
        "noise at 10 dB": lambda x: x + x.std() / 10**0.5 * random.normal(size=len(x)),
        "0.5 s of reverberation": lambda x: np.fft.irfft(
            np.fft.rfft(x, 1 << 20) * np.fft.rfft(room, 1 << 20)
        )[: len(x)],
    }
    yield "unharmed", speech
    for name, harm in harms.items():
        rate = 8000 if name == "8 kHz" else 16000
        yield name, [one._replace(samples=harm(one.samples), sample_rate=rate) for one in speech]


def formats(speech):
    """Print how far the boundaries of words move when each clip is saved in another way."""
    aligner = asr.Aligner(io.load_model())

    def times(rate, gain, format, subtype):
        copies = []
        for one in speech:
            samples, file = gain * soxr.resample(one.samples, one.sample_rate, rate), BytesIO()
            soundfile.write(file, samples, rate, subtype, format=format)
            copies.append(asr.Utterance(*soundfile.read(BytesIO(file.getvalue())), one.text))
        return np.ravel([word[1:3] for result in aligner.align(copies) for word in result.words])

    plain = times(16000, 1, "WAV", "FLOAT")
    for name, *way in [
        ("44.1 kHz", 44100, 1, "WAV", "FLOAT"),
        ("Opus", 16000, 1, "OGG", "OPUS"),
        ("Vorbis", 16000, 1, "OGG", "VORBIS"),
        ("MP3", 16000, 1, "MP3", "MPEG_LAYER_III"),
        ("µ-law", 16000, 1, "WAV", "ULAW"),
        ("16 bits at -30 dB", 16000, 0.0316, "WAV", "PCM_16"),
    ]:
        moves = np.abs(1000 * (times(*way) - plain)).round()
        print(
            f"{name}: {np.mean(moves <= 10):.1%} of {len(moves)} within 10 ms, all in {max(moves)}"
        )


if __name__ == "__main__":
    if "JAXNN_DATA" not in os.environ:
        sys.exit(__doc__)
    data = Path(os.environ["JAXNN_DATA"])
    for name in sys.argv[1:] or ["timit", "voxangeles", "librispeech"]:
        if name == "timit":
            against_timit(data)
        elif name in ("librispeech", "degraded"):
            dev = list(io.read_corpus(data / "librispeech/dev"))
            for title, speech in degraded(dev[::6]) if name == "degraded" else [(name, dev)]:
                score(title, io.load_model(), speech, data / "librispeech/dev.words.ctm", "words")
        elif name == "formats":
            formats(list(io.read_corpus(data / "librispeech/dev"))[::12])
        elif name in ("voxangeles", "letters"):
            voxangeles(data / "voxangeles", name)
        else:
            sys.exit(__doc__)
