"""Timings of jaxnn beside its peers. Run `python -m benchmarks all`."""
