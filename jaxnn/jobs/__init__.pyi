from . import lm
from .aligning import align
from .decoding import decode
from .demo import DEMO_CORPUS, demo
from .exporting import export
from .listening import listen
from .saving import write
from .scoring import score
from .spotting import spot
from .training import train, train_on_frames
from .validating import validate

__all__ = [
    "DEMO_CORPUS",
    "align",
    "decode",
    "demo",
    "export",
    "listen",
    "lm",
    "score",
    "spot",
    "train",
    "train_on_frames",
    "validate",
    "write",
]
