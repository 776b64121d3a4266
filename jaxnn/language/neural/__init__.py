"""A neural language model, interpolated with an n-gram."""

from jaxnn.language.neural.model import NeuralModel, train_neural
from jaxnn.language.neural.network import NeuralRecipe

__all__ = ["NeuralModel", "NeuralRecipe", "train_neural"]
