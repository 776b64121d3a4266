"""What can a perceptron learn, and what needs a hidden layer?

python experiments/perceptron.py [PLOT.png]
"""

import sys

import jax
import numpy as np
import optax
from matplotlib.figure import Figure

from jaxnn import nn

CORNERS = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
TASKS = {"AND": [0, 0, 0, 1], "OR": [0, 1, 1, 1], "XOR": [0, 1, 1, 0]}
EPOCHS = 100

rng = np.random.default_rng(0)
corner = rng.integers(4, size=400)
points = CORNERS[corner] + rng.uniform(-0.4, 0.4, (400, 2))  # Small enough for a line to pass.
seen, unseen = slice(200), slice(200, None)
axis = np.linspace(-1.6, 1.6, 161)
grid = np.stack(np.meshgrid(axis, axis), axis=-1)
network, optimizer = nn.mlp([2, 8, 2], activation="tanh"), optax.sgd(0.5)

figure = Figure(figsize=(9, 6), layout="constrained")
print(f"{'task':<6}{'model':<12}{'epochs':>7}{'error on new points':>21}")
for (task, truth), panels in zip(TASKS.items(), figure.subplots(2, 3).T, strict=True):
    classes = np.array(truth)[corner]
    data = points[seen], classes[seen]
    perceptron = nn.train_perceptron(*data, max_epochs=EPOCHS)
    mlp = nn.train(
        network, network.init(jax.random.key(0)), data, optimizer=optimizer, epochs=EPOCHS
    )
    models = {
        "perceptron": (len(perceptron.errors), perceptron.predict),
        "MLP 2-8-2": (EPOCHS, lambda x, mlp=mlp: network.apply(mlp.params, x).argmax(axis=-1)),
    }
    for (name, (epochs, predict)), panel in zip(models.items(), panels, strict=True):
        error = np.mean(predict(points[unseen]) != classes[unseen])
        print(f"{task:<6}{name:<12}{epochs:>7}{error:>21.1%}")
        panel.pcolormesh(axis, axis, predict(grid), cmap="coolwarm", vmin=0, vmax=1, alpha=0.25)
        panel.scatter(*points[unseen].T, c=classes[unseen], cmap="coolwarm", s=10)
        panel.set(title=f"{task}, {name}: {error:.1%} wrong", xticks=[], yticks=[])
if sys.argv[1:]:
    figure.savefig(sys.argv[1])
