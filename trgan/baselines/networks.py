"""The trainable networks of the survey's methods. Outputs have the size of their inputs."""

import itertools
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trgan.networks.matching import modulate


def normed(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    """Add BatchNorm with batch statistics, as in pix2pix: batches of one give no running mean."""
    norm = nn.BatchNorm2d(layer.out_channels, track_running_stats=False)
    return nn.Sequential(layer, norm, nn.LeakyReLU(0.2, inplace=True))


def _add_instance_norm(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    """Add instance normalization, which equals `normed` on the batches of one of inference."""
    norm = nn.GroupNorm(layer.out_channels, layer.out_channels)
    return nn.Sequential(layer, norm, nn.LeakyReLU(0.2, inplace=True))


class UNet(nn.Module):
    """The survey's figure 6: `depth` down- and upsampling levels. Without `skips` it is the FCN."""

    def __init__(
        self,
        outputs: int,
        width: int,
        depth: int,
        skips: bool = True,
        inputs: int = 3,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.skips, self.dropout = skips, dropout
        channels = [width * min(2**level, 8) for level in range(depth)]
        # The first layer has no normalization, which preserves colors.
        first = nn.Sequential(nn.Conv2d(inputs, width, 4, 2, 1), nn.LeakyReLU(0.2))
        steps = list(itertools.pairwise(channels))
        self.down = nn.ModuleList(
            [first, *(_add_instance_norm(nn.Conv2d(a, b, 4, 2, 1)) for a, b in steps)]
        )
        self.middle = _add_instance_norm(nn.Conv2d(channels[-1], channels[-1], 3, padding=1))
        self.up = nn.ModuleList(
            _add_instance_norm(nn.ConvTranspose2d(b * (1 + skips), a, 4, 2, 1))
            for a, b in reversed(steps)
        )
        self.out = nn.Conv2d(width * (1 + skips), 4 * outputs, 3, padding=1)

    def forward(self, images: Tensor) -> Tensor:
        (height, width), unit = images.shape[2:], 2 ** len(self.down)
        margins = [n for side in (width, height) for n in (0, max(-side % unit, 2 * unit - side))]
        x = F.pad(2 * images - 1, margins, mode="replicate")
        x = x.contiguous(memory_format=torch.channels_last)
        skip_maps = [x := down(x) for down in self.down]
        x = F.dropout(self.middle(x), self.dropout, self.training)
        for up in [*self.up, self.out]:
            x = up(torch.cat([x, skip_maps.pop()], 1) if self.skips else x)
        return F.pixel_shuffle(x, 2)[..., :height, :width] / 2 + 0.5


class Styled(nn.Module):
    """A convolution with conditional instance normalization: the survey's equation 17."""

    def __init__(self, inputs: int, outputs: int, styles: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False, padding_mode="reflect")
        self.affines = nn.Parameter(torch.zeros(styles, 2 * outputs))

    def forward(self, maps: Tensor, styles: Tensor | None = None) -> Tensor:
        """Without `styles`, use the first style's affine parameters."""
        affines = self.affines[:1] if styles is None else styles @ self.affines
        return modulate(self.conv(maps), affines)


def residual(layers: Sequence[nn.Module], maps: Tensor, styles: Tensor | None = None) -> Tensor:
    """Apply each consecutive pair of `layers` as a residual block."""
    for inner, outer in zip(layers[::2], layers[1::2], strict=True):
        maps = maps + outer(inner(maps, styles).relu(), styles)
    return maps


class ResNet(nn.Module):
    """Johnson et al. 2016, also CycleGAN's: `depth` residual blocks at a quarter resolution."""

    def __init__(self, outputs: int, width: int, depth: int, styles: int = 1) -> None:
        super().__init__()
        steps = [(width, 2 * width), (2 * width, 4 * width)]
        self.first = Styled(3, width, styles)
        self.down = nn.ModuleList(Styled(a, b, styles, stride=2) for a, b in steps)
        self.blocks = nn.ModuleList(Styled(4 * width, 4 * width, styles) for _ in range(2 * depth))
        self.middle = depth // 2 * 2
        self.up = nn.ModuleList(Styled(b, a, styles) for a, b in reversed(steps))
        self.out = nn.Conv2d(width, outputs, 3, padding=1, padding_mode="reflect")

    def encode(self, images: Tensor, styles: Tensor | None = None) -> Tensor:
        """Apply the downsampling layers and the first half of the residual blocks."""
        x = (2 * images - 1).contiguous(memory_format=torch.channels_last)
        for layer in self.first, *self.down:
            x = layer(x, styles).relu()
        return residual([*self.blocks][: self.middle], x, styles)

    def decode(self, maps: Tensor, size: Sequence[int], styles: Tensor | None = None) -> Tensor:
        x = residual([*self.blocks][self.middle :], maps, styles)
        for up, stride in zip(self.up, (2, 1), strict=True):
            # Resizing, unlike a transposed convolution, causes no checkerboard artifacts.
            x = up(F.interpolate(x, [-(-side // stride) for side in size]), styles).relu()
        return self.out(x) / 2 + 0.5

    def forward(self, images: Tensor, styles: Tensor | None = None) -> Tensor:
        """`styles` (batch, styles) weights the learned styles. It is optional for one style."""
        return self.decode(self.encode(images, styles), images.shape[2:], styles)


class Summary(nn.Sequential):
    """Encodes each image as a vector. It has no normalization, which would remove color."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        layers: list[nn.Module] = []
        for a, b in itertools.pairwise([inputs, width, 2 * width, 4 * width]):
            layers += [nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU(0.2)]
        pool = nn.AdaptiveAvgPool2d(1), nn.Flatten()
        super().__init__(*layers, *pool, nn.Linear(4 * width, outputs))

    def forward(self, images: Tensor) -> Tensor:
        return super().forward((2 * images - 1).contiguous(memory_format=torch.channels_last))


def perceptron(*sizes: int) -> nn.Sequential:
    layers = [(nn.Linear(a, b), nn.LeakyReLU(0.2)) for a, b in itertools.pairwise(sizes)]
    return nn.Sequential(*[*itertools.chain(*layers)][:-1])


class Decoder(nn.Sequential):
    """Decodes pretrained features to an image, which is `stride` times as large."""

    def __init__(self, features: int, stride: int, width: int) -> None:
        channels = [width * 2**level for level in reversed(range(stride.bit_length()))]
        layers: list[nn.Module] = [*self._conv(features, channels[0])]
        for inputs, outputs in itertools.pairwise(channels):
            layers += [*self._conv(inputs, outputs), nn.Upsample(scale_factor=2.0)]
            layers += self._conv(outputs, outputs)
        super().__init__(*layers, self._conv(width, 3)[0])

    @staticmethod
    def _conv(inputs: int, outputs: int) -> list[nn.Module]:
        conv = nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="replicate")
        return [conv, nn.LeakyReLU(0.2, inplace=True)]
