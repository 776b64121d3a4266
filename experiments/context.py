"""How much do a wider window and a deeper MLP help to tell phones apart?

python experiments/context.py

A GMM aligns the demo corpus. MLPs then learn the phone of each frame, and are scored on the
held-out prompts.
"""

from functools import partial

import jax
import numpy as np
import optax

from jaxnn import asr, features, io, jobs, nn

CONTEXTS, DEPTHS, WIDTH, EPOCHS = (0, 2, 5, 10), (0, 1, 3), 128, 4

speech = {part: list(io.read_corpus(jobs.DEMO_CORPUS / part)) for part in ("train", "test")}
lexicon = io.read_lexicon(jobs.DEMO_CORPUS / "lexicon.txt")
model = asr.train(speech["train"], lexicon, recipe="gmm").model

frames, labels = [], []
for utterances in speech.values():
    spectra = features.extract([one.samples for one in utterances], features.Filterbank(8000, 23))
    for rows, result in zip(spectra, asr.Aligner(model).align(utterances), strict=True):
        frames.append(features.level(rows) / 3)
        labels.append(np.zeros(len(rows), np.int32))
        for phone in result.phones:
            own = slice(round(100 * phone.start), round(100 * phone.end))
            labels[-1][own] = model.acoustic.topology.numbers[phone.label]
first_held_out = sum(map(len, frames[: len(speech["train"])]))
corpus = np.concatenate(frames), np.concatenate(labels)
train, test = np.split(np.arange(len(corpus[1]), dtype=np.int32), [first_held_out])


def gather(context, corpus, centres, key):
    return features.windows(corpus[0], centres, context), corpus[1][centres]


print("frame accuracy, %  " + "".join(f"{depth} hidden".rjust(10) for depth in DEPTHS))
for context in CONTEXTS:
    print(f"{2 * context + 1:2} frames".ljust(19), end="")
    for depth in DEPTHS:
        network = nn.mlp([(2 * context + 1) * 23, *[WIDTH] * depth, len(model.phones) + 1])
        trained = nn.train(
            network,
            network.init(jax.random.key(0)),
            train,
            optimizer=optax.adam(optax.linear_schedule(3e-3, 0, EPOCHS * len(train) // 128)),
            batch_size=128,
            epochs=EPOCHS,
            metrics={"accuracy": nn.accuracy},
            validation=test,
            prepare=partial(gather, context),
            shared=corpus,
        )
        print(f"{100 * trained.history[-1]['validation_accuracy']:10.1f}", end="", flush=True)
    print()
