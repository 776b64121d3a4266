"""A peer for `train --encoder`: wav2vec2 fine-tuned with CTC in transformers, for a given CPU time.

python experiments/wav2vec2_peer.py CORPORA CPU_SECONDS

It trains on `mboshi/train` and scores `mboshi/dev`: greedily, and then through jaxnn's decoder with
the trigrams that our own models get. One thread does the most in a CPU second.
"""

import sys
import time
import unicodedata
from pathlib import Path

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor

from jaxnn import asr, language
from jaxnn.io.corpus import find_entries
from jaxnn.io.language_models import read_sentences

NAME = "facebook/wav2vec2-base-960h"
BATCH, RATE, HEAD_RATE, WARM_UP = 4, 2e-4, 2e-3, 0.1
NEAREST = {"ε": "E", "ω": "O", " ": "|"}  # English tokens, for letters with no Latin base.

if len(sys.argv) != 3:
    sys.exit(__doc__)
mboshi, budget = Path(sys.argv[1], "mboshi"), float(sys.argv[2])
torch.set_num_threads(1)
torch.manual_seed(0)
train, dev = ([one.load() for one in find_entries(mboshi / part)] for part in ("train", "dev"))
texts, references = ([" ".join(one.text.split()) for one in part] for part in (train, dev))
tokens = ["<pad>", *sorted(set("".join(texts)))]

began = time.process_time()
processor = Wav2Vec2Processor.from_pretrained(NAME)
# A few epochs cannot overfit, so masking would only slow the learning.
model = Wav2Vec2ForCTC.from_pretrained(NAME, mask_time_prob=0.0, ctc_loss_reduction="mean")
model.freeze_feature_encoder()
# A random head would spend much of so short a run on blanks, so each row starts as an English one.
bases = (unicodedata.normalize("NFD", letter)[0] for letter in tokens[1:])
rows = processor.tokenizer.convert_tokens_to_ids(
    ["<pad>", *(NEAREST.get(base, base.upper()) for base in bases)]
)
head = torch.nn.Linear(model.config.hidden_size, len(tokens))
head.load_state_dict({name: one[rows] for name, one in model.lm_head.state_dict().items()})
model.lm_head, model.config.vocab_size = head, len(tokens)


def outputs(utterances, labels=None):
    samples = [np.asarray(one.samples, np.float32) for one in utterances]
    inputs = processor(samples, sampling_rate=16000, padding=True, return_tensors="pt")
    with torch.autocast("cpu", torch.bfloat16):
        return model(inputs.input_values, labels=labels)


groups = [{"params": model.wav2vec2.parameters()}, {"params": head.parameters()}]
optimiser, random = torch.optim.AdamW(groups, fused=True), np.random.default_rng(0)
lengths, batches, steps = np.array([len(one.samples) for one in train]), [], 0
model.train()
while (done := (time.process_time() - began) / budget) < 1:
    if not batches:  # Of like lengths, so that little is padding.
        order = np.argsort(lengths * random.uniform(0.9, 1.1, len(lengths)))
        batches = np.array_split(order, len(order) // BATCH)
    batch = batches.pop(random.integers(len(batches)))
    for group, rate in zip(optimiser.param_groups, (RATE, HEAD_RATE), strict=True):
        group["lr"] = rate * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
    spelt = [torch.tensor(list(map(tokens.index, texts[at]))) for at in batch]
    labels = torch.nn.utils.rnn.pad_sequence(spelt, batch_first=True, padding_value=-100)
    loss = outputs([train[at] for at in batch], labels).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimiser.step()
    optimiser.zero_grad()
    steps += 1
    if steps % 20 == 0:
        print(f"{done:.0%} of the time, {steps} steps, loss {loss.item():.2f}", flush=True)

print(f"{steps * BATCH / len(train):.1f} epochs in {time.process_time() - began:.0f} CPU s")
model.eval()
topology = asr.Ctc(tuple(tokens), 0, delimiter=tokens.index(" "))
with torch.no_grad():
    logits = [outputs([one]).logits[0].float().numpy() for one in dev]
emissions = [asr.Emissions.from_ctc(one, topology, 0.02) for one in logits]
sources = {"greedy": None, "own trigram": texts, "lm-text": read_sentences(mboshi / "lm-text.txt")}
for name, text in sources.items():
    decoder = asr.Decoder(topology, text and language.train_ngram(text))
    found = [one or "" for one in decoder.transcribe(emissions)]
    errors = sum(map(Levenshtein.distance, references, found)) / sum(map(len, references))
    print(f"{name}: CER {errors:.1%}, WER {asr.score(references, found).word_error:.1f}%")
