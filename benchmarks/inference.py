"""CTC, forward-backward and Viterbi against optax, PyTorch, hmmlearn and dynamax.

Scores are standard normal. For the HMMs, a path that is drawn from the model gets 2 more: on pure
noise dynamax loses the range of a left-to-right model, and its results are wrong. Items are of one
length, since not every peer takes lengths.

hmmlearn uses one core, so every side of an HMM's row gets one. Both of its peers keep a dense
matrix of transitions. A left-to-right model's is nearly all zeros, which jaxnn skips, and so those
rows are marked `peer_dense`: they measure the form of the model more than the code.

JAX contenders are jitted and have their inputs on the device. A peer that would take many seconds,
and whose time is linear in the batch, gets the first `peer_items` items and has its time scaled up.

On an accelerator every peer runs on the same card, on the whole batch and in float32, and hmmlearn
is left out. All cases are first compiled at once, on the host's cores.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np
from numpy.testing import assert_allclose

from benchmarks import inference_peers as peers
from benchmarks.harness import Row, on_cpu, on_host, one_core, race, row
from jaxnn import hmm
from jaxnn.machine import usable_cores

BATCHES, FRAMES = (1, 64), (100, 1000)
# The batch, the frames and the classes.
CTC_SHAPES = (1, 100, 32), (1, 1000, 32), (64, 100, 32), (64, 1000, 32), (64, 200, 1000)
MODELS = ("dense", 32), ("left-to-right", 32), ("left-to-right", 500)
MOST_PEER_WORK = 1e8  # Items × frames × states², for the peers that loop over those.


class Case(NamedTuple):
    name: str
    ours: Callable
    contenders: dict[str, peers.Contender | None]
    check: Callable
    batch: int


def warm_up(case: Case) -> float:
    """Call everything once. Returns the seconds of jaxnn's first call."""
    calls = {name: contender.call for name, contender in case.contenders.items() if contender}
    return race({"jaxnn": case.ours, **calls}, rounds=1)["jaxnn"].first_seconds


def compare(case: Case, first_seconds: float | None = None) -> Iterator[Row]:
    title, ours, contenders, check, batch = case
    present = {name: contender for name, contender in contenders.items() if contender}
    calls = {name: contender.call for name, contender in present.items()}
    timings = race({"jaxnn": ours, **calls}, rounds=15, budget=5.0)
    if first_seconds:
        timings["jaxnn"] = timings["jaxnn"]._replace(first_seconds=first_seconds)
    for name, (_, items) in present.items():
        theirs = timings[name]
        first_items = jax.tree.map(
            lambda array, n=items: np.asarray(array)[:n], timings["jaxnn"].result
        )
        check(first_items, jax.tree.map(on_host, theirs.result))
        scaled = theirs._replace(seconds=theirs.seconds * batch / items)
        sample = {"peer_items": items} if items < batch else {}
        form = {"peer_dense": True} if "left-to-right" in title else {}
        yield row(title, name, timings["jaxnn"], scaled, **sample, **form)


def check_totals_and_posteriors(ours: tuple, theirs: tuple) -> None:
    assert_allclose(np.sum(ours[0]), np.sum(theirs[0]), rtol=1e-5, atol=1e-2)
    # Peers that keep unshifted logs in float32 are this far out after a thousand frames.
    assert np.abs(ours[1] - np.asarray(theirs[1])).max() < 1e-2


def check_paths(ours: np.ndarray, theirs: np.ndarray) -> None:
    assert np.mean(ours == np.asarray(theirs)) > 0.995  # Rounding breaks near ties.


def ctc_case(batch: int, frames: int, classes: int) -> Case:
    rng, size = np.random.default_rng(0), frames // 5
    logits = rng.standard_normal((batch, frames, classes), np.float32)
    labels = rng.integers(1, classes, (batch, size), np.int32)
    inputs = jax.device_put((logits, np.full(batch, frames), labels, np.full(batch, size)))
    return Case(
        f"CTC, {classes} classes, {batch} × {frames} frames",
        functools.partial(peers.with_gradient(hmm.ctc_loss), *inputs),
        {"optax": peers.optax_ctc(logits, labels), "PyTorch": peers.torch_ctc(logits, labels)},
        check_totals_and_posteriors,
        batch,
    )


def random_model(kind: str, size: int, rng: np.random.Generator) -> peers.Model:
    if kind == "dense":
        return peers.Model(rng.dirichlet(np.ones(size)), rng.dirichlet(np.ones(size), size))
    advance = np.diag(rng.uniform(0.2, 0.6, size - 1), 1)
    return peers.Model(np.eye(size)[0], advance + np.diag(1 - advance.sum(axis=1)))


def sample_scores(
    model: peers.Model, batch: int, frames: int, rng: np.random.Generator
) -> np.ndarray:
    scores = rng.standard_normal((batch, frames, len(model.initial)), np.float32)
    cumulative = np.broadcast_to(model.initial.cumsum(), scores[:, 0].shape)
    following = model.transitions.cumsum(axis=1)
    for frame in range(frames):
        states = (rng.random((batch, 1)) < cumulative).argmax(axis=1)
        scores[np.arange(batch), frame, states] += 2
        cumulative = following[states]
    return scores


def hmm_cases(kind: str, size: int, batch: int, frames: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    model = random_model(kind, size, rng)
    scores = sample_scores(model, batch, frames, rng)
    with np.errstate(divide="ignore"):
        graph = hmm.from_dense(np.log(model.transitions), initial=np.log(model.initial))
    inputs = jax.device_put((graph, scores))
    few = scores[: max(1, int(MOST_PEER_WORK / frames / size**2))] if on_cpu() else scores
    case = f"{kind} {size}, {batch} × {frames} frames"
    yield Case(
        f"forward-backward, {case}",
        functools.partial(jax.jit(lambda *inputs: hmm.posteriors(*inputs)[::-1]), *inputs),
        {
            "hmmlearn": peers.hmmlearn_posteriors(model, few),
            "dynamax": peers.dynamax_posteriors(model, scores),
        },
        check_totals_and_posteriors,
        batch,
    )
    yield Case(
        f"Viterbi, {case}",
        functools.partial(jax.jit(lambda *inputs: hmm.viterbi(*inputs).states), *inputs),
        {
            "hmmlearn": peers.hmmlearn_viterbi(model, few),
            "dynamax": peers.dynamax_viterbi(model, few),
        },
        check_paths,
        batch,
    )


def run() -> Iterator[Row]:
    shapes = list(itertools.product(BATCHES, FRAMES))
    ctc = itertools.starmap(ctc_case, CTC_SHAPES)
    hmms = (case for model in MODELS for shape in shapes for case in hmm_cases(*model, *shape))
    if on_cpu():
        yield from itertools.chain.from_iterable(map(compare, ctc))
        with one_core():
            yield from itertools.chain.from_iterable(map(compare, hmms))
        return
    contested = [case for case in [*ctc, *hmms] if any(case.contenders.values())]
    with ThreadPoolExecutor(usable_cores()) as pool:
        first_seconds = list(pool.map(warm_up, contested))
    for case, seconds in zip(contested, first_seconds, strict=True):
        yield from compare(case, seconds)
