"""Decode the first audio track of a media file with PyAV, from any sample on.

Containers seek by timestamps, which many round or only estimate. So a file of which a part is
wanted is first decoded once, to note a seek point every second: a packet, and the exact number of
samples up to its end. A later read seeks to just before such a packet, and counts on from it.
"""

import math
import mmap
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np

from jaxnn.acoustic.samples import check_not_long
from jaxnn.errors import InputError

# A media file is only data. These containers hold their own audio, unlike playlists (HLS, DASH,
# concat), and with no protocol allowed FFmpeg cannot follow a reference to a file or an address.
_CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,eac3,flac,flv,ircam,matroska,mov,mp3,mpeg,mpegts,mxf,"
    "nistsphere,nsp,ogg,shn,voc,w64,wav,wv"
)
_OPTIONS = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}

# The samples that the usual encoders put before the sound, for files that do not state them.
_ENCODER_DELAYS = {"aac": 1024, "mp3": 1105, "mp2": 481, "ac3": 256, "eac3": 256}
_OPUS_RATES = 8000, 12000, 16000, 24000, 48000
_SILENT_IN_PAUSES = {"opus", "amr_nb", "amr_wb"}  # These codecs may send nothing between words.
# Jumps in the timestamps, in seconds. One of over an hour is a new clock, and not a gap.
_ROUNDING, _JITTER, _LONGEST_GAP = 0.002, 0.05, 3600
_FIRST_OGG_PAGE = b"OggS\0\2" + bytes(8)


class SeekPoint(NamedTuple):
    sample: int  # How many samples there are up to the end of this packet.
    number: int  # Of the packet in its track.
    byte: int
    timestamp: int


@dataclass
class Index:
    """What decoding a track from its start has found. Samples are at the decoder's rate."""

    points: list[SeekPoint] = field(default_factory=list)
    gaps: list[range] = field(default_factory=list)  # Damaged samples, replaced with silence.
    length: int | None = None  # Known once the end is reached.
    origin: float | None = None  # The timestamp of sample 0, in seconds.
    delay: int = 0  # The samples dropped from the start.
    is_chained: bool = False  # Files were joined, so timestamps may repeat.


class Track:
    """The audio of an open binary file, on the clock of the sound that was encoded.

    Encoder delay is dropped. Silence stands for packets that are missing or damaged, and for the
    time by which a video starts before its audio.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._open()
        decoder = self._stream.codec_context
        if decoder.sample_rate <= 0 or not decoder.channels:
            self.close()
            raise InputError("not readable as audio: it states no sample rate or no channels")
        self.container: str = self._container.format.name
        self.codec: str = decoder.codec.canonical_name
        self.channels: int = decoder.channels
        self._layout: str = decoder.layout.name
        self._decoder_rate: int = decoder.sample_rate
        self._opus_head = (decoder.extradata or b"") if self.codec == "opus" else b""
        # Opus decodes to 48 kHz, and states the rate of its source. It holds no higher
        # frequencies than the source did, so every nth sample gives that rate back.
        source_rate = int.from_bytes(self._opus_head[12:16], "little") or self._decoder_rate
        fitting = (rate for rate in _OPUS_RATES if self._opus_head and rate >= source_rate)
        self._step = max(1, self._decoder_rate // next(fitting, self._decoder_rate))
        self.rate = self._decoder_rate // self._step
        self.index = Index()
        self._chunks: Iterator[np.ndarray] | None = None
        self._chunk, self._at = np.empty(0), 0  # Decoded but not yet read, and its start.

    def close(self) -> None:
        self._chunks = None
        self._container.close()

    @property
    def length(self) -> int | None:
        """The number of samples, once the end has been reached."""
        return None if self.index.length is None else -(-self.index.length // self._step)

    @property
    def gaps(self) -> list[tuple[float, float]]:
        """The start and end, in seconds, of each damaged stretch met so far."""
        rate = self._decoder_rate
        return [(gap.start / rate, gap.stop / rate) for gap in self.index.gaps]

    def estimated_seconds(self) -> float | None:
        if self._stream.duration:
            return float(self._stream.duration * self._tick)
        return self._container.duration / av.time_base if self._container.duration else None

    def stated_seconds(self) -> float | None:
        """The length of the audio by the header, unless it is a guess or that of a video."""
        guessed = self._container.duration_estimation_method != "stream" or self.index.is_chained
        if guessed or not (self._stream.duration or len(self._container.streams) == 1):
            return None
        seconds = self.estimated_seconds()
        return seconds and seconds - self.index.delay / self._decoder_rate

    def build_index(self) -> Index:
        if self.index.length is None:
            self._chunks = None
            for _ in self._decode(self._rewound(), None):
                pass
        return self.index

    def read(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """The samples from `start` to `stop` or the end, as float32 [samples, channels]."""
        start, stop = start * self._step, stop * self._step
        points = self.index.points
        nearest = bisect_right(points, start, key=lambda point: point.sample) - 1
        warm_up = points[nearest - 1].sample if nearest > 0 else 0
        if self._chunks is None or not warm_up <= self._at + len(self._chunk) or start < self._at:
            point = points[nearest] if nearest > 0 else None
            packets = self._after(points[nearest - 1], point) if point else self._rewound()
            self._chunks = self._decode(packets, point)
            self._chunk, self._at = np.empty(0), point.sample if point else 0
        while self._at < stop:
            if not len(self._chunk):
                if (chunk := next(self._chunks, None)) is None:
                    return
                self._chunk = chunk
            first = start - self._at if self._at < start else -self._at % self._step
            taken, self._chunk = self._chunk[: stop - self._at], self._chunk[stop - self._at :]
            self._at += len(taken)
            yield taken[first :: self._step]

    def _open(self, offset: int = 0) -> None:
        options = _OPTIONS | {"skip_initial_bytes": str(offset)}
        self._file.seek(0)
        self._container = av.open(self._file, "r", container_options=options)
        streams = self._container.streams
        if not streams.audio or streams.audio[0].codec_context is None:
            self._container.close()
            raise InputError("holds no audio track in a known codec")
        self._stream: Any = streams.audio[0]
        self._tick = float(self._stream.time_base)  # The seconds in a unit of its timestamps.
        for stream in streams:
            if stream.index != self._stream.index:
                stream.discard = av.stream.Discard.all
        self._is_at_start = True

    def _packets(self) -> Iterator[av.Packet]:
        """Those up to the end, or up to damage that the container cannot get past."""
        byte = 0
        while True:
            self._is_at_start = False
            try:
                for packet in self._container.demux(self._stream):
                    if packet.size:
                        byte = packet.pos or byte
                        yield packet
                return
            except av.FFmpegError:
                # FFmpeg stops between joined Ogg files that differ in codec, rate or channels.
                offset = self._next_ogg_file(byte) if self.container == "ogg" else -1
                if offset < 0:
                    return
                self._container.close()
                self._open(byte := offset)
                self.index.is_chained = True

    def _next_ogg_file(self, byte: int) -> int:
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(_FIRST_OGG_PAGE, byte + 1)

    def _rewound(self) -> Iterator[av.Packet]:
        if not self._is_at_start:
            self._container.close()
            self._open()
        return self._packets()

    def _after(self, earlier: SeekPoint, point: SeekPoint) -> Iterator[av.Packet]:
        """The packets after `point`. Those from `earlier` on have warmed the decoder up."""
        if not self.index.is_chained:
            with suppress(av.FFmpegError):
                self._is_at_start = False
                self._container.seek(earlier.timestamp, stream=self._stream)
                packets = self._packets()
                for count, packet in enumerate(packets):
                    self._frames(packet)
                    if count and packet.pos == point.byte:
                        return packets
                    if (packet.pos or 0) >= point.byte:
                        break
        # The container cannot seek there, so count packets, which is far quicker than decoding.
        packets = self._rewound()
        for number, packet in enumerate(islice(packets, point.number + 1)):
            if number >= earlier.number or packet.has_sidedata("new_extradata"):
                self._frames(packet)
        return packets

    def _frames(self, packet: av.Packet | None) -> list[av.AudioFrame] | None:
        """What a packet decodes to, or None if it is damaged. No packet drains the decoder."""
        try:
            return self._stream.codec_context.decode(packet)
        except av.FFmpegError:
            return None

    def _decode(self, packets: Iterator[av.Packet], point: SeekPoint | None) -> Iterator[Any]:
        """The samples after `point`, or from the start, which also builds the index."""
        index, rate = self.index, self._decoder_rate
        found = Index()  # A finished index is shared between threads, and is left as it is.
        at = point.sample if point else 0
        convert = _Converter(rate, self._layout, self.channels)
        last_byte, last_timestamp, is_damaged = None, -math.inf, False
        for number, packet in enumerate(packets, point.number + 1 if point else 0):
            if number == 0:
                index.delay = self._encoder_delay(packet)
                at = -index.delay
            frames = self._frames(packet)
            is_damaged |= frames is None
            for frame in frames or ():
                if missing := self._missing_before(frame, at, is_damaged or at <= 0):
                    if at > 0 and self.codec not in _SILENT_IN_PAUSES:
                        found.gaps.append(range(at, at + missing))
                    yield self._silence(missing)[max(0, -at) :]
                    at += missing
                samples = convert(frame)
                yield samples[max(0, -at) :]
                at, is_damaged = at + len(samples), False
            byte, timestamp = packet.pos, packet.pts
            if timestamp is not None:
                index.is_chained |= timestamp < last_timestamp
                since = at - (found.points[-1].sample if found.points else 0)
                # Packets may share a byte position, and the first of them can be found again.
                if since >= rate and frames and byte is not None and byte != last_byte:
                    found.points.append(SeekPoint(at, number, byte, timestamp))
                    check_not_long(at / rate)
                last_timestamp = timestamp
            last_byte = byte
        if is_damaged and at <= 0:
            raise InputError("not readable as audio: none of it can be decoded")
        for samples in map(convert, self._frames(None) or ()):
            yield samples[max(0, -at) :]
            at += len(samples)
        if index.length is None:
            index.points, index.gaps, index.length = found.points, found.gaps, max(0, at)

    def _missing_before(self, frame: av.AudioFrame, at: int, is_likely: bool) -> int:
        """How many samples later than `at` a frame's timestamp puts it."""
        if frame.pts is None:
            return 0
        timestamp, rate = frame.pts * self._tick, self._decoder_rate
        if self.index.origin is None:
            self.index.origin = timestamp - at / rate - self._lead(frame)
        gap = timestamp - self.index.origin - at / rate
        shortest = _ROUNDING if is_likely else _JITTER
        return round(gap * rate) if shortest < gap < _LONGEST_GAP else 0

    def _encoder_delay(self, first: av.Packet) -> int:
        """The samples before the sound that the decoder will not drop by itself."""
        is_layer_2 = self.codec == "mp3" and int.from_bytes(bytes(first)[1:2]) & 6 == 4
        usual = _ENCODER_DELAYS.get("mp2" if is_layer_2 else self.codec, 0)
        if not first.has_sidedata("skip_samples"):
            is_placed = self.container.startswith("mov") and first.pts  # By an edit list.
            return 0 if is_placed else usual
        # Some writers understate the delay of MP3, and that of Opus outside its own header.
        least = usual if self.codec == "mp3" else int.from_bytes(self._opus_head[10:12], "little")
        skipped = int.from_bytes(bytes(first.get_sidedata("skip_samples"))[:4], "little")
        return max(0, least - skipped)

    def _lead(self, first: av.AudioFrame) -> float:
        """The seconds that come before the first frame."""
        container = self._container
        if "wmav" in self.codec and "Lavf" in container.metadata.get("encoder", ""):
            return first.samples / first.sample_rate  # FFmpeg drops a frame of its own WMA.
        videos = container.streams.video
        if not videos or videos[0].disposition & av.stream.Disposition.attached_pic:
            return 0.0
        return max(0.0, (first.pts or 0) * self._tick - (container.start_time or 0) / av.time_base)

    def _silence(self, count: int) -> np.ndarray:
        return np.broadcast_to(np.float32(0), (count, self.channels))


@contextmanager
def as_input_errors() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise InputError(f"not readable as audio: {error.strerror}") from error


def encode_flac(file: BinaryIO, blocks: Iterable[np.ndarray], rate: int, channels: int) -> None:
    """Write blocks of float [samples, channels] with 16 bits a sample."""
    layout, options = f"{channels}c", {"compression_level": "1"}
    with av.open(file, "w", format="flac") as container:
        stream = container.add_stream("flac", rate, options, layout=layout, format="s16")
        for block in blocks:
            samples = np.nan_to_num(block * 32768).round().clip(-32768, 32767).astype(np.int16)
            frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "s16", layout)
            frame.sample_rate = rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


class _Converter:
    """Frames as float32 [samples, channels]. Joined files take the format of the first."""

    def __init__(self, rate: int, layout: str, channels: int) -> None:
        self._rate, self._layout, self._channels = rate, layout, channels
        self._resamplers: dict[tuple[int, int, str], av.AudioResampler] = {}

    def __call__(self, frame: av.AudioFrame) -> np.ndarray:
        rate, channels = frame.sample_rate, frame.layout.nb_channels
        if rate == self._rate and channels == self._channels:
            return as_floats(frame, channels)
        kind = rate, channels, frame.format.name
        if kind not in self._resamplers:
            self._resamplers[kind] = av.AudioResampler("flt", self._layout, self._rate)
        arrays = [as_floats(one, self._channels) for one in self._resamplers[kind].resample(frame)]
        return np.concatenate([np.empty((0, self._channels), np.float32), *arrays])


def as_floats(frame: av.AudioFrame, channels: int) -> np.ndarray:
    """Float32 [samples, channels], with integers scaled to lie from -1 to 1."""
    array = frame.to_ndarray()
    array = array.T if len(array) > 1 else array.reshape(-1, channels)
    floats = array.astype(np.float32, copy=False)
    if array.dtype.kind != "f":
        floats *= 2.0 ** (1 - 8 * array.itemsize)
    return floats - 1 if array.dtype.kind == "u" else floats
