"""Temporally stable editing of video files."""

from __future__ import annotations

import heapq
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import repeat
from typing import TYPE_CHECKING

from trgan.errors import TrGANError
from trgan.images import Source, formats, saving
from trgan.render import painted

if TYPE_CHECKING:
    from trgan.direction import Direction
    from trgan.model import TrGAN
    from trgan.video.frames import Frame

SKY_NOTE = "A clip keeps its own sky, in the new light and colour."


def edit(
    model: TrGAN,
    clip: str | os.PathLike[str],
    direction: Direction,
    path: str | os.PathLike[str],
    strength: float = 1.0,
    *,
    mask: Source | None = None,
    size: int | None = None,
    quality: int | None = None,
    keep_gps: bool = False,
    overwrite: bool = False,
    progress: bool = False,
    stamp: str | None = None,
) -> list[str]:
    """Edit every video track of a clip, and write the result atomically.

    Args:
        model: The model that computes the edit.
        clip: The input file.
        direction: The change to apply.
        path: The output file, ending in `.mp4`, `.m4v`, `.mov` or `.mkv`.
        strength: The multiplier of `direction`.
        mask: An image with the clip's display aspect ratio; only its white areas are edited.
        size: The length in pixels to which the longer side is reduced.
        quality: The encoder quality, from 1 to 100. The default is 85.
        keep_gps: Whether to keep the location tag.
        overwrite: Whether to replace an existing file at `path`.
        progress: Whether to show progress bars on a terminal.
        stamp: An identifier that the command line stores in the output to recognize it later.

    Returns:
        One sentence for each part of the direction or the clip that the output omits.

    Raises:
        TrGANError: An argument is invalid, the clip is damaged or truncated, or the output cannot
            be written or cannot store the clip's alpha, projection, stereo layout or subtitles.
    """
    model.check(direction)
    formats.check_clip_format(path)
    saving.check_quality(quality)
    if size is not None and not size >= 2:
        raise TrGANError(f"A clip's longest side must be at least 2, not {size}.")
    if os.path.exists(path) and os.path.exists(clip) and os.path.samefile(clip, path):  # noqa: PTH110, PTH121
        raise TrGANError(f"Writing {path} would replace the clip itself: name another file.")
    from trgan.video.editing import TrackEditor
    from trgan.video.reading import open_clip
    from trgan.video.writing import open_writer

    mask_image = None if mask is None else painted.read(mask)
    scaled_direction = direction.without_sky() * strength
    with open_clip(clip, size, progress) as source, ExitStack() as stack:
        writer = stack.enter_context(open_writer(source, path, quality, keep_gps, stamp, overwrite))
        edited_tracks: list[Iterator[tuple[int, Frame]]] = []
        for track in source.tracks:
            track_mask = mask_image and painted.fit(mask_image, track.display_size, clip)
            editor = TrackEditor(model, track, scaled_direction, track_mask)
            # Every track demuxes the file, so only the first forwards audio and subtitles.
            frames = editor.edit_frames(None if edited_tracks else writer.write_packet)
            edited_tracks.append(
                zip(repeat(track.stream.index), stack.enter_context(closing(frames)))
            )
        for index, frame in heapq.merge(*edited_tracks, key=lambda x: x[1].video_frame.time or 0):
            writer.write_frame(index, frame)
    return [SKY_NOTE] * bool(strength and direction.skies) + writer.notes
