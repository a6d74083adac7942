"""Deciding which audio streams to copy, and transcoding the others with all their channels."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
from av.container import OutputContainer

from trgan.video.container import (
    MPEG_FORMATS,
    open_container,
    read_packets,
    translate_read_errors,
)

# Prefixes of the codec names that players support in each output format.
_MP4_CODECS = "aac", "mp3", "ac3", "eac3", "alac", "opus", "flac"
PLAYABLE_CODECS = {
    "mp4": _MP4_CODECS,
    "mov": (*_MP4_CODECS[:5], "pcm_s", "pcm_f"),
    "matroska": ("",),
}
# AAC would remix any other layout, or low-pass filter one of its channels as the LFE.
AAC_LAYOUTS = {
    **{name: name for name in ("mono", "stereo", "3.0", "4.0", "5.0", "5.1", "7.1")},
    **{"1 channels": "mono", "2 channels": "stereo", "5.0(side)": "5.0", "5.1(side)": "5.1"},
}
BIT_RATE_PER_CHANNEL = 128_000


class AudioFormat(NamedTuple):
    channel_count: int
    sample_rate: int
    layout: str


def find_audio_formats(path: Path) -> dict[int, set[AudioFormat]]:
    """Return each audio stream's formats by stream index. An MPEG stream can change format."""
    formats: dict[int, set[AudioFormat]] = defaultdict(set)
    with open_container(path) as container:
        if container.format.name in MPEG_FORMATS and container.streams.audio:
            for packet in read_packets(container, path):
                if isinstance(packet.stream, av.AudioStream) and packet.stream.codec_context:
                    with suppress(av.InvalidDataError):  # a recording may start inside a frame
                        formats[packet.stream_index].update(map(_get_format, packet.decode()))
        else:
            for stream in container.streams.audio:
                if stream.codec_context:
                    formats[stream.index].add(_get_format(stream.codec_context))
    return formats


def _get_format(source: av.AudioFrame | av.AudioCodecContext) -> AudioFormat:
    return AudioFormat(source.layout.nb_channels, source.sample_rate, source.layout.name)


def can_copy_audio(stream: av.AudioStream, output: OutputContainer) -> bool:
    codec = stream.codec_context.codec
    is_playable = codec.canonical_name.startswith(PLAYABLE_CODECS[output.format.name])
    return is_playable and codec.name in output.supported_codecs


class AudioTranscoder:
    """Adds a stream to `output` with the most channels among `formats`, those of `path`."""

    def __init__(self, output: OutputContainer, formats: set[AudioFormat], path: Path) -> None:
        channel_count, sample_rate, layout = max(formats)
        options = {}
        if layout in AAC_LAYOUTS:
            codec_name, layout = "aac", AAC_LAYOUTS[layout]
            sample_rate = sample_rate if sample_rate in (44_100, 96_000) else 48_000
        elif output.format.name == "mp4":  # PCM in MP4 requires a speaker for every channel
            codec_name, sample_rate, options = "libopus", 48_000, {"mapping_family": "255"}
        else:
            codec_name = "pcm_s24le"
        stream = output.add_stream(codec_name, sample_rate, options, layout=layout)
        assert isinstance(stream, av.AudioStream)
        stream.codec_context.bit_rate = BIT_RATE_PER_CHANNEL * channel_count
        self.stream, self._path = stream, path
        self._input_format: tuple[AudioFormat, str] | None = None
        self._resampler = av.AudioResampler()

    def transcode_packet(self, packet: av.Packet) -> Iterator[av.Packet]:
        with translate_read_errors(self._path):
            frames = packet.decode()
        for frame in frames:
            input_format = _get_format(frame), frame.format.name
            if input_format != self._input_format:
                yield from self._encode_frame(None)
                encoder, self._input_format = self.stream.codec_context, input_format
                self._resampler = av.AudioResampler(
                    encoder.format, encoder.layout, encoder.sample_rate
                )
            yield from self._encode_frame(frame)

    def drain_packets(self) -> Iterator[av.Packet]:
        yield from self._encode_frame(None)
        yield from self.stream.encode()

    def _encode_frame(self, frame: av.AudioFrame | None) -> Iterator[av.Packet]:
        """Resample and encode `frame`. None drains the resampler."""
        for resampled in self._resampler.resample(frame):
            sample_rate = resampled.sample_rate
            if resampled.time is not None:  # the encoder requires one time base for all frames
                resampled.pts = round(resampled.time * sample_rate)
            resampled.time_base = Fraction(1, sample_rate)
            yield from self.stream.encode(resampled)
