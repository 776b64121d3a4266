"""Inference on sparse graphs, for batches of unequal length."""

from jaxnn.hmm.graph import Graph, from_arcs, stack
from jaxnn.hmm.inference import Path, viterbi

__all__ = ["Graph", "Path", "from_arcs", "stack", "viterbi"]
