"""The shading network, which separates direct sunlight and its shadows from the rest."""

import itertools

import torch.nn.functional as F
from torch import Tensor, nn

from trgan.networks.regions.segmenter import Pointwise
from trgan.networks.state.layers import ResidualBlock, normalize_exposure, upsample_like

CHANNELS = 24, 40, 64, 96  # at strides 2 to 16
PIXEL_CHANNELS = 16


class ShadingNetwork(nn.Module):
    """A U-Net from images (batch, 3, h, w) to log shading (batch, 1, h, w).

    Shading is the ratio of an image's luminance to that of the same view under an overcast sky,
    up to a constant factor. The last layers see single pixels, so the map has the image's edges.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Conv2d(fine, coarse, 3, 2, 1) for fine, coarse in itertools.pairwise((3, *CHANNELS))
        )
        self.encoder_blocks = nn.ModuleList(map(ResidualBlock, CHANNELS))
        self.context = nn.Conv2d(CHANNELS[-1], CHANNELS[-1], 1)
        self.decoder_blocks = nn.ModuleList(map(ResidualBlock, CHANNELS))
        self.up = nn.ModuleList(
            Pointwise(coarse, fine)
            for fine, coarse in itertools.pairwise((PIXEL_CHANNELS, *CHANNELS))
        )
        self.pixel_projection = Pointwise(3, PIXEL_CHANNELS)
        self.head = Pointwise(PIXEL_CHANNELS, 1)

    def forward(self, images: Tensor) -> Tensor:
        x = normalize_exposure(images)
        skips = [self.pixel_projection(x)]
        for down, block in zip(self.down, self.encoder_blocks, strict=True):
            skips.append(x := block(2 * F.relu(down(x))))
        x = x + self.context(x.mean((2, 3), keepdim=True))
        for block, up, skip in reversed(
            list(zip(self.decoder_blocks, self.up, skips, strict=False))
        ):
            x = skip + upsample_like(up(block(x)), skip)
        return self.head(F.silu(x)).float()
