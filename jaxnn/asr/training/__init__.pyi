from .alignments import align
from .data import TrainingSet, prepare
from .gaussians import flat_start, tie_states
from .networks import train_network
from .on_encoder import train_on_encoder

__all__ = [
    "TrainingSet",
    "align",
    "flat_start",
    "prepare",
    "tie_states",
    "train_network",
    "train_on_encoder",
]
