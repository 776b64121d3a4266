"""Pretrained encoders, from a folder that transformers saved or from the hub."""

from pathlib import Path

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath
from jaxnn.io.hub import Progress, open_pretrained
from jaxnn.io.wav2vec2 import read_network
from jaxnn.pretrained.encoders import SHIFT, Encoder
from jaxnn.pretrained.whisper_weights import read_config, read_encoder


def load_encoder(name: StrPath, on_progress: Progress | None = None) -> Encoder:
    """The encoder of a Whisper or wav2vec2 model. One from the hub is downloaded the first time."""
    files = open_pretrained(name, ["whisper", "wav2vec2"], on_progress)
    source = files.name if files.on_hub else str(Path(files.name).resolve()), files.revision
    with files.blaming():
        if files.config["model_type"] == "whisper":
            shape = read_config(files.config)
            params = read_encoder(shape, files.tensors())
            del params["norm"]
            return Encoder(shape, params, *source)
        config, params = read_network(files)
        if config.shift != SHIFT:
            raise InputError(f"has a step of {config.shift} samples, and only {SHIFT} is supported")
        params.pop("head", None)
        return Encoder(config, params, *source)
