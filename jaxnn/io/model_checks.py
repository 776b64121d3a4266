"""A checksum shows that a model file is whole. These checks show that its sizes make sense."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxnn.acoustic import Framing, Gmm, Hybrid, Tree
from jaxnn.acoustic.gmm import NUM_CEPSTRA
from jaxnn.acoustic.tree import NUM_PLACES, PLACE, STATES_PER_PHONE
from jaxnn.asr.frontend import BANK
from jaxnn.asr.model import Model
from jaxnn.errors import InputError

_MOST_LAYERS = _MOST_COMPONENTS = 256
_MOST_REACH, _MOST_STRIDE = 3000, 16  # In frames.


def check_model(model: Model) -> None:
    """Raise an InputError unless the parts fit together."""
    mean, num_bins, num_units = model.frontend.mean, model.frontend.num_bins, model.tree.num_units
    _require(mean.shape == (BANK.num_bins,) and num_bins in range(1, len(mean) + 1), "filterbank")
    _require(_is_sound(model.tree, 1 + len(model.phones)), "tree")
    _require(model.acoustic.log_priors.shape == (num_units,), "acoustic model")
    _require(0 < model.acoustic_scale < np.inf and np.isfinite(model.word_weight), "weights")
    g2p = model.lexicon.g2p
    _require(set(model.phones).issuperset(model.lexicon.phones), "lexicon")
    _require(not g2p or model.lexicon.symbols.issuperset(g2p.phones), "guesser")
    if model.second_opinion:
        _require(model.second_opinion[0].log_priors.shape == (num_units,), "second opinion")
    if model.placer:
        means, scales, trust = model.placer
        fitting = means.shape == (*model.tree.roots.shape, *scales.shape)
        sound = np.isfinite(means).all() and np.isfinite(scales).all() and (scales > 0).all()
        _require(fitting and scales.shape == (3 * NUM_CEPSTRA,), "placer")
        _require(sound and 0 <= trust < np.inf, "placer")
    if isinstance(hybrid := model.acoustic, Hybrid) and (layout := hybrid.architecture):
        inputs = {
            "tandem": num_units,
            "bottleneck": layout.get("bottleneck") or layout["sizes"][-2],
        }
        for kind, matrix in hybrid.projections.items():
            _require(matrix.shape[:-1] == (inputs[kind] + 1,), "projections")
    if adapter := model.adapter:
        bins, components = adapter.basis.shape
        shapes = bins, len(adapter.targets), adapter.targets.shape[3:], adapter.weights.shape
        _require(shapes == (len(mean), num_units, (components,), (num_units,)), "adapter")


def check_gmm(gmm: Gmm) -> None:
    log_weights, means, variances = gmm.mixtures
    units, components, _ = means.shape
    fitting = log_weights.shape == (units, components) and variances.shape == means.shape
    sound = 0 < components <= _MOST_COMPONENTS and (variances > 0).all()
    _require(fitting and sound and gmm.log_priors.shape == (units,), "mixtures")


def check_network(
    architecture: Mapping[str, Any] | None, framing: Framing, dim: int, num_units: int
) -> None:
    """Before the network is built. `dim` is the size of a frame."""
    whole = all(isinstance(number, int) and number >= 0 for number in framing)
    _require(
        whole and 0 < framing.stride <= _MOST_STRIDE and framing.reach <= _MOST_REACH, "window"
    )
    if architecture:
        sizes, dilations = architecture["sizes"], architecture.get("dilations", ())
        ends = (sizes[0], sizes[-1]) == ((2 * framing.context + 1) * dim, num_units)
        small = len(sizes) + len(dilations) <= _MOST_LAYERS and sum(dilations) <= framing.margin
        _require(ends and small, "network")


def _is_sound(tree: Tree, num_phones: int) -> bool:
    nodes = len(tree.topics)
    shapes = [(num_phones, STATES_PER_PHONE), (nodes,), (nodes, 2), (num_phones + 1,)]
    numbers = tree.roots, tree.topics, tree.children, tree.first_units
    if [(array.shape, array.dtype.kind) for array in numbers] != [(one, "i") for one in shapes]:
        return False
    references = np.append(tree.roots, tree.children)
    return bool(
        (tree.questions.shape, tree.questions.dtype) == ((nodes, max(num_phones, NUM_PLACES)), bool)
        and ((tree.topics >= 0) & (tree.topics <= PLACE)).all()
        and (np.diff(tree.first_units, prepend=-1) > 0).all()
        and (~references < tree.num_units).all()
        # With one way into each node, no walk from a root can go round in a circle.
        and np.array_equal(np.sort(references[references >= 0]), np.arange(nodes))
    )


def _require(condition: object, part: str) -> None:
    if not condition:
        raise InputError(f"damaged: the sizes or values of its {part} make no sense")
