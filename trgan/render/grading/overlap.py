"""The region that a photo shares with its edited copy, aligned to the copy."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from trgan import images
from trgan.networks import filters
from trgan.render.grading.alignment import Match

FINE = 320  # the side of a square with as many pixels as are compared


def _resize_to_tensor(image: Image.Image, size: tuple[int, ...]) -> Tensor:
    return images.to_tensor(image.resize((size[1], size[0]), Image.Resampling.BILINEAR))


class Aligned(NamedTuple):
    before: Tensor  # (channels, h, w)
    after: Tensor
    inside: Tensor  # (h, w): true where both are known


@dataclass(frozen=True, eq=False)
class Overlap:
    original: Image.Image
    copy: Image.Image  # without its border
    match: Match
    inpainted: Image.Image | None = None  # "L", of the size of `copy`: where a watermark was

    @property
    def _shared_resolution(self) -> float:
        """The side of a square with as many pixels as the copy shows of the original."""
        sides = torch.tensor(self.match.corners[[1, 3]] - self.match.corners[0])
        return float(sides.det().abs() * self.original.width * self.original.height) ** 0.5

    def at(self, side: float, mode: str = "RGB") -> Aligned:
        """At about `side` squared, but no finer than either picture is."""
        size = filters.scaled(self.copy.size[::-1], min(side, self._shared_resolution))
        original, after = (
            self.original.convert(mode),
            _resize_to_tensor(self.copy.convert(mode), size),
        )
        if self.match.is_within(1e-9):
            return Aligned(
                _resize_to_tensor(original, size), after, torch.ones(size, dtype=torch.bool)
            )
        factor = max(1, self._shared_resolution / side / 2)
        coarser = round(original.height / factor), round(original.width / factor)
        before, inside = self.match.warp(_resize_to_tensor(original, coarser), size)
        return Aligned(before.clamp(0, 1), after, filters.erode(inside.float(), 2) > 0)

    @cached_property
    def fine(self) -> Aligned:
        return self.at(FINE)

    def carry(self, masks: Tensor) -> Tensor:
        """The original's masks (n, h, w), at the soft size."""
        warped = [self.match.warp(x, self.before.shape[1:])[0] for x in masks.split(4)]
        return torch.cat(warped).clamp(0, 1)

    def soften(self, maps: Tensor) -> Tensor:
        """Fine maps, blurred until JPEG's blur of colour and any sharpening no longer show."""
        height, width = maps.shape[-2:]
        half = filters.resample(maps, (max(4, height // 2), max(4, width // 2)))
        return half.lerp(filters.blur(half), 0.5)

    @cached_property
    def before(self) -> Tensor:
        return self.soften(self.fine.before)

    @cached_property
    def after(self) -> Tensor:
        return self.soften(self.fine.after)

    @cached_property
    def inside(self) -> Tensor:
        return self.soften(self.fine.inside.float()[None])[0] > 0.99

    @cached_property
    def flatness(self) -> Tensor:
        """Near 1 for a pixel of one colour. A curve of a mixture is not the curves' mixture."""
        variance = (self.soften(self.fine.before.square()) - self.before.square()).mean(0).relu()
        return self.inside / (1 + variance / 0.03**2) ** 2
