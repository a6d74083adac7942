"""Converting decoded frames to the one size and pixel format that a track is edited in."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain, groupby
from typing import NamedTuple

import av
from av.filter import Graph
from av.video.reformatter import ColorRange, VideoReformatter

from trgan.video.frames import Rectangle, get_planes
from trgan.video.signal import MATRICES, Signal, is_rgb

ASPECT_TOLERANCE = 0.015  # a smaller relative difference is rounding, as in 854×480 for 16:9
SAR_PROBE_WIDTH = 4096

Filter = tuple[str, str]  # an FFmpeg filter's name and arguments


class Geometry(NamedTuple):
    """A decoded frame's size after the container's crop, and its bitstream's pixel aspect ratio."""

    width: int
    height: int
    sample_aspect_ratio: Fraction

    @property
    def aspect_ratio(self) -> Fraction:
        return self.width * self.sample_aspect_ratio / self.height


@dataclass
class SourceProperties:
    """The properties of all frames that were converted so far."""

    geometries: list[Geometry] = field(default_factory=list)
    has_interlaced_frames: bool = False
    has_transparency: bool = False


@dataclass(frozen=True)
class FrameFormat:
    """The format of every converted frame. `geometry` is the source geometry that fills it."""

    geometry: Geometry
    size: tuple[int, int]
    signal: Signal
    is_subsampled: bool
    has_alpha: bool
    is_interlaced: bool
    is_deinterlaced: bool  # each field becomes a frame

    @property
    def pixel_format(self) -> str:
        sampling = "420" if self.is_subsampled else "444"
        return f"yuv{'a' * self.has_alpha}{sampling}p{'10le' * (self.signal.bits > 8)}"


class FrameConverter:
    """Crops, deinterlaces, scales and pads frames. `crop` is (top, bottom, left, right)."""

    def __init__(self, crop: tuple[int, ...]) -> None:
        self.properties = SourceProperties()
        self._crop = crop
        self._sample_aspect_ratio: Fraction | None = None

    def measure_geometry(self, frame: av.VideoFrame) -> Geometry:
        if frame.key_frame or self._sample_aspect_ratio is None:
            self._sample_aspect_ratio = _measure_sample_aspect_ratio(frame)
        top, bottom, left, right = self._crop
        width, height = frame.width - left - right, frame.height - top - bottom
        return Geometry(width, height, self._sample_aspect_ratio)

    def convert_frames(
        self, frames: Iterable[av.VideoFrame], target: FrameFormat
    ) -> Iterator[tuple[av.VideoFrame, Rectangle]]:
        """Yield each converted frame, and the rectangle of it that is not padding."""

        def inspect_frame(frame: av.VideoFrame) -> tuple[Geometry, str, int, int]:
            geometry = self.measure_geometry(frame)
            if geometry not in self.properties.geometries:
                self.properties.geometries.append(geometry)
            self.properties.has_interlaced_frames |= frame.interlaced_frame
            return geometry, frame.format.name, frame.colorspace, frame.color_range

        for (geometry, *_), group in groupby(frames, inspect_frame):
            content = _fit_geometry(geometry, target)
            converted: Iterable[av.VideoFrame] = group
            if target.is_deinterlaced:  # before the crop, because an odd crop swaps the fields
                converted = _deinterlace_frames(converted)
            converted = (crop_frame(frame, self._crop) for frame in converted)
            if target.is_interlaced:  # subsample the chroma of each field separately
                filters = [("scale", "interl=1"), ("format", target.pixel_format)]
                converted = _apply_filters(converted, filters)
            converted = _reformat_frames(converted, content.size, target)
            if content.size != target.size:
                arguments = ":".join(map(str, [*target.size, content.left, content.top]))
                converted = _apply_filters(converted, [("pad", arguments)])
            for frame in converted:
                if target.has_alpha and not self.properties.has_transparency:
                    opaque_level = 255 << (target.signal.bits - 8)
                    self.properties.has_transparency = get_planes(frame)[3].min() < opaque_level
                yield frame, content


def read_container_crop(stream: av.VideoStream) -> tuple[int, ...]:
    """Return the top, bottom, left and right margins that the container hides."""
    side_data = stream.codec_context.coded_side_data
    return struct.unpack("<4I", side_data.get("frame_cropping", bytes(16)))


def read_display_matrix(stream: av.VideoStream, frame: av.VideoFrame) -> tuple[int, ...] | None:
    """Return the container's display matrix, or else that of the decoded `frame`."""
    side_data = stream.codec_context.coded_side_data
    matrix = side_data.get("display_matrix") or frame.side_data.get("DISPLAYMATRIX")
    return struct.unpack("9i", bytes(matrix)) if matrix else None


def crop_frame(frame: av.VideoFrame, crop: tuple[int, ...]) -> av.VideoFrame:
    """Remove the top, bottom, left and right margins `crop` from `frame`, in place."""
    if any(crop):
        frame.crop_top, frame.crop_bottom, frame.crop_left, frame.crop_right = crop
        frame.apply_cropping(unaligned=True)
    return frame


def is_top_field_first(frame: av.VideoFrame) -> bool:
    """PyAV does not expose a frame's field order, so a select filter tests it."""
    return any(_apply_filters([frame], [("select", "'eq(interlace_type,TOPFIRST)'")]))


def _measure_sample_aspect_ratio(frame: av.VideoFrame) -> Fraction:
    """PyAV does not expose a frame's SAR, so a scale filter encodes it as an output width."""
    filters = [
        ("crop", "'min(iw,8)':'min(ih,8)'"),
        ("scale", f"'{SAR_PROBE_WIDTH}*sar':2:eval=frame:flags=neighbor"),
    ]
    (scaled,) = _apply_filters([frame], filters)
    return Fraction(scaled.width, SAR_PROBE_WIDTH).limit_denominator(100)


def _fit_geometry(geometry: Geometry, target: FrameFormat) -> Rectangle:
    """Return the largest centered rectangle in `target` with the aspect ratio of `geometry`."""
    width, height = target.size
    aspect_ratio = geometry.aspect_ratio
    # Swapped sides mean a rotated camera, even if the SAR still declares the previous aspect ratio.
    if geometry.width == target.geometry.height != geometry.height == target.geometry.width:
        aspect_ratio = Fraction(geometry.width, geometry.height)
    ratio = aspect_ratio / target.geometry.aspect_ratio
    if abs(ratio - 1) < ASPECT_TOLERANCE:
        return Rectangle(0, 0, width, height)
    fitted_width = min(width, max(2, 2 * round(width * ratio / 2)))
    fitted_height = min(height, max(2, 2 * round(height / ratio / 2)))
    left, top = (width - fitted_width) // 4 * 2, (height - fitted_height) // 4 * 2
    return Rectangle(left, top, left + fitted_width, top + fitted_height)


def _deinterlace_frames(frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """Yield one frame per field, in half the time base. Progressive frames pass through."""
    return _apply_filters(frames, [("bwdif", "mode=send_field:deint=interlaced")])


def _reformat_frames(
    frames: Iterable[av.VideoFrame], size: tuple[int, int], target: FrameFormat
) -> Iterator[av.VideoFrame]:
    reformatter, signal = VideoReformatter(), target.signal
    for frame in frames:
        is_other_matrix = frame.colorspace in MATRICES and frame.colorspace != signal.matrix
        is_full_range = is_rgb(frame) or frame.color_range == ColorRange.JPEG
        converted = reformatter.reformat(
            frame,
            *size,
            target.pixel_format,
            dst_colorspace=signal.matrix if is_rgb(frame) or is_other_matrix else None,
            src_color_range=ColorRange.JPEG if is_full_range else ColorRange.MPEG,
            dst_color_range=ColorRange.JPEG if signal.is_full_range else ColorRange.MPEG,
            interpolation="LANCZOS",
        )
        converted.pts, converted.duration = frame.pts, frame.duration
        converted.time_base = frame.time_base
        yield converted


def _apply_filters(
    frames: Iterable[av.VideoFrame], filters: list[Filter]
) -> Iterator[av.VideoFrame]:
    """Run `frames`, which must be non-empty and share one size and format, through `filters`."""
    frames = iter(frames)
    first = next(frames)
    graph = Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{first.width}x{first.height}",
        pix_fmt=first.format.name,
        time_base=f"{first.time_base.numerator}/{first.time_base.denominator}",
        colorspace=str(first.colorspace),
        range=str(first.color_range),
    )
    nodes = [graph.add(name, arguments) for name, arguments in filters]
    graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()
    for frame in chain([first], frames, [None]):
        graph.vpush(frame)
        while True:
            try:
                filtered = graph.vpull()
            except (av.BlockingIOError, av.EOFError):
                break
            yield filtered
