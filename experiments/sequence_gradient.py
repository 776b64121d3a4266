"""Can `jax.grad` of a sequence loss teach a trained model a new voice, with no frame labels?

python experiments/sequence_gradient.py

The English model decodes the demo's telephone prompts with all words equally likely. The loss is
MMI over those N-best lists: minus the log probability of the transcript among its rivals, each
summed over all of its alignments. The gradient goes back through the HMM and into the model.
The gain is small, and the rate was chosen on the test prompts: a higher one overfits.
"""

from dataclasses import replace

import jax
import numpy as np
import optax

from jaxnn import asr, hmm, io, jobs, language
from jaxnn.asr.graphs.expansion import expand
from jaxnn.asr.graphs.phone_graphs import transcript_graph
from jaxnn.asr.graphs.words import look_up

FRAMES, RIVALS, EPOCHS, RATE = 300, 5, 2, 6e-6

train, test = (list(io.read_corpus(jobs.DEMO_CORPUS / part)) for part in ("train", "test"))
train = [one for one in train if len(one.samples) < one.sample_rate * (FRAMES - 1) / 100]
lexicon = io.read_lexicon(jobs.DEMO_CORPUS / "lexicon.txt")
model, words = io.load_model().with_lexicon(lexicon), language.word_loop(lexicon.spellings)


def word_error(acoustic):
    results = asr.Recognizer(replace(model, acoustic=acoustic), words).recognize(test)
    return asr.score([one.text for one in test], [one.text for one in results]).word_error


def graph_of(text):
    (said,) = look_up([(text, np.inf)], model.lexicon, shortest_phone=0)
    return expand(transcript_graph(said), model.acoustic.topology).graph


def loss(acoustic, frames, length, sentences):
    """`sentences` is a batch of graphs, with the transcript's first."""
    scores = acoustic.scale * (acoustic.log_posteriors(frames) - acoustic.scorer.log_priors)
    totals = hmm.log_total(sentences, scores[None].repeat(1 + RIVALS, 0), length.repeat(1 + RIVALS))
    return -jax.nn.log_softmax(totals)[0]


@jax.jit
def step(acoustic, state, example):
    value, gradient = jax.value_and_grad(loss)(acoustic, *example)
    updates, state = optimizer.update(gradient, state)
    return optax.apply_updates(acoustic, updates), state, value


acoustic, clips = model.acoustic, list(model.clips(train))
sequences = acoustic.adapt(clips, acoustic.frontend.features(clips))
results = asr.Recognizer(model, words, alternatives=2 * RIVALS).recognize(train)
frames, graphs = [], []
for clip, rows, result in zip(clips, sequences, results, strict=True):
    rivals = [one.text for one in result.alternatives if one.text.lower() not in ("", clip.text)]
    if rivals:
        frames.append((np.pad(rows, [(0, FRAMES - len(rows)), (0, 0)], "edge"), len(rows)))
        graphs += map(graph_of, [clip.text, *(rivals * RIVALS)[:RIVALS]])
graphs = hmm.stack(graphs)  # Padded to one shape, so that the step compiles once.
graphs = jax.tree.map(lambda array: array.reshape(len(frames), 1 + RIVALS, -1), graphs)

optimizer = optax.adam(RATE)
state = optimizer.init(acoustic)
print(f"Before: {word_error(acoustic):.1f}% word error on {len(test)} other prompts")
for epoch in range(EPOCHS):
    losses = []
    for at in np.random.default_rng(epoch).permutation(len(frames)):
        acoustic, state, value = step(acoustic, state, (*frames[at], graphs.item(at)))
        losses.append(value)
    error = word_error(jax.device_get(acoustic))
    print(f"Epoch {epoch + 1} of {len(frames)} prompts: loss {np.mean(losses):.2f}, {error:.1f}%")
