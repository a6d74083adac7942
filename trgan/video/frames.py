"""A decoded frame in display orientation: downscaled for the networks, or edited in place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, NamedTuple, cast

import cv2
import numpy as np
import torch
from torch import Tensor

from trgan.networks import filters
from trgan.render.upsampling import Tile

if TYPE_CHECKING:  # animated images use this module without the `video` extra
    import av

    from trgan.video.signal import Signal

# Multiples of 4, so that no tile splits the pixels that share a chroma sample, even in a field.
TILE_WIDTH, TILE_HEIGHT = 1024, 128


class Margins(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


class Rectangle(NamedTuple):
    """In luma pixels of the stored frame. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> tuple[int, int]:
        return self.right - self.left, self.bottom - self.top

    def exclude_margins(self, margins: Margins) -> Rectangle:
        """Return the rectangle inside `margins`, or this one if they cover it."""
        left, top, right, bottom = margins
        inner = Rectangle(
            self.left + left, self.top + top, self.right - right, self.bottom - bottom
        )
        return inner if min(inner.size) > 0 else self

    def expand_to_multiple(self, x_step: int, y_step: int) -> Rectangle:
        return Rectangle(
            self.left - self.left % x_step,
            self.top - self.top % y_step,
            self.right + -self.right % x_step,
            self.bottom + -self.bottom % y_step,
        )

    def crop_plane(self, plane: np.ndarray, subsampling: int = 1) -> np.ndarray:
        left, top, right, bottom = (edge // subsampling for edge in self)
        return plane[top:bottom, left:right]


@dataclass(frozen=True)
class Orientation:
    """The transposition, then the flips, that a player applies to a stored frame."""

    is_transposed: bool = False
    y_step: int = 1  # -1 reverses the rows
    x_step: int = 1

    @classmethod
    def from_display_matrix(cls, matrix: Sequence[int] | None) -> Orientation:
        """Round to a multiple of 90°. The stored (x, y) is displayed at (ax + cy, bx + dy)."""
        a, b, _, c, d, *_ = matrix or (1, 0, 0, 0, 1)
        y_scale, x_scale = (b, c) if abs(b) > abs(a) else (d, a)
        return cls(abs(b) > abs(a), -1 if y_scale < 0 else 1, -1 if x_scale < 0 else 1)

    def orient_plane(self, plane: np.ndarray) -> np.ndarray:
        """Return a view of `plane`, so writing to the result modifies the stored frame."""
        transposed = plane.swapaxes(0, 1) if self.is_transposed else plane
        return transposed[:: self.y_step, :: self.x_step]


def get_planes(frame: av.VideoFrame) -> list[np.ndarray]:
    """Return a view of each plane of a planar `frame`."""
    dtype = np.uint8 if frame.format.components[0].bits == 8 else np.uint16
    return [
        np.frombuffer(cast(memoryview, plane), dtype).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes
    ]


@dataclass(frozen=True, eq=False)
class Frame:
    """A planar Y′CbCr frame in 4:2:0 or 4:4:4, with an optional alpha plane that is not edited.

    `viewports` are the picture areas without black bars, one per stereo eye. The methods read and
    write the first; `split_viewports` gives access to the others.
    """

    video_frame: av.VideoFrame
    signal: Signal
    orientation: Orientation
    viewports: tuple[Rectangle, ...]
    is_interlaced: bool = False

    @property
    def size(self) -> tuple[int, int]:
        """The viewport's width and height in display orientation."""
        size = self._aligned_viewport.size
        return size[::-1] if self.orientation.is_transposed else size

    @property
    def _subsampling(self) -> int:
        return 2 // self.video_frame.format.chroma_height(2)

    @property
    def _field_count(self) -> int:
        return 2 if self.is_interlaced else 1

    @property
    def _aligned_viewport(self) -> Rectangle:
        """The viewport, expanded to whole chroma samples of both fields."""
        subsampling = self._subsampling
        return self.viewports[0].expand_to_multiple(subsampling, subsampling * self._field_count)

    def exclude_margins(self, margins: Margins) -> Frame:
        return replace(self, viewports=tuple(x.exclude_margins(margins) for x in self.viewports))

    def split_viewports(self) -> list[Frame]:
        """Return one `Frame` per viewport, all of which share this frame's pixels."""
        return [replace(self, viewports=(viewport,)) for viewport in self.viewports]

    def get_luma_and_alpha(self) -> list[np.ndarray]:
        """Return the viewport's luma plane, then its alpha plane if any, in stored orientation."""
        return [self.viewports[0].crop_plane(plane) for plane in get_planes(self.video_frame)[::3]]

    def crop_mask(self, mask: np.ndarray) -> np.ndarray:
        """Return the viewport of `mask`, a plane in stored orientation, in display orientation."""
        return self.orientation.orient_plane(self._aligned_viewport.crop_plane(mask))

    def small(self, side: int) -> Tensor:
        """Return the viewport as sRGB (3, height, width) in [0, 1], in at most `side`² pixels."""
        size = filters.scaled(self._aligned_viewport.size[::-1], side)[::-1]
        planes = [
            self.orientation.orient_plane(_downscale_plane(plane, size))
            for plane in self._crop_color_planes()
        ]
        native = self.signal.to_rgb(_stack_planes(planes[:1]), _stack_planes(planes[1:]))
        return self.signal.to_srgb(native).transpose(0, 1).contiguous() / 255

    def apply_affine_maps(self, maps: Tensor) -> None:
        """Apply RGB shift `maps` (3, 4, h, w) to an sRGB frame, faster than `apply_shader`.

        The maps are also affine in Y′CbCr, where most of the work is at chroma resolution.
        """
        maps = self.signal.to_ycbcr_maps(maps) + torch.eye(3, 4)[..., None, None]
        maps[:, 3] += 0.5  # so that truncation rounds to nearest
        with self._edit_fields() as fields:
            for planes in fields:
                _apply_ycbcr_maps(planes, maps.numpy(), 2**self.signal.bits - 1)

    def apply_shader(self, shader: Callable[[Tile, Tensor], Tensor]) -> None:
        """Edit each tile with `shader`, which maps sRGB levels (rows, 3, columns) in [0, 255].

        Only the difference is converted back, so unedited pixels keep their exact values.
        """
        signal, subsampling, field_count = self.signal, self._subsampling, self._field_count
        with self._edit_fields() as fields:
            for tile in _list_tiles(self.size):
                left, top, right, bottom = tile
                area = Rectangle(left, top // field_count, right, bottom // field_count)
                # For each field: the views of its luma plane, and of its chroma planes.
                views = [
                    ([area.crop_plane(luma)], [area.crop_plane(x, subsampling) for x in chroma])
                    for luma, *chroma in fields
                ]
                samples = [[_stack_planes(group) for group in field] for field in views]
                native = _weave_fields([signal.to_rgb(*field) for field in samples])
                srgb = signal.to_srgb(native)
                delta = signal.compute_native_delta(native, srgb, shader(tile, srgb))
                for index in range(field_count):
                    deltas = signal.to_ycbcr_deltas(delta[index::field_count], subsampling > 1)
                    for planes, old, change in zip(
                        views[index], samples[index], deltas, strict=True
                    ):
                        new = change.add_(old).add_(0.5).clamp_(0, 2**signal.bits - 1).int().numpy()
                        for channel, plane in enumerate(planes):
                            plane[:] = new[:, channel]

    def _crop_color_planes(self) -> list[np.ndarray]:
        luma, *chroma = get_planes(self.video_frame)[:3]
        viewport = self._aligned_viewport
        return [
            viewport.crop_plane(luma),
            *(viewport.crop_plane(plane, self._subsampling) for plane in chroma),
        ]

    @contextmanager
    def _edit_fields(self) -> Iterator[list[list[np.ndarray]]]:
        """Yield each field's writable Y′, Cb and Cr planes, in display orientation.

        Luma that only the chroma alignment includes is restored afterwards.
        """
        self.video_frame.make_writable()
        luma, viewport = get_planes(self.video_frame)[0], self.viewports[0]
        original = None if viewport == self._aligned_viewport else luma.copy()
        planes = [self.orientation.orient_plane(plane) for plane in self._crop_color_planes()]
        step = self._field_count
        yield [[plane[index::step] for plane in planes] for index in range(step)]
        if original is not None:
            viewport.crop_plane(original)[:] = viewport.crop_plane(luma)
            luma[:] = original


def _apply_ycbcr_maps(planes: list[np.ndarray], maps: np.ndarray, max_level: int) -> None:
    luma_size, chroma_size = planes[0].shape[::-1], planes[1].shape[::-1]
    luma, *chroma = (plane.astype(np.float32, "C") for plane in planes)
    samples = [cv2.resize(luma, chroma_size), *chroma]
    for channel, (*slopes, offset) in enumerate(maps):
        result = cv2.resize(offset, chroma_size)
        for index in range(channel == 0, 3):
            cv2.accumulateProduct(cv2.resize(slopes[index], chroma_size), samples[index], result)
        if channel == 0:  # the luma term is applied at full resolution, to preserve detail
            result, slope = (
                cv2.resize(x, luma_size, interpolation=cv2.INTER_NEAREST)
                for x in (result, cv2.resize(slopes[0], chroma_size))
            )
            cv2.accumulateProduct(slope, luma, result)
        planes[channel][:] = result.clip(0, max_level, out=result)


def _list_tiles(size: tuple[int, int]) -> Iterator[Tile]:
    for top, left in product(range(0, size[1], TILE_HEIGHT), range(0, size[0], TILE_WIDTH)):
        yield Tile(left, top, min(left + TILE_WIDTH, size[0]), min(top + TILE_HEIGHT, size[1]))


def _stack_planes(planes: list[np.ndarray]) -> Tensor:
    """Return float32 (rows, planes, columns)."""
    result = np.empty((len(planes[0]), len(planes), planes[0].shape[1]), np.float32)
    return torch.from_numpy(np.stack(planes, 1, result))


def _weave_fields(fields: list[Tensor]) -> Tensor:
    return fields[0] if len(fields) == 1 else torch.stack(fields, 1).flatten(0, 1)


def _downscale_plane(plane: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Area-average `plane` to `size` as float32."""
    while plane.shape[1] >= 4 * size[0] and plane.shape[0] >= 4 * size[1]:  # halving is faster
        half_size = plane.shape[1] // 2, plane.shape[0] // 2
        plane = cv2.resize(plane, half_size, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(plane.astype(np.float32, copy=False), size, interpolation=cv2.INTER_AREA)
