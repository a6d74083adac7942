"""The transformation encoder D_T and the discriminator, which share a trunk (III-B and III-F)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trgan.networks.paper.layers import (
    STYLED,
    EqualizedConv2d,
    EqualizedLinear,
    ProgressiveNetwork,
    build_activation,
)
from trgan.networks.resampling import resize


class Trunk(ProgressiveNetwork):
    """The shared feature extractor. `channels` has one entry per level, from 4 px up."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.from_rgb = nn.ModuleList(
            nn.Sequential(EqualizedConv2d(3, n, 1), build_activation()) for n in channels
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(
                EqualizedConv2d(in_channels, in_channels),
                build_activation(),
                EqualizedConv2d(in_channels, out_channels),
                build_activation(),
            )
            for out_channels, in_channels in zip([channels[0], *channels], channels, strict=False)
        )

    def forward(self, images: Tensor, level_count: int | None = None) -> list[Tensor]:
        """Return one feature map per level, coarsest first, for `images` in [0, 1]."""
        images = (2 * images - 1).contiguous(memory_format=torch.channels_last)
        last_level = (level_count or int(self.levels)) - 1
        features = [self.blocks[last_level](self.from_rgb[last_level](images))]
        for level in reversed(range(last_level)):
            x = F.avg_pool2d(features[0], 2)
            if level == last_level - 1:
                x = self.from_rgb[level](F.avg_pool2d(images, 2)).lerp(x, self.fade.to(x))
            features.insert(0, self.blocks[level](x))
        return features


class DiscriminatorHead(nn.Module):
    """The logit of equation 1, with a minibatch std feature against mode collapse."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            EqualizedLinear(16 * channels + 16, channels, 2**0.5),
            build_activation(),
            EqualizedLinear(channels, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        minibatch_std = (features.var(0, correction=0) + 1e-8).sqrt().mean(0).flatten()
        x = torch.cat([features.flatten(1), minibatch_std.expand(len(features), -1)], 1)
        return self.layers(x)[:, 0]


def _build_code_head(level: int, in_channels: int, width: int, code_dim: int) -> nn.Sequential:
    """Build the head of D_T for one `level`: two convolutions and a linear layer."""
    return nn.Sequential(
        EqualizedConv2d(in_channels, width, stride=2 if level > 0 else 1),
        build_activation(),
        EqualizedConv2d(width, width, stride=2 if level > 1 else 1),
        build_activation(),
        nn.AdaptiveAvgPool2d(4),
        nn.Flatten(),
        EqualizedLinear(16 * width, code_dim),
    )


class Learner(nn.Module):
    """The paper's transformation learner: a trunk, a discriminator head and the code heads.

    Args:
        code_dim: The length of t per level. With 0 there are no code heads.
        channels: The trunk's channel count at each level, from 4 px up.
        width: The channel count of the code heads.
    """

    def __init__(self, code_dim: int, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.shape = min(STYLED, len(channels)), code_dim
        self.trunk = Trunk(channels)
        self.verdict = DiscriminatorHead(channels[0])
        in_channels = [channels[0], *channels][: self.shape[0] if code_dim else 0]
        self.heads = nn.ModuleList(
            _build_code_head(level, n, width, code_dim) for level, n in enumerate(in_channels)
        )

    def predict_codes(self, features: Sequence[Tensor]) -> Tensor:
        """Map trunk `features` to codes (batch, layers, code_dim), with 0 at inactive levels."""
        t = features[0].new_zeros(len(features[0]), *self.shape)
        for level, (head, x) in enumerate(zip(self.heads, features, strict=False)):
            t[:, level] = head(x)
        return t

    def forward(self, images: Tensor) -> Tensor:
        """Map `images` (batch, 3, height, width) to codes (batch, layers, code_dim): equation 2."""
        return self.predict_codes(self.trunk(resize(images, self.trunk.size)))
