"""How much of the gradient reaches the first layer of a deep MLP, for each activation?

    python experiments/activations.py [PLOT.png]

The table gives the norm of the first hidden layer's gradient over that of the last hidden layer,
at the initial weights. Far below 1 the gradient has vanished, and far above 1 it has exploded.
"""

import sys

import jax
import numpy as np
from matplotlib.figure import Figure

from jaxnn import nn

DEPTHS, WIDTH, CLASSES = [2, 4, 8, 16], 128, 10

rng = np.random.default_rng(0)
inputs, classes = rng.standard_normal((256, WIDTH)), rng.integers(CLASSES, size=256)


def gradient_norms(network: nn.Network) -> np.ndarray:
    """The norm of the gradient of each hidden layer's bias, which is the error that reaches it."""

    def loss(params: nn.Params) -> jax.Array:
        return nn.cross_entropy(network.apply(params, inputs), classes).mean()

    gradient = jax.jit(jax.grad(loss))(network.init(jax.random.key(0)))
    return np.array([np.linalg.norm(layer["bias"]) for layer in gradient[:-1]])


figure = Figure(figsize=(12, 4), layout="constrained")
values, slopes, flow = figure.subplots(1, 3)
points = np.linspace(-4, 4, 401)
print(f"{'hidden layers':<14}" + "".join(f"{depth:>10}" for depth in DEPTHS))
for name, function in nn.ACTIVATIONS.items():
    networks = [nn.mlp([WIDTH] * (depth + 1) + [CLASSES], activation=name) for depth in DEPTHS]
    norms = [gradient_norms(network) for network in networks]
    print(f"{name:<14}" + "".join(f"{one[0] / one[-1]:>10.2g}" for one in norms))
    values.plot(points, function(points), label=name)
    slopes.plot(points, jax.vmap(jax.grad(function))(points))
    flow.semilogy(np.arange(1, DEPTHS[-1] + 1), norms[-1])
values.set(title="Activation", xlabel="input", ylim=(-1.5, 3))
slopes.set(title="Its derivative", xlabel="input")
flow.set(title="Norm of the gradient", xlabel="hidden layer", xticks=[1, *DEPTHS])
values.legend()
if sys.argv[1:]:
    figure.savefig(sys.argv[1])
