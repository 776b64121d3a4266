"""wav2vec2 models, from a folder that transformers saved or from the hub."""

from typing import Any

from jaxnn.acoustic.clips import BANK
from jaxnn.acoustic.topology import Ctc
from jaxnn.acoustic.wav2vec2 import Wav2Vec2
from jaxnn.asr.align.ctc_refiner import CtcRefiner
from jaxnn.asr.model import Model
from jaxnn.errors import InputError, some_of
from jaxnn.io.files import StrPath
from jaxnn.io.hub import ModelFiles, open_pretrained
from jaxnn.nn.network import Params
from jaxnn.pretrained.wav2vec2 import Config
from jaxnn.pretrained.wav2vec2_weights import convert


def load_wav2vec2(name: StrPath, language: str | None = None, *, exact: bool = False) -> Model:
    """The CTC model in a folder, or the one with a hub id, which is downloaded the first time.

    `language` chooses among the adapters of an MMS model, by its own codes, such as "fra". With
    `exact`, products are computed in float32, which is slower.
    """
    files = open_pretrained(name, ["wav2vec2"])
    with files.blaming():
        if not files.find("vocab.json"):
            raise InputError("has no vocab.json; name a model that was fine-tuned with a CTC head")
        vocabulary, tokenizer = files.json("vocab.json"), _settings(files, "tokenizer_config.json")
        adapters = []
        if all(isinstance(entry, dict) for entry in vocabulary.values()):  # One for each language.
            language = language or tokenizer.get("target_lang")
            if language not in vocabulary:
                raise InputError(f"name one of its languages: {some_of(sorted(vocabulary))}")
            vocabulary = vocabulary[language]
            if files.config.get("adapter_attn_dim"):
                adapters.append(f"adapter.{language}.safetensors")
        elif language:
            raise InputError("has no languages to choose among, so name none")
        config, params = read_network(files, *adapters)
        if not config.tokens:
            raise InputError("has no CTC head; name a model that was fine-tuned with one")
        topology = _topology(vocabulary, tokenizer, config.tokens, files.config.get("pad_token_id"))
    return Model.of(Wav2Vec2(params, config, topology, exact), CtcRefiner())


def load_wav2vec2_network(name: StrPath) -> tuple[Config, Params]:
    """A model with or without a head, for the functions of `jaxnn.pretrained.wav2vec2`."""
    files = open_pretrained(name, ["wav2vec2"])
    with files.blaming():
        return read_network(files)


def read_network(files: ModelFiles, *adapters: str) -> tuple[Config, Params]:
    # Newer releases of transformers keep these settings in the second file.
    samples = _settings(files, "preprocessor_config.json")
    samples = samples or _settings(files, "processor_config.json").get("feature_extractor", {})
    if (rate := samples.get("sampling_rate", BANK.sample_rate)) != BANK.sample_rate:
        raise InputError(f"reads audio at {rate} Hz, and only {BANK.sample_rate} is supported")
    tensors = files.tensors(*adapters)
    return convert(files.config, tensors, normalise=samples.get("do_normalize", True))


def _topology(
    vocabulary: dict[str, int], tokenizer: dict[str, Any], size: int, padding: int | None
) -> Ctc:
    """The blank is the padding token. An output with no token is named by a tag, and never read."""
    added = tokenizer.get("added_tokens_decoder", {})
    names = {int(number): _text(token) for number, token in added.items()}
    names |= {number: token for token, number in vocabulary.items()}
    tokens = [names.get(number, f"<{number}>") for number in range(size)]
    blank, delimiter = (_text(tokenizer.get(f"{role}_token")) for role in ("pad", "word_delimiter"))
    return Ctc.of(
        tokens, blank if blank in tokens else padding, delimiter if delimiter in tokens else None
    )


def _text(token: Any) -> Any:
    return token["content"] if isinstance(token, dict) else token


def _settings(files: ModelFiles, name: str) -> dict[str, Any]:
    return files.json(name) if files.find(name) else {}
