"""Differentiable inference on sparse graphs, for batches of unequal length."""

from jaxnn.hmm.builders import chain, ctc_graph, from_dense
from jaxnn.hmm.graph import Graph, from_arcs, stack
from jaxnn.hmm.inference import Path, Posteriors, log_total, posteriors, viterbi
from jaxnn.hmm.losses import CtcAlignment, ctc_align, ctc_loss, mmi_loss

__all__ = [
    "CtcAlignment",
    "Graph",
    "Path",
    "Posteriors",
    "chain",
    "ctc_align",
    "ctc_graph",
    "ctc_loss",
    "from_arcs",
    "from_dense",
    "log_total",
    "mmi_loss",
    "posteriors",
    "stack",
    "viterbi",
]
