"""Patch discriminators without normalization layers."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class PatchDiscriminator(nn.Module):
    """Has no normalization, so logits depend on brightness and not on the rest of the batch."""

    def __init__(self, in_channels: int, width: int, depth: int = 3, out_channels: int = 1) -> None:
        super().__init__()
        channels = [in_channels, *(width * min(2**level, 8) for level in range(depth))]
        self.down = nn.ModuleList(nn.Conv2d(a, b, 4, 2, 1) for a, b in itertools.pairwise(channels))
        self.out = nn.Conv2d(channels[-1], out_channels, 3, padding=1)

    def forward_features(self, images: Tensor) -> list[Tensor]:
        """Return the feature map of each layer, followed by the patch logits."""
        x = (2 * images - 1).contiguous(memory_format=torch.channels_last)
        features = [x := F.leaky_relu(conv(x), 0.2) for conv in self.down]
        return [*features, self.out(x).float()]

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_features(images)[-1]


class MultiScaleDiscriminator(nn.Module):
    """Two `PatchDiscriminator`s, at full and at half resolution (Wang et al. 2018)."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.fine = PatchDiscriminator(in_channels, width)
        self.coarse = PatchDiscriminator(in_channels, width)

    def forward_features(self, images: Tensor) -> list[Tensor]:
        """Return the feature maps of both scales, followed by logits with a channel per scale."""
        *fine_features, fine_logits = self.fine.forward_features(images)
        *coarse_features, coarse_logits = self.coarse.forward_features(F.avg_pool2d(images, 2))
        logits = torch.cat([fine_logits, F.interpolate(coarse_logits, fine_logits.shape[2:])], 1)
        return [*fine_features, *coarse_features, logits]

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_features(images)[-1]
