from . import training
from .align.aligner import Aligner, align_emissions
from .decode.captions import Captions
from .decode.decoder import Decoder
from .decode.extraction import extract
from .decode.recognizer import Recognizer
from .decode.spotter import Spotter
from .decode.stream import Stream
from .decode.transcriber import Transcriber
from .model import Ctc, Emissions, Model
from .results import Alternative, Doubt, Event, Result, Score, Span, Utterance, score
from .training.frames import train_on_frames
from .training.monitor import Epoch
from .training.pipeline import Training, train
from .training.recipes import RECIPES, Recipe

__all__ = [
    "RECIPES",
    "Aligner",
    "Alternative",
    "Captions",
    "Ctc",
    "Decoder",
    "Doubt",
    "Emissions",
    "Epoch",
    "Event",
    "Model",
    "Recipe",
    "Recognizer",
    "Result",
    "Score",
    "Span",
    "Spotter",
    "Stream",
    "Training",
    "Transcriber",
    "Utterance",
    "align_emissions",
    "extract",
    "score",
    "train",
    "train_on_frames",
    "training",
]
