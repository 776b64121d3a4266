"""The peers of the `inference` benchmark, each at its fastest. One that is absent gives None."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks import harness
from benchmarks.harness import on_cpu

peer = functools.cache(harness.peer)  # Each absence is reported once.


class Model(NamedTuple):
    initial: np.ndarray  # [states]: probabilities
    transitions: np.ndarray  # [states, states]: probabilities


class Contender(NamedTuple):
    call: Callable[[], Any]
    items: int  # How much of the batch it does.


def with_gradient(loss: Callable) -> Callable:
    """A compiled function that gives each item's loss, and the gradient of their sum."""

    @jax.jit
    def both(logits: jax.Array, *rest: jax.Array) -> tuple[jax.Array, jax.Array]:
        losses, pull_back = jax.vjp(lambda logits: loss(logits, *rest), logits)
        return losses, pull_back(jnp.ones_like(losses))[0]

    return both


def optax_ctc(logits: np.ndarray, labels: np.ndarray) -> Contender:
    inputs = jax.device_put((logits, np.zeros(logits.shape[:2]), labels, np.zeros(labels.shape)))
    return Contender(functools.partial(with_gradient(optax.ctc_loss), *inputs), len(logits))


def torch_ctc(logits: np.ndarray, labels: np.ndarray) -> Contender | None:
    (torch, device), (batch, frames, _) = harness.pytorch(), logits.shape
    if not torch:
        return None
    time_major = torch.tensor(logits.transpose(1, 0, 2).copy(), device=device, requires_grad=True)
    rest = torch.tensor(labels, device=device), (frames,) * batch, (labels.shape[1],) * batch

    def call() -> tuple[Any, Any]:
        losses = torch.nn.functional.ctc_loss(time_major.log_softmax(2), *rest, reduction="none")
        (gradient,) = torch.autograd.grad(losses.sum(), time_major)
        if device == "cuda":
            torch.cuda.synchronize()
        return losses.detach(), gradient.transpose(0, 1)

    return Contender(call, batch)


def _hmmlearn(model: Model, scores: np.ndarray, solve: Callable) -> Contender | None:
    """`solve(estimator, frames, lengths)`, where the frames are their own log likelihoods."""
    if not (on_cpu() and (base := peer("hmmlearn.base"))):
        return None

    class Given(base.BaseHMM):
        def _compute_log_likelihood(self, frames: np.ndarray) -> np.ndarray:
            return frames

    estimator = Given(len(model.initial), implementation="scaling")  # Far faster than "log".
    estimator.startprob_, estimator.transmat_ = model
    frames, lengths = np.concatenate(scores, dtype=float), [scores.shape[1]] * len(scores)
    return Contender(functools.partial(solve, estimator, frames, lengths), len(scores))


def hmmlearn_posteriors(model: Model, scores: np.ndarray) -> Contender | None:
    def solve(estimator: Any, frames: np.ndarray, lengths: list[int]) -> tuple:
        total, posteriors = estimator.score_samples(frames, lengths)
        return total, posteriors.reshape(scores.shape)

    return _hmmlearn(model, scores, solve)


def hmmlearn_viterbi(model: Model, scores: np.ndarray) -> Contender | None:
    def solve(estimator: Any, frames: np.ndarray, lengths: list[int]) -> np.ndarray:
        return estimator.predict(frames, lengths).reshape(scores.shape[:2])

    return _hmmlearn(model, scores, solve)


def _dynamax(model: Model, scores: np.ndarray, solve: Callable) -> Contender | None:
    """`solve(module, initial, transitions, scores)` for one item, mapped and compiled."""
    if not (module := peer("dynamax.hidden_markov_model")):
        return None
    solve = jax.jit(jax.vmap(functools.partial(solve, module), (None, None, 0)))
    return Contender(functools.partial(solve, *jax.device_put((*model, scores))), len(scores))


def dynamax_posteriors(model: Model, scores: np.ndarray) -> Contender | None:
    def solve(module: Any, *inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        with jax.default_matmul_precision("highest"):  # A GPU's default has 10 bits, not 23.
            posterior = module.hmm_smoother(*inputs)
        return posterior.marginal_loglik, posterior.smoothed_probs

    return _dynamax(model, scores, solve)


def dynamax_viterbi(model: Model, scores: np.ndarray) -> Contender | None:
    return _dynamax(model, scores, lambda module, *inputs: module.hmm_posterior_mode(*inputs))
