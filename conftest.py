"""Settings for the tests and the docstring examples."""

import contextlib
import os
from pathlib import Path
from unittest import mock

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Before NumPy loads, as the command line does.

import jax
import pytest
from hypothesis import settings

jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_default_matmul_precision", "highest")  # A GPU would round to ten bits.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@contextlib.contextmanager
def _as_accelerator():
    """Take an accelerator's branches and sizes on any device, and round products as it would."""
    from jax.extend.core.primitives import dot_general_p

    from jaxnn.nn.devices import Devices

    def rounding(*operands, bind=dot_general_p.bind, **options):
        if options["precision"] == jax.lax.DotAlgorithmPreset.BF16_BF16_F32:
            operands = [jax.lax.reduce_precision(operand, 8, 7) for operand in operands]
        return bind(*operands, **options)

    with (
        mock.patch.object(dot_general_p, "bind", rounding),
        mock.patch.object(
            jax.lax, "platform_dependent", lambda *args, default, cpu: default(*args)
        ),
        mock.patch.object(Devices, "visible", lambda local=False: Devices("gpu")),
        mock.patch.object(Devices, "has_room_for", lambda self, size: True),
    ):
        yield


@pytest.fixture
def as_accelerator():
    with _as_accelerator():
        yield


@pytest.fixture(scope="session", autouse=True)
def _all_as_accelerator():
    with _as_accelerator() if os.environ.get("JAXNN_AS_ACCELERATOR") else contextlib.nullcontext():
        yield


@pytest.fixture(scope="session")
def corpora():
    """The folder that holds an4/ and librispeech/."""
    if not os.environ.get("JAXNN_DATA"):
        pytest.skip("set JAXNN_DATA to run the tests that need corpora")
    return Path(os.environ["JAXNN_DATA"])
