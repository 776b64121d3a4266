from .alignments import align
from .data import TrainingSet, prepare
from .gaussians import flat_start, tie_states
from .networks import train_network

__all__ = ["TrainingSet", "align", "flat_start", "prepare", "tie_states", "train_network"]
