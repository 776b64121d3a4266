"""A checksum shows that a model file is whole. These checks show that its sizes make sense."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxnn.acoustic import Ctc, CtcModel, Framing, Frontend, Gmm, Hybrid, TiedStateModel, Tree
from jaxnn.acoustic.clips import BANK
from jaxnn.acoustic.gmm import NUM_CEPSTRA
from jaxnn.acoustic.tree import NUM_PLACES, PLACE, STATES_PER_PHONE
from jaxnn.asr.align.refiner.model import BoundaryRefiner
from jaxnn.asr.calibration import EVIDENCE
from jaxnn.asr.model import Model
from jaxnn.errors import InputError

_MOST_LAYERS = _MOST_COMPONENTS = _MOST_PASSES = 256
_MOST_REACH, _MOST_STRIDE = 3000, 16  # In frames.


def check_model(model: Model) -> None:
    """Raise an InputError unless the parts fit together."""
    acoustic, g2p = model.acoustic, model.lexicon.g2p
    assert isinstance(acoustic, TiedStateModel | CtcModel)
    num_units = acoustic.topology.num_units
    if isinstance(acoustic.frontend, Frontend):
        _check_frontend(acoustic.frontend)
    _require(acoustic.scorer.log_priors.shape == (num_units,), "acoustic model")
    _require(_are_positive(acoustic.scale) and np.isfinite(model.word_weight or 0), "weights")
    if isinstance(acoustic, CtcModel):
        _check_tokens(acoustic.topology)
    else:
        _check_tied_states(acoustic)
    if model.calibration:
        numbers = np.hstack(model.calibration)
        _require(len(numbers) == len(EVIDENCE) + 2 and np.isfinite(numbers).all(), "calibration")
    used = model.lexicon.symbols if isinstance(acoustic, CtcModel) else model.lexicon.phones
    _require(set(model.phones).issuperset(used), "lexicon")
    _require(not g2p or model.lexicon.symbols.issuperset(g2p.phones), "G2P model")
    if isinstance(refiner := model.refiner, BoundaryRefiner):
        _check_frontend(refiner.frontend)
        shapes = refiner.means.shape, refiner.scales.shape
        states = 1 + len(model.phones), STATES_PER_PHONE
        _require(shapes == ((*states, 3 * NUM_CEPSTRA), (3 * NUM_CEPSTRA,)), "refiner")
        sound = _are_positive(*refiner.scales, refiner.sharpness, refiner.change_weight)
        _require(
            sound and np.isfinite(refiner.means).all() and 0 <= refiner.trust < np.inf, "refiner"
        )
        _require(not refiner.conventions or refiner.conventions.suit(states[0]), "refiner")
    if isinstance(hybrid := acoustic.scorer, Hybrid) and (layout := hybrid.architecture):
        inputs = {
            "tandem": num_units,
            "bottleneck": layout.get("bottleneck") or layout["sizes"][-2],
        }
        for kind, matrix in hybrid.projections.items():
            _require(matrix.shape[:-1] == (inputs[kind] + 1,), "projections")


def _check_tokens(topology: Ctc) -> None:
    columns = topology.silent_units.tolist()
    inside = all(isinstance(one, int) and 0 <= one < topology.num_units for one in columns)
    named = all(isinstance(token, str) for token in topology.tokens)
    _require(inside and named and topology.blank != topology.delimiter, "tokens")


def _check_tied_states(acoustic: TiedStateModel) -> None:
    topology, num_units = acoustic.topology, acoustic.topology.num_units
    _require(_is_sound(topology.tree, 1 + len(topology.phones)), "tree")
    _require(topology.state_shift == acoustic.frame_shift, "topology")
    _require(not acoustic.gmm or acoustic.gmm.log_priors.shape == (num_units,), "acoustic model")
    _require(_are_positive(1 + acoustic.gmm_weight), "weights")
    if fmllr := acoustic.fmllr:
        bins, components = fmllr.basis.shape
        sizes = bins, len(fmllr.targets), fmllr.targets.shape[3:], fmllr.weights.shape
        _require(sizes == (BANK.num_bins, num_units, (components,), (num_units,)), "fMLLR")
        numbers = fmllr.prior_frames, fmllr.fewest_frames, fmllr.sharpness, *fmllr.pass_frames
        _require(_are_positive(*numbers) and len(fmllr.pass_frames) <= _MOST_PASSES, "fMLLR")


def _check_frontend(frontend: Frontend) -> None:
    bank, mean = frontend.bank, np.asarray(frontend.mean)
    grid = (bank.sample_rate, bank.shift_ms, bank.num_bins, bank.window_ms in range(10, 101))
    _require(grid == (BANK.sample_rate, BANK.shift_ms, BANK.num_bins, True), "filterbank")
    _require(
        0 <= bank.low_hz < (bank.high_hz or 8000) <= 8000 and 0 <= bank.preemphasis <= 1,
        "filterbank",
    )
    _require(mean.shape == (bank.num_bins,) and 0 < frontend.num_bins <= len(mean), "front end")
    _require(
        _are_positive(frontend.dynamic_range, frontend.prior_frames, frontend.scale), "front end"
    )


def _are_positive(*numbers: float) -> bool:
    return all(0 < number < np.inf for number in numbers)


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
    near = max(framing.reach, framing.chunk) <= _MOST_REACH
    _require(whole and near and 0 < framing.stride <= _MOST_STRIDE, "window")
    if architecture:
        sizes, dilations = architecture["sizes"], architecture.get("dilations", ())
        ends = (sizes[0], sizes[-1]) == ((2 * framing.context + 1) * dim, num_units)
        layers = len(sizes) + len(dilations) + architecture.get("layers", 0)
        _require(ends and layers <= _MOST_LAYERS and sum(dilations) <= framing.margin, "network")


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
