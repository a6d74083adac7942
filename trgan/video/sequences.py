"""Editing the frames of an animated image without flicker, or the pages of a TIFF."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import torch
from PIL import Image
from torch import Tensor

from trgan import images
from trgan.images.sequences import ImageSequence
from trgan.networks import filters
from trgan.render.photo import Photo
from trgan.video import shots
from trgan.video.frames import Frame

if TYPE_CHECKING:
    from trgan.model import TrGAN


@dataclass(frozen=True)
class _ImageFrame:
    """An image with the one method of `Frame` that shot detection calls."""

    image: Image.Image

    def small(self, side: int) -> Tensor:
        height, width = filters.scaled(self.image.size[::-1], side)
        return images.to_tensor(images.thumbnail(self.image, (width, height)))


@torch.no_grad()
def edit_sequence(
    model: TrGAN, sequence: ImageSequence, edit_photo: Callable[[Photo], Image.Image]
) -> ImageSequence:
    """Apply `edit_photo` to each frame. The frames of an animation share their shot's analysis."""
    photos = map(model.analyse, sequence.frames)
    if sequence.durations:
        frames = cast(list[Frame], list(map(_ImageFrame, sequence.frames)))
        frame_shots = [
            shot for shot in shots.find(frames, model.analyse, 1) for _ in range(shot.length)
        ]
        photos = map(shots.Shot.hold, frame_shots, photos)
    return replace(sequence, frames=list(map(edit_photo, photos)))
