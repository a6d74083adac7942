"""Choosing and configuring the encoder of an edited video track."""

import struct
from collections.abc import Iterator

import av
from av.container import OutputContainer

from trgan.errors import TrGANError
from trgan.video.conversion import is_top_field_first
from trgan.video.signal import is_rgb
from trgan.video.track import VideoTrack

UNSPECIFIED_MATRIX = 2  # ITU-T H.273
PROGRESSIVE, TOP_FIELD_FIRST, BOTTOM_FIELD_FIRST = 1, 4, 5  # AVFieldOrder


def add_video_stream(
    output: OutputContainer, track: VideoTrack, crf: int, preset: str
) -> av.VideoStream:
    """Add the stream that encodes the frames of `track`.

    Raises:
        TrGANError: The output format cannot store the track's alpha, projection or stereo layout.
    """
    frame_format, first_frame, format_name = track.format, track.first_frame, output.format.name
    codec_name, pixel_format, options = _select_encoder(track, format_name, crf, preset)
    track.spatial.check_format(format_name, codec_name, track.path)
    stream = output.add_stream(codec_name, track.frame_rate, options)
    assert isinstance(stream, av.VideoStream)
    track.spatial.attach_to_stream(stream)
    codec = stream.codec_context
    (codec.width, codec.height), codec.pix_fmt = frame_format.size, pixel_format
    stream.time_base = codec.time_base = track.time_base
    codec.framerate, codec.thread_type = track.frame_rate, "FRAME"
    codec.field_order = PROGRESSIVE
    if frame_format.is_interlaced:
        codec.field_order = (
            TOP_FIELD_FIRST if is_top_field_first(first_frame) else BOTTOM_FIELD_FIRST
        )
    if codec_name == "libx265" and format_name != "matroska":
        codec.codec_tag = "hvc1"  # Apple's players reject hev1
    codec.color_primaries, codec.color_trc = first_frame.color_primaries, first_frame.color_trc
    # Players infer an unspecified matrix from the frame size, so a new size needs an explicit one.
    is_resized = frame_format.size != (first_frame.width, first_frame.height)
    is_inferred = first_frame.colorspace == UNSPECIFIED_MATRIX and not is_rgb(first_frame)
    signal = frame_format.signal
    codec.colorspace = UNSPECIFIED_MATRIX if is_inferred and not is_resized else signal.matrix
    codec.color_range = min(first_frame.color_range, 1 + signal.is_full_range)
    codec.sample_aspect_ratio = track.sample_aspect_ratio
    stream.set_display_matrix(track.display_matrix)
    return stream


def _select_encoder(
    track: VideoTrack, format_name: str, crf: int, preset: str
) -> tuple[str, str, dict[str, str]]:
    """Return the encoder's name, pixel format and options."""
    frame_format, options = track.format, {"crf": str(crf), "preset": preset}
    pixel_format = frame_format.pixel_format
    if frame_format.has_alpha:
        if format_name == "matroska":
            return "ffv1", pixel_format, {}
        if format_name == "mov":
            return "prores_ks", "yuva444p10le", {"profile": "4444"}
        raise TrGANError(
            f"{track.path} has transparency (alpha), which MP4 cannot store: "
            "name the output .mov or .mkv."
        )
    if frame_format.signal.bits > 8:  # few devices play 10-bit H.264
        # Dolby Vision's per-frame metadata describes the unedited frames.
        parameters = ":".join(_list_x265_parameters(track.first_frame))
        return "libx265", pixel_format, options | {"x265-params": parameters, "dolbyvision": "0"}
    if frame_format.is_interlaced:
        options["flags"] = "+ildct+ilme"
    return "libx264", pixel_format, options


def _list_x265_parameters(frame: av.VideoFrame) -> Iterator[str]:
    """Include the HDR10 mastering display of `frame`, which a display uses for tone mapping."""
    yield "log-level=none"
    if display := frame.side_data.get("MASTERING_DISPLAY_METADATA"):
        fields = struct.unpack_from("20i", bytes(display))
        ratios = [
            numerator / (denominator or 1)
            for numerator, denominator in zip(fields[::2], fields[1::2], strict=True)
        ]
        red, green, blue, white = (
            f"({round(50_000 * x)},{round(50_000 * y)})"
            for x, y in zip(ratios[:8:2], ratios[1:8:2], strict=True)
        )
        min_luminance, max_luminance = (round(10_000 * nits) for nits in ratios[8:])
        yield f"master-display=G{green}B{blue}R{red}WP{white}L({max_luminance},{min_luminance})"
