"""Layers that the scene parser and the shading network share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LOG_OFFSET = 0.04  # added to sRGB values before a logarithm, to limit the gain on shadow noise


def normalize_exposure(images: Tensor) -> Tensor:
    """Return the log of images (batch, 3, h, w) after scaling each to the same mean."""
    scaled = images / (2 * images.mean((1, 2, 3), keepdim=True) + LOG_OFFSET)
    return (1.5 * (scaled + LOG_OFFSET).log() + 1.2).contiguous(memory_format=torch.channels_last)


def upsample_like(maps: Tensor, reference: Tensor) -> Tensor:
    return F.interpolate(maps, reference.shape[2:], mode="bilinear").to(reference.dtype)


class ResidualBlock(nn.Module):
    """A 3×3 convolution and a 1×1 convolution, with a skip connection."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, channels, 3, padding=1)
        self.conv2 = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv2(F.relu(self.conv1(x)))
