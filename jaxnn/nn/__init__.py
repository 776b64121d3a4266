"""Neural networks as pure functions, and one loop that trains them all."""

from jaxnn.nn import manual
from jaxnn.nn.activations import ACTIVATIONS
from jaxnn.nn.architectures import mlp, tdnn, unit
from jaxnn.nn.devices import fast_products
from jaxnn.nn.flax_adapter import from_linen, from_nnx
from jaxnn.nn.inference import evaluate, posteriors
from jaxnn.nn.losses import accuracy, cross_entropy, masked_mean, squared_error
from jaxnn.nn.network import Network, Padded, Params, Stateful
from jaxnn.nn.perceptron import Perceptron, train_perceptron
from jaxnn.nn.sequence_networks import conformer, lstm
from jaxnn.nn.steps import TrainState, initial_state
from jaxnn.nn.training import Trained, sweep, train

__all__ = [
    "ACTIVATIONS",
    "Network",
    "Padded",
    "Params",
    "Perceptron",
    "Stateful",
    "TrainState",
    "Trained",
    "accuracy",
    "conformer",
    "cross_entropy",
    "evaluate",
    "fast_products",
    "from_linen",
    "from_nnx",
    "initial_state",
    "lstm",
    "manual",
    "masked_mean",
    "mlp",
    "posteriors",
    "squared_error",
    "sweep",
    "tdnn",
    "train",
    "train_perceptron",
    "unit",
]
