"""Signs that an audio file was cut short. libsndfile reads most such files without complaint."""

import re
from typing import BinaryIO

import soundfile

HEAD_BYTES = 4096
_LONGEST_OGG_PAGE = 65307
_SHORTFALL = re.compile(
    r"^\s*(?:data|SSND|Data Size|Riff size|riff)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE
)
_SLACK = 128  # Some writers count the header among the bytes of audio.
_UNKNOWN_BYTES = 0x7F000000  # A program that writes to a pipe claims this many or more.
_SPHERE_COUNT = re.compile(rb"sample_count -i (\d{1,18})")


def shortfall(file: soundfile.SoundFile, head: bytes, tail: bytes) -> str | None:
    """What an open file lacks, by its header and by the bytes that `ends` gave."""
    for claimed, held in _SHORTFALL.findall(file.extra_info):
        if int(held) + _SLACK < int(claimed) < _UNKNOWN_BYTES:
            return f"it holds {int(held):,} of its {int(claimed):,} bytes"
    count = _SPHERE_COUNT.search(head) if file.format == "NIST" else None
    # Some SPHERE writers count the samples of all channels.
    if count and file.frames < int(count[1]) != file.frames * file.channels:
        return f"it holds {file.frames:,} of its {int(count[1]):,} samples"
    if file.format == "OGG":
        # Live recorders leave out the mark on the last page, so only a broken page is a sign.
        page = tail[tail.rfind(b"OggS\0") :]
        if len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]]):
            return "its last page is cut off"
    return None


def ends(raw: BinaryIO) -> tuple[bytes, bytes]:
    """The first bytes after any ID3 tag, and the last bytes of an Ogg file. Rewinds the file."""
    raw.seek(0)
    head, tail = raw.read(HEAD_BYTES), b""
    if head.startswith(b"ID3"):
        raw.seek(10 + sum((byte & 127) << 7 * (3 - at) for at, byte in enumerate(head[6:10])))
        head = raw.read(HEAD_BYTES)
    if head.startswith(b"OggS"):
        raw.seek(max(0, raw.seek(0, 2) - _LONGEST_OGG_PAGE))
        tail = raw.read(_LONGEST_OGG_PAGE)
    raw.seek(0)
    return head, tail


def states_length(file: soundfile.SoundFile, head: bytes) -> bool:
    """Whether `file.frames` is what the file claims, and neither an estimate nor a stand-in."""
    if file.format == "MP3":
        return b"Xing" in head[:64] or b"Info" in head[:64]
    return bool(file.frames < 1 << 62)
