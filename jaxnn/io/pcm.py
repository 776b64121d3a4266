"""Uncompressed WAV, whose bytes go straight to FFmpeg's decoder.

FFmpeg's own WAV demuxer takes three times as long over a short clip, as it searches the samples for
other codecs, and it refuses most big-endian files. Here any sample is found by its offset.
"""

from collections.abc import Iterator
from typing import BinaryIO, cast

import av
import numpy as np

from jaxnn.io.headers import DataChunk
from jaxnn.io.media import as_floats

_CHUNK_BYTES = 1 << 20


class PcmTrack:
    """It reads as a `Track` does."""

    container = "wav"
    gaps: tuple[tuple[float, float], ...] = ()

    def __init__(self, file: BinaryIO, data: DataChunk) -> None:
        assert data.wav and data.wav.pcm_codec
        self._file, self._start, self._width = file, data.wav.start, data.wav.bytes_per_frame
        self.codec, self.rate, self.channels = data.wav.pcm_codec, data.wav.rate, data.wav.channels
        self.length: int = data.held // self._width
        # The samples are interleaved, so they can be decoded as one channel.
        self._decoder = cast(av.AudioCodecContext, av.CodecContext.create(self.codec, "r"))
        self._decoder.layout, self._decoder.sample_rate = "mono", 8000

    def read(self, start: int, stop: int) -> Iterator[np.ndarray]:
        stop, step = min(stop, self.length), max(1, _CHUNK_BYTES // self._width)
        for at in range(start, stop, step):
            self._file.seek(self._start + at * self._width)
            size = min(step, stop - at) * self._width
            if len(content := self._file.read(size)) < size:
                raise EOFError("it became shorter while it was read")
            for frame in self._decoder.decode(av.Packet(content)):
                yield as_floats(frame, self.channels)
