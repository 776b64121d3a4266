"""Timings of jaxnn beside its peers. Run `python -m benchmarks all`."""

import os

os.environ.pop("OPENBLAS_CORETYPE", None)  # Before NumPy loads, so that it picks its best kernel.
