"""Subwords of every usual kind, written as SentencePiece writes them: `▁the`, `ing`, `<0xC3>`."""

import re
from collections.abc import Iterable, Sequence

from jaxnn.language.text import is_tag

WORD_MARK = "▁"  # Begins a subword that begins a word.
BYTES = re.compile(r"(?:<0x[0-9A-F]{2}>)+")  # Parts of a character's UTF-8.
# Byte-level BPE writes a printable byte as its Latin-1 character, and the others from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + at): byte for at, byte in enumerate(sorted(set(range(0x100)) - set(_PRINTABLE)))
}


def with_word_marks(tokens: Sequence[str]) -> list[str]:
    """WordPiece's and byte-level BPE's tokens in that notation. Others are left as they are.

    >>> with_word_marks(["[UNK]", "sing", "##ing"]), with_word_marks(["Ġcaf", "Ã©", "Ã"])
    (['[UNK]', '▁sing', 'ing'], ['▁caf', 'é', '<0xC3>'])
    """
    if _some_begin_with(WORD_MARK, tokens):
        return list(tokens)
    if _some_begin_with("Ġ", tokens):
        return [_from_bytes(one) if set(one) <= _BYTE_OF.keys() else one for one in tokens]
    if _some_begin_with("##", tokens):
        return [
            one[2:] if one.startswith("##") else one if is_tag(one) else WORD_MARK + one
            for one in tokens
        ]
    return list(tokens)


def text_of(tokens: Iterable[str]) -> str:
    """The word that some tokens spell.

    >>> text_of(["▁caf", "<0xC3>", "<0xA9>"])
    'café'
    """

    def decoded(run: re.Match[str]) -> str:
        return bytes.fromhex(re.sub("<0x|>", "", run[0])).decode(errors="replace")

    return BYTES.sub(decoded, "".join(tokens)).removeprefix(WORD_MARK)


def _some_begin_with(mark: str, tokens: Sequence[str]) -> bool:
    return any(token.startswith(mark) and token != mark for token in tokens)


def _from_bytes(token: str) -> str:
    text = bytes(map(_BYTE_OF.__getitem__, token)).decode(errors="surrogateescape")
    text = re.sub("[\udc80-\udcff]", lambda byte: f"<0x{ord(byte[0]) & 0xFF:02X}>", text)
    return text.replace(" ", WORD_MARK)
