"""Opening a clip: validating the file, and scanning each of its video tracks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer

from trgan.errors import TrGANError
from trgan.video import integrity, tags
from trgan.video.concatenation import check_not_concatenated
from trgan.video.container import MPEG_FORMATS, open_container, read_packets
from trgan.video.decoding import get_frame_rate, has_webm_alpha, is_alpha_format
from trgan.video.subtitles import requires_matroska
from trgan.video.timeline import Timeline
from trgan.video.track import VideoTrack


@dataclass(frozen=True)
class Clip:
    """A validated video file. `container` provides only its headers."""

    path: Path
    container: InputContainer
    timeline: Timeline
    tracks: list[VideoTrack]


@contextmanager
def open_clip(
    path: str | os.PathLike[str], max_size: int | None = None, show_progress: bool = False
) -> Iterator[Clip]:
    """Open and scan a clip.

    Args:
        path: The video file.
        max_size: The length in pixels to which the longer side of each track is reduced.
        show_progress: Whether each pass over a track shows a progress bar on a terminal.

    Raises:
        TrGANError: The file is unreadable, damaged, truncated or concatenated, or has no video.
    """
    path = Path(path)
    with open_container(path) as container:
        if not (streams := _list_video_streams(container)):
            raise TrGANError(f"{path} has no video.")
        check_not_concatenated(container, path, path)
        integrity.check_file_structure(container, path)
        format_name = container.format.name
        packets = integrity.check_packets(read_packets(container, path), format_name, path)
        if format_name in MPEG_FORMATS:
            packets = integrity.check_last_frames(packets, path)
        timeline = Timeline(packets, format_name, [stream.index for stream in streams])
        end_time = max(timeline.end_times.values(), default=0)
        integrity.check_duration(container, path, end_time, float(get_frame_rate(streams[0])))
        # A transport stream may declare streams that it does not contain.
        streams = [x for x in streams if x.index in timeline.end_times] or streams[:1]
        tracks = [VideoTrack(path, x, timeline, max_size, show_progress) for x in streams]
        yield Clip(path, container, timeline, tracks)


def has_alpha_channel(path: Path) -> bool:
    """Return whether a video track of `path` declares alpha. False if the file is unreadable."""
    with suppress(TrGANError), open_container(path) as container:
        for stream in _list_video_streams(container):
            pixel_format = stream.codec_context and stream.codec_context.format
            if has_webm_alpha(stream) or (pixel_format and is_alpha_format(pixel_format)):
                return True
    return False


def has_matroska_only_subtitles(path: Path) -> bool:
    """Return whether `path` has subtitles that only MKV stores. False if it is unreadable."""
    with suppress(TrGANError), open_container(path) as container:
        return any(map(requires_matroska, container.streams.subtitles))
    return False


def _list_video_streams(container: InputContainer) -> list[av.VideoStream]:
    cover_art = av.stream.Disposition.attached_pic
    return [stream for stream in container.streams.video if not stream.disposition & cover_art]


def stamp(path: Path) -> str | None:
    """Return the rerun stamp of the output at `path`, or None if it has none or is unreadable."""
    with suppress(TrGANError), open_container(path) as container:
        return tags.find_stamp(container.metadata)
    return None
