"""The fastest form of a Transformer's parameters on this machine."""

from typing import NamedTuple

import jax

from jaxnn.machine import own_devices, usable_cores
from jaxnn.nn import int8
from jaxnn.nn.attention import to_bfloat16
from jaxnn.nn.bfloat16 import is_fast_on_cpu
from jaxnn.nn.network import Params


class Fastest(NamedTuple):
    params: Params
    integers: bool  # If so, the layers run at once on NumPy's arrays, and not under `jit`.
    threads: int  # How many calls at once keep the machine busy.


def fastest(params: Params, integers: bool | None = None) -> Fastest:
    """In integers on a CPU with AVX2, in bfloat16 on an accelerator, and otherwise as they are.

    `integers` overrules the first of those. The result is for inference only.
    """
    on_cpu = own_devices()[0].platform == "cpu"
    if on_cpu and int8.AVAILABLE if integers is None else integers:
        return Fastest(int8.quantize(params), True, usable_cores())
    return Fastest(jax.device_put(params if on_cpu else to_bfloat16(params)), False, 1)


def fastest_floats(params: Params) -> Params:
    """In bfloat16 where the device multiplies that faster than float32."""
    gains = own_devices()[0].platform != "cpu" or is_fast_on_cpu()
    return to_bfloat16(params) if gains else params
