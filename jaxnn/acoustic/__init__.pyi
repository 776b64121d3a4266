from .clips import Clip, Unusable, clips_of
from .emissions import AcousticModel, Emissions
from .examples import Examples
from .fitting import Store, fit_hybrid
from .fmllr import Fmllr
from .frontend import Frontend
from .gmm import Gmm
from .hybrid import Framing, Hybrid
from .mixtures import Mixtures, fit_mixtures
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
    "Emissions",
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
    "fit_hybrid",
    "fit_mixtures",
    "grow_tree",
]
