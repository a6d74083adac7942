"""Editing a video track: one pass measures each shot, and a second renders the frames."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby, islice
from typing import TYPE_CHECKING

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from trgan.direction import grade as grades
from trgan.direction.grade import Grading
from trgan.images import DeepImage, deep
from trgan.networks import filters
from trgan.render import renderer, upsampling
from trgan.render.grading import finishing
from trgan.render.photo import MEDIUM_SIDE, WORKING_SIDE, Photo
from trgan.render.renderer import Renderer
from trgan.render.upsampling import Tile
from trgan.utils.threads import ahead, sharing_cores
from trgan.video import shots, tracking
from trgan.video.decoding import PacketHandler
from trgan.video.frames import Frame
from trgan.video.shots import Shot
from trgan.video.track import VideoTrack
from trgan.video.tracking import LazyMaps

if TYPE_CHECKING:
    from trgan.direction import Direction
    from trgan.model import TrGAN

KEYFRAMES_PER_SECOND = 2
MAX_KEYFRAME_INTERVAL = 15  # frames, all of which are held in memory
MAX_WORKER_COUNT = 4


@dataclass(frozen=True, eq=False)
class TrackEditor:
    model: TrGAN
    track: VideoTrack
    direction: Direction
    mask: Image.Image | None

    def edit_frames(self, on_packet: PacketHandler | None) -> Generator[Frame]:
        """Yield the edited frames in order, and pass other streams' packets to `on_packet`."""
        frames = self.track.read_frames(on_packet)
        tracked: Iterable[tuple[Frame, LazyMaps | None]] = ((frame, None) for frame in frames)
        if self._is_content_dependent:
            tracked = self._track_shots(frames, self._find_shots())
        worker_count = min(torch.get_num_threads(), MAX_WORKER_COUNT)
        with sharing_cores(worker_count) as pool:
            futures = (
                pool.submit(self._render_frame, frame, maps, index)
                for index, (frame, maps) in enumerate(tracked)
            )
            results = (future.result() for future in ahead(futures, worker_count))
            yield from self.track.report_progress(results, "Editing")

    @property
    @torch.no_grad()
    def _is_content_dependent(self) -> bool:
        """False for a direction that is only a grade."""
        photo = self.model.analyse(Image.new("RGB", (16, 16), "grey"))
        return self.model.design.edit(photo, self.direction) is not None

    @property
    def _keyframe_interval(self) -> int:
        interval = round(self.track.frame_rate / KEYFRAMES_PER_SECOND)
        return min(max(1, interval), MAX_KEYFRAME_INTERVAL)

    def _analyse(self, picture: Tensor) -> Photo:
        samples = (picture.permute(1, 2, 0) * deep.WHITE).round().to(torch.uint16)
        return self.model.analyse(DeepImage(samples.numpy()))

    def _find_shots(self) -> list[Shot]:
        """A change of viewport always starts a new shot."""
        frames = self.track.report_progress(self.track.read_frames(), "Measuring")
        return [
            shot
            for _, group in groupby(frames, lambda frame: frame.viewports)
            for shot in shots.find(group, self._analyse, self._keyframe_interval)
        ]

    def _track_shots(
        self, frames: Iterator[Frame], all_shots: list[Shot]
    ) -> Iterator[tuple[Frame, LazyMaps]]:
        for shot in all_shots:
            # The last shot exhausts `frames`, which forwards the packets after the last frame.
            shot_frames = frames if shot is all_shots[-1] else islice(frames, shot.length)
            compute_shift = partial(self._shift, shot)
            yield from tracking.propagate_maps(shot_frames, compute_shift, self._keyframe_interval)

    @torch.no_grad()
    def _shift(self, shot: Shot, frame: Frame) -> Tensor:
        """What the direction does to a key frame, apart from its grade."""
        picture = frame.small(MEDIUM_SIDE)
        photo = shot.hold(self._analyse(picture))
        edit = self.model.design.edit(photo, self.direction)
        return Renderer(photo).tensor(picture, edit, Grading()) - picture

    @cached_property
    def _mask_plane(self) -> np.ndarray | None:
        """The mask as weights in [0, 1], with the size and orientation of the stored frame."""
        if self.mask is None:
            return None
        plane = np.empty(self.track.format.size[::-1], np.float32)
        oriented = self.track.orientation.orient_plane(plane)
        oriented[:] = np.asarray(self.mask.resize(oriented.shape[::-1])) / 255
        return plane

    @cached_property
    def _grade(self) -> list[upsampling.Shader]:
        grading = self.direction.grading._replace(effects=())
        return [renderer.create_grade_shader(grading)] if grading else []

    def _render_frame(self, frame: Frame, maps: LazyMaps | None, frame_index: int) -> Frame:
        """Both stereo eyes use the same maps, so that their colors match."""
        shifts = self.track.spatial.close_seam(maps()) if maps else None
        is_affine = frame.signal.is_srgb and not self.direction.grading and not self.mask
        for view in frame.split_viewports():
            if shifts is not None and is_affine:
                view.apply_affine_maps(shifts)
            else:
                self._apply_shaders(view, shifts, frame_index)
        return frame

    def _apply_shaders(self, frame: Frame, shifts: Tensor | None, frame_index: int) -> None:
        table, effects, _ = self.direction.grading
        shaders = ([] if shifts is None else [upsampling.shader(shifts, frame.size)]) + self._grade
        if effects:  # `frame_index` seeds the grain
            small = frame.small(WORKING_SIDE)
            small = small if shifts is None else small + filters.through(shifts, small)
            graded = grades.apply(table, small.clamp(0, 1)).clamp(0, 1)
            shaders.append(finishing.shader(effects, graded, frame.size, frame_index))
        mask = None if self._mask_plane is None else frame.crop_mask(self._mask_plane)

        def shade_tile(tile: Tile, colors: Tensor) -> Tensor:
            edited = colors
            for shader in shaders:
                edited = shader(tile, edited).sub_(0.5).clamp_(0, 255)
            if mask is None:
                return edited
            weights = mask[tile.top : tile.bottom, None, tile.left : tile.right]
            return colors.lerp(edited, torch.from_numpy(weights.copy()))

        if shaders:
            frame.apply_shader(shade_tile)
