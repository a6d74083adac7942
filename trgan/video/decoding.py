"""Decoding one video stream to frames with increasing timestamps."""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.frame import DecodeError

from trgan.errors import TrGANError
from trgan.video.container import create_damage_error, to_fraction, translate_read_errors

MAX_PIXEL_COUNT = 8192 * 4352  # per frame; the limit of H.264 and HEVC
# FFmpeg's native VP8 and VP9 decoders discard the alpha channel of a WebM file.
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# Missing references are normal in an open GOP at the start of a recording.
DAMAGE_FLAGS = (
    DecodeError.invalid_bitstream | DecodeError.concealment_active | DecodeError.decode_slices
)

PacketHandler = Callable[[av.Packet], None]


def get_frame_rate(stream: av.VideoStream) -> Fraction:
    return to_fraction(stream.guessed_rate or stream.average_rate or 25)


def is_alpha_format(pixel_format: av.VideoFormat) -> bool:
    return any(component.is_alpha for component in pixel_format.components)


def has_webm_alpha(stream: av.VideoStream) -> bool:
    return any(
        key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items()
    )


def decode_frames(
    stream: av.VideoStream,
    packets: Iterable[av.Packet],
    path: Path,
    on_packet: PacketHandler | None = None,
) -> Iterator[av.VideoFrame]:
    """Yield the frames of `stream`, and pass the packets of other streams to `on_packet`.

    Raises:
        TrGANError: The stream has no decoder, is damaged, or exceeds `MAX_PIXEL_COUNT`.
    """
    decoder, time_base = _create_decoder(stream, path), to_fraction(stream.time_base)
    default_duration = max(1, round(1 / get_frame_rate(stream) / time_base))

    def select_packets() -> Iterator[av.Packet | None]:
        for packet in packets:
            if packet.stream_index == stream.index:
                yield packet
            elif on_packet:
                on_packet(packet)
        yield None  # drains the decoder

    last_pts, next_pts, has_key_frame = -(2**62), 0, False
    for packet in select_packets():
        with translate_read_errors(path):
            frames = decoder.decode(packet)
        for frame in frames:
            _check_size(frame.width, frame.height, path)
            pts = frame.best_effort_timestamp
            last_pts = max(next_pts if pts is None else pts, last_pts + 1)
            frame.pts, frame.time_base = last_pts, time_base
            frame.duration = frame.duration or default_duration
            next_pts = last_pts + frame.duration
            has_key_frame |= frame.key_frame
            if has_key_frame and frame.decode_error_flags & DAMAGE_FLAGS:
                reason = f"the frame at {frame.time:.1f} seconds is incomplete"
                raise create_damage_error(path, reason)
            yield frame


def _create_decoder(stream: av.VideoStream, path: Path) -> av.VideoCodecContext:
    if not (decoder := stream.codec_context):
        raise TrGANError(
            f"{path} has video in a codec that FFmpeg cannot decode (stream {stream.index})."
        )
    _check_size(decoder.width, decoder.height, path)
    if has_webm_alpha(stream) and decoder.name in ALPHA_DECODERS:
        native_decoder = decoder
        alpha_decoder = av.CodecContext.create(ALPHA_DECODERS[decoder.name], "r")
        assert isinstance(alpha_decoder, av.VideoCodecContext)
        decoder = alpha_decoder
        for name in "colorspace", "color_primaries", "color_trc", "color_range":
            setattr(decoder, name, getattr(native_decoder, name))
    decoder.thread_type = "AUTO"
    return decoder


def _check_size(width: int, height: int, path: Path) -> None:
    if width * height > MAX_PIXEL_COUNT:
        raise TrGANError(f"{path} is {width}×{height}, over the limit of 8192×4352.")
