"""The base class of the baselines: conversion between a user's image and network tensors."""

import math
from collections.abc import Callable
from numbers import Real

import torch
from PIL import Image
from torch import Tensor, nn

from trgan import images
from trgan.errors import TrGANError
from trgan.hub import HubModel
from trgan.images import Source
from trgan.render import upsampling

SMALLEST, MAX_SIZE = 32, 2048  # of `size`


class Baseline(HubModel, nn.Module):  # diffusers hides the `nn.Module` base from mypy
    """`Baseline.from_pretrained` loads a saved model of any subclass."""

    snippet = """\
from trgan import baselines, images

model = baselines.load("{source}")

# `style` is a picture for a method that takes any, or else the name of one that it has learnt.
images.save(model.transform("photo.jpg", style=None), "transformed.png", overwrite=True)
"""
    photographic = False  # whether it changes only colors, so its edit can be upsampled
    resampling = Image.Resampling.LANCZOS

    def draw(self, batch: Tensor, style: Source | None, strength: float) -> Tensor:
        """Transform a batch of one image at the working resolution."""
        raise NotImplementedError

    def transform(
        self,
        photo: Source,
        style: Source | None = None,
        strength: float = 1.0,
        size: int | None = None,
    ) -> Image.Image:
        """Apply the method to a photo.

        Args:
            photo: A path or an image.
            style: A style image, or the name of a learned style, as the method requires.
            strength: 0 for the input, and 1 for the method's full effect.
            size: The method runs at about `size`² pixels. The default is the model's.

        Returns:
            The result, in sRGB at the size of `photo`.

        Raises:
            TrGANError: If an image cannot be read or an argument is invalid.
        """
        return self._apply_transform(lambda x: self.draw(x, style, strength), photo, strength, size)

    @torch.no_grad()
    def _apply_transform(
        self, draw: Callable[[Tensor], Tensor], photo: Source, strength: float, size: int | None
    ) -> Image.Image:
        size = self.config["size"] if size is None else size
        if not SMALLEST <= size <= MAX_SIZE:
            raise TrGANError(f"A size must be from {SMALLEST} to {MAX_SIZE}, not {size}.")
        if not isinstance(strength, Real) or not math.isfinite(strength):
            raise TrGANError(f"A strength must be a finite number, not {strength!r}.")
        loaded = images.load(photo)
        image = images.to_srgb(loaded)
        resized = self._working(image, size)
        output = draw(resized)[0].clamp(0, 1).float().cpu()
        if not output.isfinite().all():
            raise TrGANError(f"{self.name} gave values that are not finite for this image.")
        if self.photographic and image.size != (output.shape[2], output.shape[1]):
            original = resized[0].float().cpu()
            result = upsampling.apply(upsampling.fit(original, output - original), image)
        else:
            result = images.to_image(output).resize(image.size, self.resampling)
            if image.mode == "RGBA":
                result.putalpha(image.getchannel("A"))
        result.info = {key: value for key, value in loaded.info.items() if key != "icc_profile"}
        return result

    def _working(self, image: Image.Image, size: int) -> Tensor:
        """Resize `image` to the training scale. Color-only methods are never upscaled."""
        scale = size / (image.width * image.height) ** 0.5
        scale = min(scale, 1) if self.photographic else scale
        width, height = (min(max(round(n * scale), SMALLEST), 4 * size) for n in image.size)
        tensor = images.to_tensor(images.thumbnail(image, (width, height)))[None]
        return tensor.to(next(self.parameters(), tensor))

    def example(self, style: Source | None, like: Tensor) -> Tensor:
        """Return the `style` image at the scale of the batch `like`."""
        return self._working(self._load_style(style), round(like[0, 0].numel() ** 0.5))

    def square(self, style: Source | None, side: int, like: Tensor) -> Tensor:
        """Return the `style` image resized to a square of `side` pixels, as in training."""
        return images.to_tensor(images.thumbnail(self._load_style(style), (side, side)))[None].to(
            like
        )

    def _load_style(self, style: Source | None) -> Image.Image:
        if style is None:
            raise TrGANError(f"{self.name} needs a style: an image to take the look from.")
        return images.load(style)
