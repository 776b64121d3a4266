"""A neural language model and its n-gram, as one safetensors file."""

import jax

from jaxnn.io import checkpoints
from jaxnn.io.files import StrPath
from jaxnn.io.tensors import Format
from jaxnn.language import NeuralModel, NeuralRecipe, NGram
from jaxnn.language.neural.network import initial_weights

FORMAT = Format("neural language model", version=1)


def read(path: StrPath) -> NeuralModel:
    with FORMAT.reading(path) as stored:
        arrays = stored.arrays
        num_tokens, embedding = arrays["network/embeddings"].shape
        inputs, hidden = arrays["network/layers/0/weights"].shape
        recipe = NeuralRecipe(inputs // embedding, embedding, hidden)
        template = jax.eval_shape(lambda: initial_weights(jax.random.key(0), num_tokens, recipe))
        weights = checkpoints.from_arrays(arrays, template, "network/")
        return NeuralModel(NGram.from_arrays(stored.under("ngram/")), weights, arrays["shares"])


def write(path: StrPath, model: NeuralModel) -> None:
    parts = {"ngram": model.ngram.to_arrays(), "network": model.weights, "shares": model.shares}
    FORMAT.write(path, checkpoints.to_arrays(parts))
