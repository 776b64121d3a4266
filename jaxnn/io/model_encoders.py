"""The front end of a model on a pretrained encoder, as a part of the model's file.

The file names the encoder and holds the hash of its weights. It holds the weights only on request.
"""

import dataclasses
from collections import defaultdict
from typing import Any

import jax
import numpy as np

from jaxnn.acoustic import EncoderFrontend
from jaxnn.errors import InputError
from jaxnn.io.encoders import load_encoder
from jaxnn.io.files import StrPath
from jaxnn.io.hub import Progress
from jaxnn.io.tensors import Stored
from jaxnn.pretrained import wav2vec2, whisper
from jaxnn.pretrained.encoders import Encoder

_CONFIGS: dict[str, Any] = {"whisper": whisper.Config, "wav2vec2": wav2vec2.Config}


def encoder_parts(frontend: EncoderFrontend, embed: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """A tree of arrays, and settings."""
    encoder = frontend.encoder
    arrays = {"projection": frontend.projection, "tuned": frontend.tuned}
    settings = {
        "name": encoder.name,
        "revision": encoder.revision,
        "sha256": encoder.sha256,
        "layers": frontend.layers,
        "kind": next(name for name, kind in _CONFIGS.items() if isinstance(encoder.config, kind)),
        "config": dataclasses.asdict(encoder.config),
    }
    return arrays | (
        {"weights": jax.tree.map(_narrowest, encoder.params)} if embed else {}
    ), settings


def encoder_frontend(
    stored: Stored, given: StrPath | None, on_progress: Progress | None
) -> EncoderFrontend:
    """With the `given` encoder, or else the one that the file holds or names."""
    settings, arrays = stored.settings["encoder"], _tree(stored.under("encoder/"))
    name, revision, layers = settings["name"], settings["revision"], tuple(settings["layers"])
    shape = {key: tuple(v) if isinstance(v, list) else v for key, v in settings["config"].items()}
    config = _CONFIGS[settings["kind"]](**shape)
    if "weights" in arrays and not given:
        encoder = Encoder(config, arrays["weights"], name, revision)
    else:
        try:
            encoder = load_encoder(
                given or name + (f"@{revision}" if revision else ""), on_progress
            )
        except InputError as error:
            remedy = "" if revision else "; put it back, or give io.load_model its new place"
            raise InputError(f"its encoder cannot be read: {error}{remedy}") from error
        encoder = encoder.up_to(layers[-1])
    if (encoder.config, encoder.sha256) != (config, settings["sha256"]):
        raise InputError(
            f"{encoder.name} is not the encoder that it was trained on, or has changed"
        )
    frontend = EncoderFrontend(arrays["projection"], encoder, layers, arrays.get("tuned", []))
    has_rows = frontend.projection.shape[:-1] == (len(layers) * config.width + 1,)
    has_layers = all(0 <= layer <= encoder.depth for layer in (*layers, len(frontend.tuned)))
    if not (has_rows and has_layers):
        raise InputError("damaged: the sizes of its front end make no sense")
    return frontend


def _narrowest(array: np.ndarray) -> np.ndarray:
    """In float16 if that loses nothing, as with Whisper's weights."""
    with np.errstate(over="ignore"):
        half = np.asarray(array, np.float16)
    return half if np.array_equal(half, array) else array


def _tree(arrays: dict[str, np.ndarray]) -> Any:
    """The nested dicts and lists of float32 arrays that have these paths."""
    if "" in arrays:
        return arrays[""].astype(np.float32)
    groups: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for path, array in arrays.items():
        first, _, rest = path.partition("/")
        groups[first][rest] = array
    if "0" in groups:
        return [_tree(groups[str(index)]) for index in range(len(groups))]
    return {name: _tree(group) for name, group in groups.items()}
