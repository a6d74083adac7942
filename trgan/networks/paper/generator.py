"""The generator G(z, t), which the paper calls the transformation deployer (III-C and III-F)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trgan.networks.matching import modulate
from trgan.networks.paper.layers import STYLED, EqualizedConv2d, EqualizedLinear, ProgressiveNetwork
from trgan.networks.resampling import resize

# Input gains of the affine map A. With gains of 1, the 32 normal components of z dominate the
# 4 uniform components of t.
T_GAIN, Z_GAIN = 6.0, 0.7


class AdaINConv(nn.Module):
    """A convolution, followed by AdaIN with the parameters A(t, z) unless `style_dim` is 0."""

    def __init__(self, in_channels: int, out_channels: int, style_dim: int) -> None:
        super().__init__()
        self.conv = EqualizedConv2d(in_channels, out_channels)
        self.affine = EqualizedLinear(style_dim, 2 * out_channels, gain=0.5) if style_dim else None

    def forward(self, features: Tensor, style: Tensor | None) -> Tensor:
        x = F.leaky_relu_(self.conv(features), 0.2)
        return modulate(x, self.affine(style)) if self.affine else x


class Generator(ProgressiveNetwork):
    """A progressively grown, style-based generator.

    Args:
        code_dim: The length of t per level.
        latent_dim: The length of z per level.
        channels: The channel count of each level, from 4 px up.
    """

    sketch_shape = ()

    def __init__(self, code_dim: int, latent_dim: int, channels: Sequence[int]) -> None:
        super().__init__()
        self.layers = min(STYLED, len(channels))
        self.latent = self.layers * latent_dim
        self.constant = nn.Parameter(torch.randn(1, channels[0], 4, 4))
        self.blocks = nn.ModuleList()
        for level, out_channels in enumerate(channels):
            style_dim = code_dim + latent_dim if level < STYLED else 0
            in_channels = [channels[level - 1], out_channels] if level else [out_channels]
            self.blocks.append(
                nn.ModuleList(AdaINConv(n, out_channels, style_dim) for n in in_channels)
            )
        self.to_rgb = nn.ModuleList(EqualizedConv2d(n, 3, 1, gain=0.3) for n in channels)

    def features(self, z: Tensor, t: Tensor, level_count: int | None = None) -> list[Tensor]:
        """Compute the "multi-scale outputs" of figure 3.

        Args:
            z: Latents (batch, layers * latent_dim).
            t: Transformation codes (batch, layers, code_dim).
            level_count: The number of levels to run. Defaults to `self.levels`.

        Returns:
            One feature map (batch, channels, size, size) per level, coarsest first.
        """
        styles = torch.cat([T_GAIN * t, Z_GAIN * z.unflatten(1, (self.layers, -1))], 2)
        x, outputs = self.constant.expand(len(z), -1, -1, -1), []
        for level, block in enumerate(self.blocks[: level_count or int(self.levels)]):
            x = x.contiguous(memory_format=torch.channels_last)
            x = F.interpolate(x, scale_factor=2.0, mode="bilinear") if level else x
            for layer in block.children():
                x = layer(x, styles[:, level] if level < STYLED else None)
            outputs.append(x)
        return outputs

    def paint(self, features: Sequence[Tensor]) -> Tensor:
        """Project the last two `features` to RGB and blend them by `fade`, without clamping."""
        last_level = len(features) - 1
        images = self.to_rgb[last_level](features[last_level])
        if last_level:
            coarse = self.to_rgb[last_level - 1](features[last_level - 1])
            coarse = F.interpolate(coarse, scale_factor=2.0)
            # CUDA autocast runs `interpolate` in fp32, and `lerp` requires a single dtype.
            images = coarse.lerp(images.to(coarse), self.fade.to(coarse))
        return images / 2 + 0.5

    def forward(
        self, z: Tensor, t: Tensor, rng: torch.Generator | None = None, size: int | None = None
    ) -> Tensor:
        """Generate images (batch, 3, size, size). `size` defaults to the current resolution.

        `rng` is unused, because this generator has no noise inputs.
        """
        images = self.paint(self.features(z, t))
        return resize(images, size) if size and size != self.size else images


class Prior(nn.Module):
    """The prior of t, which is uniform in [-1, 1] (section IV-A)."""

    origin: Tensor

    def __init__(self, layer_count: int, code_dim: int) -> None:
        super().__init__()
        self.register_buffer("origin", torch.zeros(layer_count, code_dim), persistent=False)

    def forward(self, count: int, rng: torch.Generator | None = None) -> Tensor:
        """Sample codes (count, layer_count, code_dim)."""
        device = rng.device if rng else self.origin.device
        uniform = torch.rand(count, *self.origin.shape, generator=rng, device=device)
        return (2 * uniform - 1).to(self.origin)

    def typical(self, rng: torch.Generator) -> Tensor:
        """Sample one code (layer_count, code_dim), without truncation."""
        return self(1, rng)[0]
