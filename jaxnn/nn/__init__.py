"""Neural networks as pure functions, and one loop that trains them all."""

from jaxnn.nn.architectures import mlp, tdnn
from jaxnn.nn.flax_adapter import from_linen, from_nnx
from jaxnn.nn.losses import accuracy, cross_entropy, squared_error
from jaxnn.nn.network import Network, Params, Stateful
from jaxnn.nn.training import Trained, TrainState, initial_state, train

__all__ = [
    "Network",
    "Params",
    "Stateful",
    "TrainState",
    "Trained",
    "accuracy",
    "cross_entropy",
    "from_linen",
    "from_nnx",
    "initial_state",
    "mlp",
    "squared_error",
    "tdnn",
    "train",
]
