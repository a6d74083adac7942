"""One video track of a clip, as frames in the format that they are edited and encoded in."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import TypeVar

import av
from tqdm import tqdm

from trgan.errors import TrGANError, printable
from trgan.video import bars
from trgan.video.container import create_damage_error, open_container, read_packets, to_fraction
from trgan.video.conversion import (
    FrameConverter,
    FrameFormat,
    SourceProperties,
    read_container_crop,
    read_display_matrix,
)
from trgan.video.decoding import PacketHandler, decode_frames, get_frame_rate, is_alpha_format
from trgan.video.frames import Frame, Margins, Orientation
from trgan.video.signal import Signal
from trgan.video.spatial import SpatialMetadata
from trgan.video.timeline import Timeline

T = TypeVar("T")


class VideoTrack:
    """Construction decodes the whole stream, to choose its `format` and to detect black bars."""

    def __init__(
        self,
        path: Path,
        stream: av.VideoStream,
        timeline: Timeline,
        max_size: int | None,
        show_progress: bool,
    ) -> None:
        self.path, self.stream = path, stream
        self._timeline, self._max_size, self._show_progress = timeline, max_size, show_progress
        with closing(self._decode_frames()) as frames:
            if not (first_frame := next(frames, None)):
                raise create_damage_error(path, "it has no frames")
        self.first_frame = first_frame
        has_alpha = first_frame.format.has_palette or is_alpha_format(first_frame.format)
        if stream.disposition & av.stream.Disposition.multilayer and not has_alpha:
            raise TrGANError(
                f"Cannot preserve the second stereo view of {path}, which is multiview HEVC: "
                "convert it to side-by-side stereo or to 2D first."
            )
        self._crop = read_container_crop(stream)
        self.display_matrix = read_display_matrix(stream, first_frame)
        self.orientation = Orientation.from_display_matrix(self.display_matrix)
        self.spatial = SpatialMetadata.from_stream(stream, first_frame)

        geometry = FrameConverter(self._crop).measure_geometry(first_frame)
        if min(geometry.width, geometry.height) < 1:
            raise TrGANError(f"{path} has a crop {self._crop} that exceeds its frame size.")
        self._properties = SourceProperties([geometry], first_frame.interlaced_frame, has_alpha)
        self.format = self._select_format()
        self._margins: list[Margins] = []
        self._scan_frames()
        if (final_format := self._select_format()) != self.format:  # the first frame was atypical
            self.format = final_format
            self._scan_frames()

    @property
    def frame_rate(self) -> Fraction:
        return get_frame_rate(self.stream) * (2 if self.format.is_deinterlaced else 1)

    @property
    def time_base(self) -> Fraction:
        return to_fraction(self.stream.time_base) / (2 if self.format.is_deinterlaced else 1)

    @property
    def sample_aspect_ratio(self) -> Fraction:
        """The container's value, unless the bitstream's changes. 0 if unspecified."""
        if len({geometry.sample_aspect_ratio for geometry in self._properties.geometries}) > 1:
            return self.format.geometry.sample_aspect_ratio
        return to_fraction(self.stream.sample_aspect_ratio or 0)

    @property
    def display_size(self) -> tuple[int, int]:
        """The width and height in a player, after the pixel aspect ratio and the rotation."""
        width, height = self.format.size
        width = round(width * (self.sample_aspect_ratio or 1))
        return (height, width) if self.orientation.is_transposed else (width, height)

    def read_frames(self, on_packet: PacketHandler | None = None) -> Iterator[Frame]:
        """Decode the track again. The packets of other streams are passed to `on_packet`."""
        frames = self._convert_frames(FrameConverter(self._crop), on_packet)
        for frame, margins in zip(frames, self._margins, strict=True):
            yield frame.exclude_margins(margins)

    def report_progress(self, items: Iterable[T], step_name: str) -> Iterable[T]:
        """Wrap `items`, one per frame, in a progress bar."""
        description = printable(f"{step_name} {self.path.name}")
        duration = self._timeline.end_times.get(self.stream.index, 0)
        frame_count = len(self._margins) or round(duration * self.frame_rate)
        disable = None if self._show_progress else True  # None disables it outside a terminal
        return tqdm(items, description, frame_count, leave=False, unit="frame", disable=disable)

    def _decode_frames(self, on_packet: PacketHandler | None = None) -> Generator[av.VideoFrame]:
        with open_container(self.path) as container:
            stream = container.streams[self.stream.index]
            assert isinstance(stream, av.VideoStream)
            packets = self._timeline.retime_packets(read_packets(container, self.path))
            yield from decode_frames(stream, packets, self.path, on_packet)

    def _convert_frames(
        self, converter: FrameConverter, on_packet: PacketHandler | None = None
    ) -> Iterator[Frame]:
        signal, is_interlaced = self.format.signal, self.format.is_interlaced
        for frame, content in converter.convert_frames(self._decode_frames(on_packet), self.format):
            viewports = self.spatial.split_eyes(content)
            yield Frame(frame, signal, self.orientation, viewports, is_interlaced)

    def _scan_frames(self) -> None:
        converter = FrameConverter(self._crop)
        frames = self.report_progress(self._convert_frames(converter), "Scanning")
        try:
            measurements = [bars.measure_bars(frame) for frame in frames]
        except av.FFmpegError as error:
            reason = error.strerror
            raise TrGANError(f"Cannot convert the frames of {self.path}: {reason}.") from error
        self._margins = bars.resolve_margins(measurements, float(self.frame_rate))
        self._properties = converter.properties

    def _select_format(self) -> FrameFormat:
        properties, source_format = self._properties, self.first_frame.format
        geometry = max(properties.geometries, key=lambda x: x.width * x.height)
        width, height = size = _limit_size((geometry.width, geometry.height), self._max_size)
        has_alpha = bool(properties.has_transparency)
        signal = Signal.from_frame(self.first_frame, has_alpha)
        # 4:2:0 plays everywhere, but needs even sides. The alpha codecs can keep full chroma.
        has_full_chroma = has_alpha and source_format.chroma_height(2) == 2
        is_subsampled = not (width % 2 or height % 2 or has_full_chroma)
        # Only the H.264 encoder codes fields, and only unscaled rows still alternate by field.
        is_interlaced = (
            self.first_frame.interlaced_frame
            and signal.bits == 8
            and not (has_alpha or self.orientation.is_transposed)
            and properties.geometries == [geometry]
            and size == (geometry.width, geometry.height)
            and height % 4 == self._crop[0] % 4 == 0
        )
        is_deinterlaced = properties.has_interlaced_frames and not is_interlaced
        return FrameFormat(
            geometry, size, signal, is_subsampled, has_alpha, is_interlaced, is_deinterlaced
        )


def _limit_size(size: tuple[int, int], max_size: int | None) -> tuple[int, int]:
    """Scale `size` down to even sides of at most `max_size`, if it exceeds that."""
    if max_size is None or max_size >= max(size):
        return size
    scale = max_size // 2 / max(size)
    return 2 * max(1, round(size[0] * scale)), 2 * max(1, round(size[1] * scale))
