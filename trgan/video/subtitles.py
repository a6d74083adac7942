"""Converting text subtitles to the codec that the output format stores."""

from fractions import Fraction

import av
from av.container import OutputContainer
from av.subtitles.stream import SubtitleStream
from av.subtitles.subtitle import AssSubtitle

TEXT_CODECS = "subrip", "ass", "webvtt", "mov_text", "text"
MATROSKA_BITMAP_CODECS = "hdmv_pgs_subtitle", "dvb_subtitle", "dvd_subtitle"
# The encoder writes the sample description from this header's default style.
ASS_HEADER = b"""[Script Info]
PlayResX: 384
PlayResY: 288
[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, Alignment
Style: Default,Arial,16,&Hffffff,2
"""


def is_text_subtitle(stream: SubtitleStream) -> bool:
    return bool(stream.codec_context) and stream.codec_context.codec.canonical_name in TEXT_CODECS


def requires_matroska(stream: SubtitleStream) -> bool:
    """Return whether `stream` is in a bitmap codec that players read from MKV but not from MP4."""
    decoder = stream.codec_context
    return bool(decoder) and decoder.codec.canonical_name in MATROSKA_BITMAP_CODECS


class SubtitleTranscoder:
    """Adds an unstyled text stream to `output`: SubRip in Matroska, or else MP4 timed text."""

    def __init__(self, output: OutputContainer) -> None:
        self._is_mov_text = output.format.name != "matroska"
        stream = output.add_stream("mov_text" if self._is_mov_text else "subrip")
        assert isinstance(stream, SubtitleStream)
        stream.codec_context.subtitle_header = ASS_HEADER
        stream.codec_context.time_base = Fraction(1, 1000)
        self.stream = stream

    def transcode_packet(self, packet: av.Packet) -> list[av.Packet]:
        lines = [cue.dialogue for cue in packet.decode() if isinstance(cue, AssSubtitle)]
        if not (text := b"\n".join(lines)):
            return []
        converted = av.Packet(len(text).to_bytes(2) + text if self._is_mov_text else text)
        converted.stream, converted.time_base = self.stream, packet.time_base
        converted.pts, converted.dts, converted.duration = packet.pts, packet.pts, packet.duration
        return [converted]

    def drain_packets(self) -> list[av.Packet]:
        return []
