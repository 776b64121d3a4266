"""Whisper models, from a folder that transformers saved or from the hub."""

import re
from typing import TYPE_CHECKING

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, read_text
from jaxnn.io.hub import ModelFiles, open_pretrained
from jaxnn.pretrained.whisper_weights import Whisper, read_config, read_decoder, read_encoder

if TYPE_CHECKING:
    from tokenizers import Tokenizer

DEFAULT_WHISPER = "openai/whisper-small"
_ENGLISH_ONLY_VOCABULARY = 51864


def load_whisper(name: StrPath = DEFAULT_WHISPER) -> Whisper:
    """The model in a folder, or the one with a hub id, which is downloaded the first time."""
    files = open_pretrained(name, ["whisper"])
    with files.blaming():
        config, tokenizer = read_config(files.config), _tokenizer(files)
        generation = files.config
        if files.find("generation_config.json"):
            generation |= files.json("generation_config.json")
        languages = {
            token.content[2:-2]: number
            for number, token in tokenizer.get_added_tokens_decoder().items()
            if re.fullmatch(r"<\|[a-z]{2,3}\|>", token.content)
        }
        later_layers = range(config.decoder_layers // 2, config.decoder_layers)
        heads = [(layer, head) for layer, head in generation.get("alignment_heads") or ()]
        # A distilled model may still list the heads of the deeper one that taught it.
        if not heads or max(heads)[0] >= config.decoder_layers:
            heads = [(layer, head) for layer in later_layers for head in range(config.heads)]
        multilingual = config.vocabulary != _ENGLISH_ONLY_VOCABULARY
        tensors = files.tensors()
        return Whisper(
            config,
            {"encoder": read_encoder(config, tensors), "decoder": read_decoder(config, tensors)},
            tokenizer,
            languages if generation.get("is_multilingual", multilingual) else {},
            tuple(generation.get("suppress_tokens") or ()),
            tuple(heads),
        )


def _tokenizer(files: ModelFiles) -> "Tokenizer":
    from tokenizers import Tokenizer

    text = read_text(files.path("tokenizer.json"))
    try:
        return Tokenizer.from_str(text)
    except Exception as error:  # The library raises no narrower kind.
        raise InputError(f"tokenizer.json is damaged ({error})") from error
