"""A whole model as one file, and likewise a network that was trained on a user's own features."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxnn.acoustic import AcousticModel, Adapter, Framing, Gmm, Hybrid, Mixtures, Tree
from jaxnn.acoustic.hybrid import build_network
from jaxnn.asr.frontend import BANK, Frontend
from jaxnn.asr.model import Model
from jaxnn.asr.placer import Placer
from jaxnn.asr.training.networks import NetworkMaker, own_network
from jaxnn.errors import InputError
from jaxnn.io.checkpoints import from_arrays, to_arrays
from jaxnn.io.files import StrPath
from jaxnn.io.model_checks import check_gmm, check_model, check_network
from jaxnn.io.tensors import Format, Stored
from jaxnn.language import NGram
from jaxnn.language.lexicon import Lexicon, packing
from jaxnn.language.lexicon.g2p import G2P
from jaxnn.language.lexicon.g2p_network import Weights

MODEL = Format("model", version=1)
HYBRID = Format("frame classifier", version=1)
ENGLISH = Path(__file__).parent.parent / "models" / "english.model"

_HALVED = re.compile(r"network/|projections/|.*/(means|variances|log_weights)$")
_Parts = tuple[dict[str, Any], dict[str, Any]]  # A tree of arrays, and settings.


def save_model(path: StrPath, model: Model, *, half: bool = False) -> None:
    """Write a model atomically.

    With `half`, network weights, projections and mixtures are rounded to float16 in the file.
    """
    arrays, settings = _acoustic_parts(model.acoustic)
    arrays |= {
        "mean": model.frontend.mean,
        "tree": dataclasses.asdict(model.tree),
        "adapter": model.adapter and model.adapter._asdict(),
        "ngram": model.language_model.to_arrays(),
    }
    settings |= {
        "num_bins": model.frontend.num_bins,
        "phones": model.phones,
        "acoustic_scale": model.acoustic_scale,
        "word_weight": model.word_weight,
    }
    if model.second_opinion:
        gmm, settings["second_opinion"] = model.second_opinion
        arrays["second_opinion"] = _gmm_arrays(gmm)
    if model.placer:
        arrays["placer"] = model.placer._asdict()
        settings["trust"] = arrays["placer"].pop("trust")
    arrays["lexicon"], settings["lexicon"] = _lexicon_parts(model.lexicon)
    named = to_arrays(arrays)
    halved = _halved(named) if half else {}
    MODEL.write(path, named | halved, settings | {"halved": sorted(halved)})


def load_model(path: StrPath = ENGLISH, network: NetworkMaker | None = None) -> Model:
    """Read a model; by default the English one that ships in the package.

    One that was trained with the user's own `network` needs that again.
    """
    with MODEL.reading(path) as stored:
        settings, arrays = stored
        arrays |= {name: arrays[name].astype(np.float32) for name in settings["halved"]}
        adapter, second = stored.under("adapter/"), stored.under("second_opinion/")
        placer = stored.under("placer/")
        model = Model(
            frontend=Frontend(arrays["mean"], settings["num_bins"]),
            phones=tuple(settings["phones"]),
            tree=Tree(**stored.under("tree/")),
            acoustic=_acoustic(stored, network),
            adapter=Adapter(**adapter) if adapter else None,
            lexicon=_lexicon(stored),
            language_model=NGram.from_arrays(stored.under("ngram/")),
            acoustic_scale=settings["acoustic_scale"],
            word_weight=settings["word_weight"],
            second_opinion=(_gmm(second), settings["second_opinion"]) if second else None,
            placer=Placer(**placer, trust=settings["trust"]) if placer else None,
        )
        check_model(model)
        return model


def save_hybrid(path: StrPath, hybrid: Hybrid) -> None:
    """Write what `asr.train_on_frames` gave, atomically."""
    arrays, settings = _acoustic_parts(hybrid)
    HYBRID.write(path, to_arrays(arrays), settings)


def load_hybrid(path: StrPath, network: NetworkMaker | None = None) -> Hybrid:
    """Read what `save_hybrid` wrote. `network` is as for `load_model`."""
    with HYBRID.reading(path) as stored:
        return _hybrid(stored, network)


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
    if g2p := lexicon.g2p:
        arrays["guesser"], settings["guesser"] = g2p.weights, [g2p.alphabet, g2p.phones]
    return arrays, settings


def _lexicon(stored: Stored) -> Lexicon:
    settings, g2p = stored.settings["lexicon"], None
    if "guesser" in settings:
        alphabet, phones = settings["guesser"]
        g2p = G2P(alphabet, tuple(phones), Weights(**stored.under("lexicon/guesser/")))
    entries = packing.unpack(stored.arrays["lexicon/entries"].tobytes(), settings["symbols"])
    return Lexicon(*entries, frozenset(settings["symbols"]), frozenset(settings["letters"]), g2p)


def _acoustic_parts(acoustic: AcousticModel) -> _Parts:
    if isinstance(acoustic, Hybrid):
        arrays = {"network": acoustic.params, "log_priors": acoustic.log_priors}
        arrays |= {"projections": dict(acoustic.projections), "moments": acoustic.moments}
        return arrays, {"framing": acoustic.framing._asdict(), "network": acoustic.architecture}
    if not isinstance(acoustic, Gmm):
        raise InputError(f"a {type(acoustic).__name__} cannot be saved: only a Gmm or a Hybrid")
    arrays, settings = _acoustic_parts(acoustic.network) if acoustic.network else ({}, {})
    arrays["gmm"] = _gmm_arrays(acoustic)
    return arrays, settings | {"feature_kind": acoustic.feature_kind}


def _acoustic(stored: Stored, make: NetworkMaker | None) -> AcousticModel:
    gmm = stored.under("gmm/")
    if not gmm:
        return _hybrid(stored, make)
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


def _hybrid(stored: Stored, make: NetworkMaker | None) -> Hybrid:
    settings, arrays = stored
    architecture, framing = settings["network"], Framing(**settings["framing"])
    log_priors, moments = arrays["log_priors"], arrays.get("moments")
    dim = BANK.num_bins if moments is None else moments.shape[1]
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
    return Hybrid(network, params, framing, log_priors, architecture, projections, moments)
