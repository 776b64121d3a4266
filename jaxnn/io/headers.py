"""What FFmpeg does not tell of a file: where its samples lie, and whether it was cut short."""

import struct
from typing import BinaryIO, Literal, NamedTuple

from jaxnn.errors import InputError

_LONGEST_OGG_PAGE = 65307
_MOST_CHUNKS = 100
_EXTENSIBLE, _G721 = 0xFFFE, 0x40  # Format tags.
# By format tag and bytes a sample.
_PCM_CODECS = {(1, 1): "pcm_u8", (1, 2): "pcm_s16", (1, 3): "pcm_s24", (1, 4): "pcm_s32"}
_PCM_CODECS |= {(3, 4): "pcm_f32", (3, 8): "pcm_f64", (6, 1): "pcm_alaw", (7, 1): "pcm_mulaw"}
_UNKNOWN_SIZE = 0x7F000000  # A program that writes a WAV to a pipe claims this many bytes or more.


class _Layout(NamedTuple):
    """Of a file of chunks, each with a name, a size and its content. All in bytes."""

    first_chunk: int
    name: int
    size: int
    order: Literal["big", "little"]
    alignment: int
    counted_header: int = 0  # What a chunk's size counts beside its content.


_WAV = _Layout(12, 4, 4, "little", 2)
_LAYOUTS = {
    b"RIFF": _WAV,
    b"RF64": _WAV,
    b"RIFX": _WAV._replace(order="big"),
    b"riff": _Layout(40, 16, 8, "little", 8, 24),  # Wave64
    b"caff": _Layout(8, 4, 8, "big", 1),
}


class WavFormat(NamedTuple):
    pcm_codec: str | None  # FFmpeg's name for it, unless the audio is compressed.
    channels: int
    rate: int
    bytes_per_second: int
    bytes_per_frame: int
    start: int  # The first byte of the audio.


class DataChunk(NamedTuple):
    """The bytes of audio in a WAV, Wave64 or CAF file."""

    held: int
    stated: int  # FFmpeg replaces this with `held` where it is larger.
    wav: WavFormat | None

    @property
    def seconds(self) -> float | None:
        per_second = self.wav and self.wav.bytes_per_second
        return self.held / per_second if per_second else None


def data_chunk(file: BinaryIO) -> DataChunk | None:
    """None for any other kind of file."""
    file_size = file.seek(0, 2)
    file.seek(0)
    head = file.read(36)
    layout = _LAYOUTS.get(head[:4])
    if layout is None or (layout.size == 4 and head[8:12] != b"WAVE"):
        return None
    at, format, header = layout.first_chunk, b"", layout.name + layout.size
    for _ in range(_MOST_CHUNKS):
        file.seek(min(at, file_size))
        chunk = file.read(header + 28)
        size = int.from_bytes(chunk[layout.name : header], layout.order) - layout.counted_header
        if chunk.startswith(b"fmt ") and layout.size == 4:
            format = chunk[header:].ljust(28, b"\0")
        if chunk.startswith(b"data"):
            held = max(0, file_size - at - header)
            if head.startswith(b"RF64"):
                size = int.from_bytes(head[28:36], "little")
            unknown = _UNKNOWN_SIZE if head.startswith(b"RIF") else 2**62
            stated = size if 0 < size < max(unknown, held) else held
            wav = _wav_format(format, layout.order == "big", at + header) if format else None
            return DataChunk(min(held, stated), stated, wav)
        at += header + max(0, size) + -size % layout.alignment
    return None


def _wav_format(chunk: bytes, is_big_endian: bool, start: int) -> WavFormat:
    fields = struct.unpack("<>"[is_big_endian] + "HHIIHH8xI", chunk)
    tag, channels, rate, bytes_per_second, bytes_per_frame, bits, extended_tag = fields
    tag, width = extended_tag if tag == _EXTENSIBLE else tag, -(-bits // 8)
    if tag == _G721:  # FFmpeg takes its bits in the wrong order.
        raise InputError("G.721 audio, which cannot be read; convert it with sox")
    codec = (
        _PCM_CODECS.get((tag, width)) if rate and 0 < channels * width == bytes_per_frame else None
    )
    if codec and width > 1:
        codec += "be" if is_big_endian else "le"
    return WavFormat(codec, channels, rate, bytes_per_second, bytes_per_frame, start)


def ends_inside_ogg_page(file: BinaryIO) -> bool:
    """Ogg states no length, and live recorders leave out its end mark, so this is the only sign."""
    at = file.tell()
    file.seek(max(0, file.seek(0, 2) - _LONGEST_OGG_PAGE))
    tail = file.read()
    file.seek(at)
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
