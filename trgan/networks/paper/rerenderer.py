"""The rerendering module of section IV-C."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trgan.networks.filters import to_pixels
from trgan.networks.matching import adain, wct
from trgan.networks.paper.layers import STYLED
from trgan.networks.resampling import resize

LEVEL_COUNT = 3
SIDE = 64  # working resolution in pixels, equal to that of the last generator level with codes
VARIANCE_EPSILON = 1e-3  # limits the amplification of noise when a uniform image is whitened


def _build_conv_block(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, 3, stride, 1, padding_mode="replicate"),
        nn.LeakyReLU(0.2),
    )


class WCTBlock(nn.Module):
    """An encoder with `depth` stride-2 layers, a whitening-coloring transform and a decoder."""

    def __init__(self, depth: int, width: int) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            [
                _build_conv_block(3, width),
                *(_build_conv_block(width, width, 2) for _ in range(depth)),
            ]
        )
        self.decoder = nn.ModuleList(_build_conv_block(width, width) for _ in range(depth))
        self.to_rgb = nn.Conv2d(width, 3, 1)
        nn.init.zeros_(self.to_rgb.weight)  # the residual is 0 at initialization
        nn.init.zeros_(self.to_rgb.bias)  # type: ignore[arg-type]

    def forward(self, images: Tensor, style_features: Tensor) -> Tensor:
        """Return an RGB residual with the shape of `images`."""
        x, sizes = images - 0.5, []
        for layer in self.encoder:
            sizes.append(x.shape[2:])
            x = layer(x)
        x = wct(to_pixels(x), to_pixels(style_features), VARIANCE_EPSILON).mT.unflatten(
            2, x.shape[2:]
        )
        for layer in self.decoder:
            x = F.interpolate(layer(x), sizes.pop(), mode="bilinear")
        return self.to_rgb(x)


class Rerenderer(nn.Module):
    """Transfers the statistics of the generator's features to an image.

    Args:
        channels: The generator's channel count at each level.
        width: The channel count of the rerenderer's layers.
    """

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.gather = nn.ModuleList(nn.Conv2d(n, width, 1) for n in channels[:STYLED])
        self.progressive = nn.ModuleList(
            _build_conv_block(width, width, 2 if level else 1) for level in range(LEVEL_COUNT)
        )
        self.levels = nn.ModuleList(WCTBlock(depth, width) for depth in range(LEVEL_COUNT))

    def forward(self, images: Tensor, features: Sequence[Tensor], generated: Tensor) -> Tensor:
        """Match the color mean and std of `generated`, then add residuals from coarse to fine.

        Args:
            images: The images to edit, (batch, 3, size, size) in [0, 1].
            features: The generator's feature maps, coarsest first.
            generated: The generator's RGB output for `features`.

        Returns:
            Unclamped images with the shape of `images`.
        """
        matched = adain(to_pixels(images), to_pixels(generated.clamp(0, 1)), VARIANCE_EPSILON)
        images = matched.mT.unflatten(2, images.shape[2:])
        projected = [conv(x).to(images) for conv, x in zip(self.gather, features, strict=False)]
        x = torch.stack([resize(x, projected[-1].shape[2]) for x in projected]).mean(0)
        pyramid = [x := layer(x) for layer in self.progressive]
        for block, style_features in reversed(list(zip(self.levels, pyramid, strict=True))):
            images = images + block(images, style_features)
        return images
