"""Acoustic models, which turn frames into scores of units, and the tree that names the units."""

from jaxnn.acoustic.adaptation import Adapter
from jaxnn.acoustic.fitting import Store, fit_hybrid
from jaxnn.acoustic.gmm import Gmm
from jaxnn.acoustic.hybrid import Framing, Hybrid
from jaxnn.acoustic.lessons import Lesson
from jaxnn.acoustic.mixtures import Mixtures, fit_mixtures
from jaxnn.acoustic.scorer import AcousticModel
from jaxnn.acoustic.tree import Tree
from jaxnn.acoustic.tying import grow_tree

__all__ = [
    "AcousticModel",
    "Adapter",
    "Framing",
    "Gmm",
    "Hybrid",
    "Lesson",
    "Mixtures",
    "Store",
    "Tree",
    "fit_hybrid",
    "fit_mixtures",
    "grow_tree",
]
