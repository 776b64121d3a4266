"""What each command does, from paths to paths."""

from jaxnn.jobs import lm
from jaxnn.jobs.aligning import align
from jaxnn.jobs.decoding import decode
from jaxnn.jobs.demo import DEMO_CORPUS, demo
from jaxnn.jobs.exporting import export
from jaxnn.jobs.scoring import score
from jaxnn.jobs.training import train, train_on_frames
from jaxnn.jobs.validating import validate

__all__ = [
    "DEMO_CORPUS",
    "align",
    "decode",
    "demo",
    "export",
    "lm",
    "score",
    "train",
    "train_on_frames",
    "validate",
]
