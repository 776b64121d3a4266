"""Fit the calibrations that ship in jaxnn/asr/decode, and print them.

JAXNN_DATA=corpora python experiments/calibrations.py english|ctc|whisper|keywords|grammar

They are fitted to speakers whom the English model has not heard, and to garbage. Nothing of
Common Voice's or LibriSpeech's dev set, or of VoxAngeles, is used.
"""

import os
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
from calibration_speech import calibration_speakers
from commands import is_known, near_misses

from jaxnn import asr, io, language
from jaxnn.acoustic.clips import Clip, clips_of
from jaxnn.asr.calibration import Calibration, log_odds, right_words
from jaxnn.asr.decode.confidence import TIED_STATES, marked
from jaxnn.jobs import DEMO_CORPUS
from jaxnn.jobs.models import named_model
from jaxnn.language.text import words_of

STIFFNESS = 3.0
# wav2vec2 is so sure of itself that small changes in its scores say much. Other CTC models are
# not, so its weights are held near those for tied states.
CTC_STIFFNESS = 100.0


def speech(corpora):
    """Sets of utterances, by name. The text of garbage is empty."""

    def read(path, text=None):
        text = path.with_suffix(".lab").read_text("utf-8") if text is None else text
        return asr.Utterance(*io.read_audio(path), text, path.parent.name)

    def backwards(utterances):
        return [asr.Utterance(one.samples[::-1], one.sample_rate, "") for one in utterances]

    voices, learners = (
        [read(path) for folder in folders for path in sorted(folder.glob("*.opus"))]
        for folders in calibration_speakers(corpora).values()
    )
    prompts = list(io.read_corpus(DEMO_CORPUS / "train"))
    brief = [one._replace(speaker=None) for one in prompts if len(one.text.split()) <= 2]
    noises = [sorted(kind.glob("*.opus"))[:8] for kind in sorted(Path(corpora, "noise").iterdir())]
    return {
        "voices": voices,
        "learners": learners[::2],
        "timit": list(io.read_corpus(Path(corpora, "timit/corpus")))[::2],
        "prompts": prompts[::8],
        "brief": brief[::3],
        "backwards": backwards(voices[::7] + learners[::20]),
        "brief backwards": backwards(brief[1::5]),
        "noise": [read(path, "")._replace(speaker=None) for own in noises for path in own[::4]],
    }


def searched(corpora, model, step):
    """Each set's evidence and right words, with a large n-gram and with a smaller one."""
    novels = io.read_arpa(Path(corpora, "librispeech/lm.arpa.xz"))
    english = io.load_model().language_model
    decoders = [asr.Recognizer(model, one).decoder for one in (english, novels)]
    for name, utterances in speech(corpora).items():
        some = utterances if name.startswith("brief") else utterances[::step]
        clips = [one for one in model.clips(some) if isinstance(one, Clip)]
        emissions, texts = list(model.acoustic.emissions(clips)), [one.text for one in clips]
        for share, decoder in enumerate(decoders):
            yield name, *marked(texts[share::2], decoder.alignments(emissions[share::2]))
    # A small task, in which nearly all is right.
    prompts = list(io.read_corpus(DEMO_CORPUS / "train"))
    ngram, clips = (
        language.train_ngram(one.text for one in prompts[::2]),
        model.clips(prompts[1::4]),
    )
    clips = [one for one in clips if isinstance(one, Clip)]
    alignments = asr.Recognizer(model, ngram).decoder.alignments(model.acoustic.emissions(clips))
    yield "own n-gram", *marked([one.text for one in clips], alignments)


def commanded(corpora, model):
    """Each utterance with a grammar of its own text, and with one of each kind of near miss."""
    sets = speech(corpora)
    prompts = list(io.read_corpus(DEMO_CORPUS / "train"))[::2]
    for name, utterances in ("prompts", prompts), ("sentences", sets["timit"] + sets["voices"]):
        usable = [one for one in utterances if is_known(words_of(one.text), model, most=8)]
        clips = list(model.clips(one._replace(speaker=None) for one in usable))
        phrases = [tuple(words_of(one.text)) for one in clips]
        misses = near_misses(phrases).values()
        for said, emissions in zip(phrases, model.acoustic.emissions(clips), strict=True):
            for phrase in said, *(own[said] for own in misses if said in own):
                grammar = language.phrase_grammar([phrase])
                decoder = asr.Decoder(emissions.topology, grammar, model.lexicon)
                if (evidence := next(decoder.alignments([emissions])).evidence) is not None:
                    yield name, evidence, np.equal(phrase, said)


def transcribed(corpora, transcriber):
    """Words with digits are left out, since the references spell numbers."""
    for name, utterances in speech(corpora).items():
        if name == "noise":  # Whisper's words for it are dropped before they get confidences.
            continue
        transcriber.language = "en" if name.startswith("brief") else None
        clips = [one for one in clips_of(utterances, keep_samples=True) if isinstance(one, Clip)]
        for draft in transcriber.drafts(clips):
            if words := [word.label for word in draft.timed.words]:
                spelt = np.array([not any(map(str.isdigit, word)) for word in words])
                yield name, draft.evidence[spelt], right_words(draft.clip.text, words)[spelt]


def spotted(corpora, model):
    """Keywords are words and pairs from the speech, and as many from elsewhere that it lacks."""

    def phrases(text):
        words = words_of(text)
        return Counter([*words, *map(" ".join, pairwise(words))])

    sets, random = speech(corpora), np.random.default_rng(0)
    utterances = sets["voices"] + sets["timit"] + sets["prompts"]
    others = sorted(Path(corpora, "commonvoice/train").glob("*.lab"))[:300]
    keywords = set()
    for texts in [one.text for one in utterances], [path.read_text("utf-8") for path in others]:
        said = sorted({one for text in texts for one in phrases(text) if len(one) > 2})
        for size, count in (1, 300), (2, 50):
            own = [one for one in said if one.replace(" ", "", 1).isalpha()]
            own = [one for one in own if len(one.split()) == size]
            keywords.update(random.choice(own, count, replace=False).tolist())
    spotter = asr.Spotter(model, sorted(keywords), threshold=0.01)
    spotter.calibration = None
    for utterance, result in zip(utterances, spotter.spot(utterances), strict=True):
        unclaimed = phrases(utterance.text)
        for hit in sorted(result.words, key=lambda hit: -hit.confidence):
            unclaimed[hit.label] -= 1
            yield "hits", log_odds(np.array([hit.confidence])), [unclaimed[hit.label] >= 0]


def fit(parts, prior=None, stiffness=STIFFNESS):
    names, evidence, right = zip(*parts, strict=True)
    names, evidence = np.repeat(names, list(map(len, right))), np.vstack(evidence)
    right, flat = np.concatenate(right), Calibration(0.0, (0.0,) * evidence.shape[1])
    calibration = (prior or flat).refitted(evidence, right, stiffness)
    for name in dict.fromkeys(names):
        mean, own = calibration.confidences(evidence[names == name]).mean(), right[names == name]
        print(f"{name}: {len(own)} words, {own.mean():.2f} right, mean confidence {mean:.2f}")
    print(
        f"Calibration({calibration.bias:.2f}, {tuple(np.round(calibration.weights, 2).tolist())})"
    )


if __name__ == "__main__":
    corpora = Path(os.environ["JAXNN_DATA"])
    match sys.argv[1:]:
        case ["english"]:
            fit(searched(corpora, io.load_model(), step=2))
        case ["ctc"]:
            model = named_model("facebook/wav2vec2-base-960h")
            fit(searched(corpora, model, step=3), TIED_STATES, CTC_STIFFNESS)
        case ["whisper"]:
            aligners = {"en": asr.Aligner(io.load_model())}
            fit(
                transcribed(corpora, asr.Transcriber(named_model("openai/whisper-small"), aligners))
            )
        case ["keywords"]:
            fit(spotted(corpora, io.load_model()))
        case ["grammar"]:
            fit(commanded(corpora, io.load_model()))
        case _:
            sys.exit(__doc__)
