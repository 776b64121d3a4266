"""A whole model as one safetensors file. Loading one never runs stored code."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from jaxnn.acoustic import AcousticModel, Adapter, Framing, Gmm, Hybrid, Mixtures, Tree
from jaxnn.acoustic.hybrid import build_network
from jaxnn.asr.frontend import BANK, Frontend
from jaxnn.asr.model import Model
from jaxnn.asr.training import NetworkMaker
from jaxnn.errors import InputError
from jaxnn.io.checkpoints import from_arrays, to_arrays
from jaxnn.io.files import StrPath, blaming, replacing
from jaxnn.language import NGram
from jaxnn.language.lexicon import Lexicon

_KEY = "jaxnn-model"  # The one metadata entry, which holds JSON.
_VERSION = 1


def save_model(path: StrPath, model: Model) -> None:
    """Write a model atomically. The same model always gives the same bytes."""
    lexicon, acoustic = model.lexicon, model.acoustic
    entries = "\n".join(
        f"{lexicon.spelling(word)}\t{' '.join(phones)}"
        for word, pronunciations in lexicon.pronunciations.items()
        for phones in pronunciations
    )
    parts: dict[str, Any] = {
        "mean": model.frontend.mean,
        "tree": dataclasses.asdict(model.tree),
        "lexicon": np.frombuffer(entries.encode(), np.uint8),
        "ngram": model.language_model.to_arrays(),
        "log_priors": acoustic.log_priors,
        "adapter": model.adapter and model.adapter._asdict(),
    }
    settings: dict[str, Any] = {
        "version": _VERSION,
        "num_bins": model.frontend.num_bins,
        "phones": model.phones,
        "letters": sorted(lexicon.letters),
        "acoustic_scale": model.acoustic_scale,
        "word_weight": model.word_weight,
    }
    if isinstance(acoustic, Hybrid):
        parts["network"] = acoustic.params
        settings |= {"framing": acoustic.framing._asdict(), "network": acoustic.architecture}
    elif isinstance(acoustic, Gmm):
        parts["gmm"] = acoustic.mixtures._asdict()
    else:
        raise InputError(f"a {type(acoustic).__name__} cannot be saved: only a Gmm or a Hybrid")
    arrays = to_arrays(parts)
    settings["sha256"] = _digest(settings, arrays)
    content = safetensors.numpy.save(arrays, {_KEY: json.dumps(settings)})
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def load_model(path: StrPath, network: NetworkMaker | None = None) -> Model:
    """Read a model. One that was trained with the user's own `network` needs that again."""
    with blaming(path):
        Path(path).open("rb").close()  # For the system's own word on a missing file or a folder.
        try:
            with safetensors.safe_open(path, "numpy") as file:
                settings = _settings(file.metadata())
                names = file.keys()
                arrays = {name: file.get_tensor(name) for name in names}
            if settings.pop("sha256", None) != _digest(settings, arrays):
                raise InputError("the model is damaged: its checksum is wrong")
            return _model(settings, arrays, network)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path}: damaged, or not a jaxnn model ({error})") from error


def is_model(path: StrPath) -> bool:
    """Whether a file begins as a model of any version does."""
    with blaming(path), Path(path).open("rb") as file:
        return _KEY.encode() in file.read(64)


def _settings(metadata: Mapping[str, str] | None) -> dict[str, Any]:
    if _KEY not in (metadata or {}):
        raise InputError("not a jaxnn model")
    assert metadata
    settings: dict[str, Any] = json.loads(metadata[_KEY])
    if settings["version"] != _VERSION:
        raise InputError(
            f"a model of version {settings['version']}, but this release reads version "
            f"{_VERSION}: upgrade jaxnn"
        )
    return settings


def _digest(settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    digest = hashlib.sha256(json.dumps([settings, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _model(
    settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray], make: NetworkMaker | None
) -> Model:
    def under(prefix: str) -> dict[str, np.ndarray]:
        return {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}

    lines = (line.rpartition("\t") for line in arrays["lexicon"].tobytes().decode().split("\n"))
    lexicon = Lexicon.from_entries((word, phones) for word, _, phones in lines)
    log_priors = arrays["log_priors"]
    acoustic: AcousticModel
    if "network" in settings:
        architecture, framing = settings["network"], Framing(**settings["framing"])
        if architecture:
            network = build_network(architecture)
        elif make:
            network = make((2 * framing.context + 1) * BANK.num_bins, len(log_priors))
        else:
            raise InputError("it was trained with your own network: pass that to load_model")
        params = from_arrays(arrays, jax.eval_shape(network.init, jax.random.key(0)), "network/")
        acoustic = Hybrid(network, params, framing, log_priors, architecture)
    else:
        acoustic = Gmm(Mixtures(**under("gmm/")), log_priors)
    return Model(
        frontend=Frontend(arrays["mean"], settings["num_bins"]),
        phones=tuple(settings["phones"]),
        tree=Tree(**under("tree/")),
        acoustic=acoustic,
        adapter=Adapter(**under("adapter/")) if under("adapter/") else None,
        lexicon=dataclasses.replace(lexicon, letters=frozenset(settings["letters"])),
        language_model=NGram.from_arrays(under("ngram/")),
        acoustic_scale=settings["acoustic_scale"],
        word_weight=settings["word_weight"],
    )
