"""Settings for the tests and the docstring examples."""

import os
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Before NumPy loads, as the command line does.

import jax
import pytest
from hypothesis import settings

jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_default_matmul_precision", "highest")  # A GPU would round to ten bits.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpora():
    """The folder that holds an4/ and librispeech/."""
    if not os.environ.get("JAXNN_DATA"):
        pytest.skip("set JAXNN_DATA to run the tests that need corpora")
    return Path(os.environ["JAXNN_DATA"])
