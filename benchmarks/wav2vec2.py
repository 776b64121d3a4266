"""The rows of `pretrained` for wav2vec2: from samples to greedy text, beside transformers.

Both are loaded beforehand and use every core. The base model takes no attention mask, so
transformers runs each clip alone, and a long file in windows of 25 s that overlap as ours do. Its
row is for float32, its default, and there is one more for bfloat16 where the processor has it.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from benchmarks.harness import Row, corpus, peer, race, row
from jaxnn import asr, io
from jaxnn.io.hub import open_pretrained
from jaxnn.pretrained.wav2vec2_windows import cut

MODEL, RATE = "facebook/wav2vec2-base-960h", 16000

Contender = Callable[[Sequence[asr.Utterance]], list]


def contenders() -> dict[str, Contender]:
    if not (package := peer("transformers")) or not (torch := peer("torch")):
        return {}
    model, folder = io.load_wav2vec2(MODEL), open_pretrained(MODEL, ["wav2vec2"]).path("vocab.json")
    decoder = asr.Decoder(model.acoustic.topology)
    processor = package.Wav2Vec2Processor.from_pretrained(folder.parent)

    def transformers(dtype: object) -> Contender:
        network = package.Wav2Vec2ForCTC.from_pretrained(folder.parent, dtype=dtype)

        @torch.inference_mode()
        def text(one: asr.Utterance) -> str:
            tokens = []
            for samples, kept in cut(model.acoustic.config, one.samples):
                inputs = processor(samples, sampling_rate=RATE, return_tensors="pt").input_values
                tokens += network(inputs.to(dtype)).logits[0, kept].argmax(-1).tolist()
            return processor.decode(tokens)

        return lambda speech: list(map(text, speech))

    def ours(speech: Sequence[asr.Utterance]) -> list:
        return decoder.transcribe(model.acoustic.emissions(list(model.clips(speech))))

    found = {"ours": ours, "transformers": transformers(torch.float32)}
    if torch.cpu._is_avx512_bf16_supported():
        found["transformers, bfloat16"] = transformers(torch.bfloat16)
    return found


def run() -> Iterator[Row]:
    if not (folder := corpus("librispeech/dev")) or not (each := contenders()):
        return
    every = max(1, round(60 / float(os.environ.get("JAXNN_MINUTES", 3))))  # The set lasts an hour.
    clips = list(islice(io.read_corpus(folder), 0, None, every))
    samples = np.concatenate([one.samples for one in clips])
    whole = asr.Utterance(samples, RATE, " ".join(one.text for one in clips))
    for kind, speech in (f"{len(clips)} clips", clips), ("one file", [whole]):
        calls = {name: lambda one=one, speech=speech: one(speech) for name, one in each.items()}
        timings, texts = race(calls, rounds=1), [one.text for one in speech]
        errors = {name: asr.score(texts, one.result).word_error for name, one in timings.items()}
        case = f"wav2vec2 base, {kind} of librispeech, {len(samples) / RATE / 60:.1f} min"
        for name in list(each)[1:]:
            own = {"word_error": errors["ours"], "peer_word_error": errors[name]}
            yield row(case, name, timings["ours"], timings[name], **own)
