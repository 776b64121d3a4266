from .bigram import Bigram
from .builders import chain, ctc_graph, from_dense
from .formats import from_openfst, to_graphviz, to_openfst
from .graph import Graph, from_arcs, stack
from .inference import Path, Posteriors, log_total, posteriors, viterbi
from .lattice import Lattice
from .losses import CtcAlignment, ctc_align, ctc_loss, mmi_loss

__all__ = [
    "Bigram",
    "CtcAlignment",
    "Graph",
    "Lattice",
    "Path",
    "Posteriors",
    "chain",
    "ctc_align",
    "ctc_graph",
    "ctc_loss",
    "from_arcs",
    "from_dense",
    "from_openfst",
    "log_total",
    "mmi_loss",
    "posteriors",
    "stack",
    "to_graphviz",
    "to_openfst",
    "viterbi",
]
