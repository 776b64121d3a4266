from .clips import Clip, Unusable, clips_of
from .ctc_fitting import fit_ctc
from .ctc_model import CtcModel
from .emissions import AcousticModel, Emissions
from .encoder_frontend import EncoderFrontend
from .examples import Examples
from .fitting import fit_hybrid
from .fmllr import Fmllr
from .frontend import Frontend
from .gmm import Gmm
from .hybrid import Framing, Hybrid
from .mixtures import Mixtures, fit_mixtures
from .optimisation import Store
from .scorer import Scorer
from .tied_model import TiedStateModel
from .topology import Ctc, TiedStates, Topology
from .tree import Tree
from .tying import grow_tree
from .wav2vec2 import Wav2Vec2

__all__ = [
    "AcousticModel",
    "Clip",
    "Ctc",
    "CtcModel",
    "Emissions",
    "EncoderFrontend",
    "Examples",
    "Fmllr",
    "Framing",
    "Frontend",
    "Gmm",
    "Hybrid",
    "Mixtures",
    "Scorer",
    "Store",
    "TiedStateModel",
    "TiedStates",
    "Topology",
    "Tree",
    "Unusable",
    "Wav2Vec2",
    "clips_of",
    "fit_ctc",
    "fit_hybrid",
    "fit_mixtures",
    "grow_tree",
]
