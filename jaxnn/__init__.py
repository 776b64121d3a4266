"""Neural networks and a speech decoder in JAX."""
