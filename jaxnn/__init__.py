"""Neural networks and a speech decoder in JAX."""

__version__ = "0.2.0"
