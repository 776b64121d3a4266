"""Speech recognition and alignment on arrays in memory. `jaxnn.jobs` does the same on files."""

from jaxnn.asr.aligner import Aligner
from jaxnn.asr.extraction import extract
from jaxnn.asr.model import Model
from jaxnn.asr.recipes import RECIPES, Recipe
from jaxnn.asr.recognizer import Recognizer
from jaxnn.asr.results import Alternative, Doubt, Result, Span, Utterance
from jaxnn.asr.training import Training, train
from jaxnn.asr.training.networks import train_on_frames
from jaxnn.language.text.scoring import Score, score

__all__ = [
    "RECIPES",
    "Aligner",
    "Alternative",
    "Doubt",
    "Model",
    "Recipe",
    "Recognizer",
    "Result",
    "Score",
    "Span",
    "Training",
    "Utterance",
    "extract",
    "score",
    "train",
    "train_on_frames",
]
