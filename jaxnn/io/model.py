"""A whole model as one file, and likewise a network that was trained on a user's own features."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxnn.acoustic import (
    Ctc,
    CtcModel,
    EncoderFrontend,
    Fmllr,
    Framing,
    Frontend,
    Gmm,
    Hybrid,
    Mixtures,
    Scorer,
    TiedStateModel,
    TiedStates,
    Tree,
)
from jaxnn.acoustic.clips import BANK
from jaxnn.acoustic.hybrid import build_network
from jaxnn.acoustic.pytrees import static_names
from jaxnn.asr.align.ctc_refiner import CtcRefiner
from jaxnn.asr.align.refiner.conventions import Conventions
from jaxnn.asr.align.refiner.model import BoundaryRefiner
from jaxnn.asr.calibration import Calibration
from jaxnn.asr.decode.confidence import ENGLISH_WORDS
from jaxnn.asr.model import Model, Refiner
from jaxnn.asr.training.networks import NetworkMaker, own_network
from jaxnn.errors import InputError
from jaxnn.features import Filterbank
from jaxnn.io.checkpoints import from_arrays, to_arrays
from jaxnn.io.files import StrPath
from jaxnn.io.hub import Progress
from jaxnn.io.model_checks import check_gmm, check_model, check_network
from jaxnn.io.model_encoders import encoder_frontend, encoder_parts
from jaxnn.io.model_versions import up_to_date
from jaxnn.io.tensors import Format, Stored
from jaxnn.language import NGram
from jaxnn.language.lexicon import Lexicon, packing
from jaxnn.language.lexicon.g2p import G2P
from jaxnn.language.lexicon.g2p_network import Weights
from jaxnn.language.lexicon.probabilities import Probabilities

MODEL = Format("model", version=2)
HYBRID = Format("frame classifier", version=1)
ENGLISH = Path(__file__).parent.parent / "models" / "english.model"

_HALVED = re.compile(r"network/|projections/|encoder/projection|.*/(means|variances|log_weights)$")
_Parts = tuple[dict[str, Any], dict[str, Any]]  # A tree of arrays, and settings.


def save_model(
    path: StrPath, model: Model, *, half: bool = False, embed_encoder: bool = False
) -> None:
    """Write a model atomically.

    With `half`, weights, projections and mixtures are rounded to float16, and the n-gram is packed.
    With `embed_encoder`, the file holds any pretrained encoder, and so needs no other.
    """
    acoustic, refiner = model.acoustic, model.refiner
    is_known = isinstance(refiner, BoundaryRefiner | CtcRefiner | None)
    if not (is_known and isinstance(acoustic, TiedStateModel | CtcModel)):
        raise InputError("only a model that `train` made can be saved")
    arrays, settings = _scorer_parts(acoustic.scorer)
    arrays["ngram"] = model.language_model and model.language_model.to_arrays(packed=half)
    settings |= {
        "acoustic_scale": acoustic.scale,
        "word_weight": model.word_weight,
        "calibration": model.calibration,
    }
    parts: dict[str, Any] = {}
    if isinstance(acoustic.frontend, EncoderFrontend):
        arrays["encoder"], settings["encoder"] = encoder_parts(acoustic.frontend, embed_encoder)
    else:
        parts["frontend"] = acoustic.frontend
    if isinstance(acoustic, CtcModel):
        settings["ctc"] = dataclasses.asdict(acoustic.topology)
    else:
        arrays["tree"] = dataclasses.asdict(acoustic.topology.tree)
        arrays["interpolated"] = acoustic.gmm and _gmm_arrays(acoustic.gmm)
        settings |= {"phones": model.phones, "state_shift": acoustic.topology.state_shift}
        settings["gmm_weight"], parts["fmllr"] = acoustic.gmm_weight, acoustic.fmllr
    if isinstance(refiner, BoundaryRefiner):
        parts |= {"refiner": refiner, "refiner/frontend": refiner.frontend}
        parts["refiner/conventions"] = refiner.conventions
    elif refiner:
        settings["ctc_refiner"] = True
    for name, part in parts.items():
        if part:
            arrays[name], settings[name] = _fields(part)
    arrays["lexicon"], settings["lexicon"] = _lexicon_parts(model.lexicon)
    named = to_arrays(arrays)
    halved = _halved(named) if half else {}
    MODEL.write(path, named | halved, settings | {"halved": sorted(halved)})


def load_model(
    path: StrPath = ENGLISH,
    network: NetworkMaker | None = None,
    *,
    encoder: StrPath | None = None,
    on_progress: Progress | None = None,
) -> Model:
    """Read a model; by default the English one that ships in the package.

    One that was trained with the user's own `network` needs that again. One on a pretrained
    encoder reads it from the hub or from its folder, or else from `encoder` if it has moved.
    """
    with MODEL.reading(path) as found:
        settings, arrays = stored = up_to_date(found)
        arrays |= {name: arrays[name].astype(np.float32) for name in settings["halved"]}
        if "encoder" in settings:
            front: Any = encoder_frontend(stored, encoder, on_progress)
        else:
            front = _frontend(stored, "frontend")
        acoustic = (_ctc_model if "ctc" in settings else _tied_model)(stored, front, network)
        refiner: Refiner | None = CtcRefiner() if settings.get("ctc_refiner") else None
        if "refiner" in settings:
            refiner = _refiner(stored)
        calibration = ENGLISH_WORDS if path == ENGLISH else None
        if fitted := settings["calibration"]:
            calibration = Calibration(fitted[0], tuple(fitted[1]), *fitted[2:])
        ngram = NGram.from_arrays(stored.under("ngram/")) if stored.under("ngram/") else None
        model = Model(
            acoustic, _lexicon(stored), ngram, settings["word_weight"], refiner, calibration
        )
        check_model(model)
        return model


def embeds_encoder(path: StrPath) -> bool:
    """Whether a model's file holds the weights of a pretrained encoder."""
    with MODEL.reading(path) as stored:
        return bool(stored.under("encoder/weights/"))


def save_hybrid(path: StrPath, hybrid: Hybrid) -> None:
    """Write what `asr.train_on_frames` gave, atomically."""
    arrays, settings = _scorer_parts(hybrid)
    HYBRID.write(path, to_arrays(arrays), settings)


def load_hybrid(path: StrPath, network: NetworkMaker | None = None) -> Hybrid:
    """Read what `save_hybrid` wrote. `network` is as for `load_model`."""
    with HYBRID.reading(path) as stored:
        return _hybrid(stored, network)


def _tied_model(
    stored: Stored, frontend: Frontend | EncoderFrontend, network: NetworkMaker | None
) -> TiedStateModel:
    settings = stored.settings
    tree, gmm = Tree(**stored.under("tree/")), stored.under("interpolated/")
    return TiedStateModel(
        frontend=frontend,
        scorer=_scorer(stored, network, frontend.dim),
        topology=TiedStates(tuple(settings["phones"]), tree, settings["state_shift"]),
        scale=settings["acoustic_scale"],
        fmllr=_from_fields(Fmllr, stored, "fmllr") if "fmllr" in settings else None,
        gmm=_gmm(gmm) if gmm else None,
        gmm_weight=settings["gmm_weight"],
    )


def _ctc_model(
    stored: Stored, frontend: Frontend | EncoderFrontend, network: NetworkMaker | None
) -> CtcModel:
    ctc, scale = stored.settings["ctc"], stored.settings["acoustic_scale"]
    topology = Ctc(tuple(ctc["tokens"]), ctc["blank"], ctc["delimiter"])
    return CtcModel(frontend, _hybrid(stored, network, frontend.dim), topology, scale)


def _fields(part: Any) -> _Parts:
    """The arrays of a dataclass, and its static fields as settings."""
    values = dataclasses.asdict(part)
    arrays = {name: one for name, one in values.items() if isinstance(one, np.ndarray | jax.Array)}
    return arrays, {name: values[name] for name in static_names(part)}


def _from_fields(kind: Any, stored: Stored, name: str, **others: Any) -> Any:
    """What `_fields` took apart. No setting falls back on the default, which may change."""
    settings = {field: stored.settings[name][field] for field in static_names(kind)}
    settings = {key: tuple(one) if isinstance(one, list) else one for key, one in settings.items()}
    arrays = {key: array for key, array in stored.under(f"{name}/").items() if "/" not in key}
    return kind(**settings | arrays | others)


def _refiner(stored: Stored) -> BoundaryRefiner:
    parts: dict[str, Any] = {"frontend": _frontend(stored, "refiner/frontend")}
    if "refiner/conventions" in stored.settings:
        parts["conventions"] = _from_fields(Conventions, stored, "refiner/conventions")
    return _from_fields(BoundaryRefiner, stored, "refiner", **parts)


def _frontend(stored: Stored, name: str) -> Frontend:
    return _from_fields(Frontend, stored, name, bank=Filterbank(**stored.settings[name]["bank"]))


def _halved(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Those large arrays whose values float16 can hold, in float16."""
    halves, limits = {}, np.finfo(np.float16)
    for name, array in arrays.items():
        if _HALVED.match(name) and array.dtype == np.float32:
            sizes = np.abs(array[np.isfinite(array)])
            least = limits.tiny if name.endswith("variances") else 0
            if ((least <= sizes) & (sizes <= limits.max)).all():
                halves[name] = array.astype(np.float16)
    return halves


def _lexicon_parts(lexicon: Lexicon) -> _Parts:
    symbols = sorted(lexicon.symbols)
    entries = packing.pack(lexicon.pronunciations, lexicon.spellings, symbols)
    arrays: dict[str, Any] = {"entries": np.frombuffer(entries, np.uint8)}
    settings: dict[str, Any] = {"symbols": symbols, "letters": sorted(lexicon.letters)}
    if any(lexicon.probabilities):
        arrays["probabilities"] = lexicon.probabilities.to_arrays()
    if g2p := lexicon.g2p:
        arrays["guesser"], settings["guesser"] = g2p.weights, [g2p.alphabet, g2p.phones]
    return arrays, settings


def _lexicon(stored: Stored) -> Lexicon:
    settings, g2p = stored.settings["lexicon"], None
    if "guesser" in settings:
        alphabet, phones = settings["guesser"]
        g2p = G2P(alphabet, tuple(phones), Weights(**stored.under("lexicon/guesser/")))
    entries = packing.unpack(stored.arrays["lexicon/entries"].tobytes(), settings["symbols"])
    tables = stored.under("lexicon/probabilities/")
    probabilities = Probabilities.from_arrays(tables) if tables else Probabilities()
    symbols, letters = frozenset(settings["symbols"]), frozenset(settings["letters"])
    return Lexicon(*entries, symbols, letters, g2p, probabilities)


def _scorer_parts(scorer: Scorer) -> _Parts:
    if isinstance(scorer, Hybrid):
        arrays = {"network": scorer.params, "log_priors": scorer.log_priors}
        arrays |= {"projections": dict(scorer.projections), "moments": scorer.moments}
        return arrays, {"framing": scorer.framing._asdict(), "network": scorer.architecture}
    if not isinstance(scorer, Gmm):
        raise InputError(f"a {type(scorer).__name__} cannot be saved: only a Gmm or a Hybrid")
    arrays, settings = _scorer_parts(scorer.network) if scorer.network else ({}, {})
    arrays["gmm"] = _gmm_arrays(scorer)
    return arrays, settings | {"feature_kind": scorer.feature_kind}


def _scorer(stored: Stored, make: NetworkMaker | None, dim: int) -> Scorer:
    gmm = stored.under("gmm/")
    if not gmm:
        return _hybrid(stored, make, dim)
    hybrid = _hybrid(stored, make) if "network" in stored.settings else None
    return dataclasses.replace(
        _gmm(gmm), network=hybrid, feature_kind=stored.settings["feature_kind"]
    )


def _gmm_arrays(gmm: Gmm) -> dict[str, np.ndarray]:
    return gmm.mixtures._asdict() | {"log_priors": gmm.log_priors}


def _gmm(arrays: dict[str, np.ndarray]) -> Gmm:
    gmm = Gmm(Mixtures(*(arrays[name] for name in Mixtures._fields)), arrays["log_priors"])
    check_gmm(gmm)
    return gmm


def _hybrid(stored: Stored, make: NetworkMaker | None, dim: int = BANK.num_bins) -> Hybrid:
    settings, arrays = stored
    architecture, framing = settings["network"], Framing(**settings["framing"])
    log_priors, moments = arrays["log_priors"], arrays.get("moments")
    dim = dim if moments is None else moments.shape[1]
    check_network(architecture, framing, dim, len(log_priors))
    if architecture:
        network = build_network(architecture)
    elif make:
        network = own_network(make, (2 * framing.context + 1) * dim, len(log_priors))
    else:
        raise InputError("it was trained with your own network, which loading needs as `network`")
    params = from_arrays(
        arrays, jax.eval_shape(lambda: network.init(jax.random.key(0))), "network/"
    )
    projections = stored.under("projections/")
    return Hybrid(params, log_priors, network, framing, architecture, projections, moments)
