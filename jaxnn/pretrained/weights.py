"""From the named tensors of a transformers checkpoint to the layers of `nn.attention`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from jaxnn.errors import InputError

Layer = dict[str, np.ndarray]


@dataclass(frozen=True)
class Weights:
    """The tensors whose names begin with `prefix`. Each is read as float32, its shape checked."""

    tensors: Mapping[str, np.ndarray]
    prefix: str = ""

    def under(self, name: str) -> "Weights":
        return Weights(self.tensors, f"{self.prefix}{name}.")

    def has(self, name: str) -> bool:
        return self.prefix + name in self.tensors

    def array(self, name: str, *shape: int) -> np.ndarray:
        if not self.has(name):
            raise InputError(f"its weights lack {self.prefix}{name}")
        array = self.tensors[self.prefix + name]
        if array.shape != shape:
            raise InputError(
                f"{self.prefix}{name} has the shape {list(array.shape)}, "
                f"but config.json implies {list(shape)}"
            )
        return np.asarray(array, np.float32)

    def dense(self, name: str, inputs: int, outputs: int, *, bias: bool = True) -> Layer:
        layer = {"weights": self.array(f"{name}.weight", outputs, inputs).T}
        return layer | {"bias": self.array(f"{name}.bias", outputs)} if bias else layer

    def norm(self, name: str, width: int) -> Layer:
        return {
            "scale": self.array(f"{name}.weight", width),
            "bias": self.array(f"{name}.bias", width),
        }

    def attention(self, name: str, width: int, *, key_bias: bool = True) -> dict[str, Layer]:
        return {
            "query": self.dense(f"{name}.q_proj", width, width),
            "key": self.dense(f"{name}.k_proj", width, width, bias=key_bias),
            "value": self.dense(f"{name}.v_proj", width, width),
            "output": self.dense(f"{name}.out_proj", width, width),
        }
