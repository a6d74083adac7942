"""Image decoding, encoding and tensor conversion."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from trgan.images.colour import to_srgb
from trgan.images.deep import DeepImage
from trgan.images.formats import is_picture, losses
from trgan.images.reading import LIMIT, Source, load, load_deep, reduced, thumbnail
from trgan.images.saving import check_format, save

__all__ = [
    "LIMIT",
    "DeepImage",
    "Source",
    "check_format",
    "is_picture",
    "load",
    "load_deep",
    "losses",
    "reduced",
    "save",
    "thumbnail",
    "to_image",
    "to_srgb",
    "to_tensor",
]


def to_tensor(image: Image.Image) -> Tensor:
    """Convert an 8-bit image to a tensor.

    Args:
        image: A PIL image.

    Returns:
        A float tensor (channels, height, width) in [0, 1].
    """
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1) / 255


def to_image(picture: Tensor) -> Image.Image:
    """Convert a tensor to an 8-bit image.

    Args:
        picture: A tensor (3 or 1, height, width) in [0, 1].

    Returns:
        An RGB or grayscale PIL image.
    """
    levels = (picture.detach().float() * 255).round().clamp(0, 255)
    return Image.fromarray(levels.permute(1, 2, 0).squeeze(2).to("cpu", torch.uint8).numpy())
