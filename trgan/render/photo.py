"""A real photo, decoded and analysed once for any number of edits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from trgan import images
from trgan.errors import TrGANError
from trgan.images import DeepImage, Source, colour, raw
from trgan.images.deep import WHITE
from trgan.images.reading import flatten, load_both, resize
from trgan.networks import filters
from trgan.render.analysis import Analysis

WORKING_SIDE = 192  # the networks see about this many pixels squared
MEDIUM_SIDE = 416  # and outlines are found in about this many
LONGEST_WORKING_SIDE = 2048
SHRINKING = Image.Resampling.HAMMING  # a filter that does not ring

# From a picture's small and medium sRGB copies to its codes, and what else the design found.
Analyser = Callable[[Tensor, Tensor], tuple[Tensor, Analysis | None]]


def _scaled(size: tuple[int, int], scale: float) -> tuple[int, int]:
    return max(1, round(size[0] * min(scale, 1))), max(1, round(size[1] * min(scale, 1)))


def _working_size(size: tuple[int, int], side: int) -> tuple[int, int]:
    return _scaled(size, min(side / (size[0] * size[1]) ** 0.5, LONGEST_WORKING_SIDE / max(size)))


def shrink(image: Image.Image, side: int = WORKING_SIDE) -> Image.Image:
    """A loaded photo at about `side` squared: opaque, and still in its own colour space."""
    return flatten(resize(image, _working_size(image.size, side), SHRINKING))


def _copies(image: Image.Image) -> Iterator[tuple[Tensor, Tensor]]:
    """At the medium size and then the small: in its own colour space, and in sRGB."""
    for side in MEDIUM_SIDE, WORKING_SIDE:
        image = shrink(image, side)
        yield images.to_tensor(image), images.to_tensor(images.to_srgb(image))


def _deep_copies(image: DeepImage) -> Iterator[tuple[Tensor, Tensor]]:
    """The same, unrounded. An edit that was fitted to steps in a sky would draw them in it."""

    def opaque(samples: np.ndarray) -> Tensor:
        levels = torch.from_numpy(samples / np.float32(WHITE)).permute(2, 0, 1).contiguous()
        colours, alpha = levels[:3], levels[3:]
        return filters.mean(colours, alpha).lerp(colours, alpha) if len(alpha) else colours

    for side in MEDIUM_SIDE, WORKING_SIDE:
        image = image.resize(_working_size(image.size, side), SHRINKING)
        srgb = colour.to_deep_srgb(image.samples, image.info.get("icc_profile"))
        yield opaque(image.samples), opaque(srgb)


@dataclass(frozen=True, eq=False)
class Photo:
    """What `TrGAN.analyse` returns. `TrGAN.edit` takes it in place of a picture, and is faster."""

    image: Image.Image  # upright RGB or RGBA, in its own colour space
    codes: Tensor = field(repr=False)  # (layers, dims)
    analysis: Analysis | None = field(repr=False)  # None from a design without regions
    analysed_by: str  # names the model, since no other can use the analysis
    small: Tensor = field(repr=False)  # (3, height, width): sRGB at the working size
    native: Tensor = field(repr=False)  # `small` in the colour space of `image`
    native_medium: Tensor = field(repr=False)  # the same at `MEDIUM_SIDE`
    deep: DeepImage | None = None  # `image` before it was rounded, if it had more than 8 bits

    @classmethod
    def of(cls, source: "Source | Photo", analyse: Analyser, analysed_by: str) -> "Photo":
        image, deep = (
            (source.image, source.deep) if isinstance(source, Photo) else load_both(source)
        )
        (native_medium, medium), (native, small) = _deep_copies(deep) if deep else _copies(image)
        return cls(image, *analyse(small, medium), analysed_by, small, native, native_medium, deep)

    @property
    def is_raw(self) -> bool:
        """Whether this is an unedited development of a RAW file."""
        return raw.CAMERA_PREVIEW in self.image.info

    def shrunk(self, longest_side: int) -> "Photo":
        """The same photo for export at a smaller size, with its depth, colour space and tags."""
        size, lanczos = self._fitted(longest_side), Image.Resampling.LANCZOS
        if size == self.image.size:
            return self
        deep = self.deep and self.deep.resize(size, lanczos)
        image = deep.to_image() if deep else resize(self.image, size)
        image.info = self.image.info.copy()
        return replace(self, image=image, deep=deep)

    def preview(self, longest_side: int) -> "Photo":
        """The same analysis with a smaller sRGB image. It does not keep the full one alive."""
        image = images.to_srgb(resize(self.image, self._fitted(longest_side)))
        medium = self.analysis.layout.medium if self.analysis else self.small
        return replace(self, image=image, native=self.small, native_medium=medium, deep=None)

    def _fitted(self, longest_side: int) -> tuple[int, int]:
        if not longest_side >= 1:
            raise TrGANError(f"A photo's longest side must be at least 1, not {longest_side}.")
        return _scaled(self.image.size, longest_side / max(self.image.size))
