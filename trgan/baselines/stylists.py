"""Multi-style and arbitrary-style transfer networks."""

import itertools
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from trgan.baselines import teacher as teachers
from trgan.baselines.guided import Guided
from trgan.baselines.networks import ResNet, perceptron
from trgan.baselines.translators import Conditioned
from trgan.images import Source
from trgan.networks.matching import modulate

STYLE_SIZE = 64  # the resolution at which a style image is encoded
BOTTLENECK = 100  # dimensions of a style embedding


def convolve_each(maps: Tensor, kernels: Tensor) -> Tensor:
    """Convolve each sample with its own kernel: (batch, outputs, inputs, side, side)."""
    padded = F.pad(maps, [kernels.shape[-1] // 2] * 4, mode="replicate")
    return torch.cat([F.conv2d(x[None], k) for x, k in zip(padded, kernels, strict=True)])


class StyleBank(Conditioned):
    """Chen et al. 2017: an autoencoder with a filter bank for each style at its bottleneck."""

    @register_to_config
    def __init__(self, width: int = 8, size: int = 256, styles: Sequence[str] = ("style",)) -> None:
        super().__init__()
        self.network = ResNet(3, width, depth=0)
        identity = nn.init.dirac_(torch.empty(4 * width, 4 * width, 3, 3))
        self.banks = nn.Parameter(identity.repeat(len(styles), 1, 1, 1, 1).flatten(1))

    def paint(self, maps: Tensor, styles: Tensor, like: Tensor) -> Tensor:
        channels = maps.shape[1]
        kernels = self.banks[styles].view(-1, channels, channels, 3, 3)
        return self.network.decode(convolve_each(maps, kernels), like.shape[2:])

    def towards(self, images: Tensor, styles: Tensor) -> Tensor:
        return self.paint(self.network.encode(images), styles, images)


def moments(maps: Tensor) -> Tensor:
    """Return the per-channel means, followed by the per-channel standard deviations."""
    variance, mean = torch.var_mean(maps.float(), (2, 3), correction=0)
    return torch.cat([mean, (variance + 1e-5).sqrt()], 1)


class StyleEncoder(nn.Linear):
    """Embeds the pretrained features of a style image as a vector."""

    def __init__(self, teacher: str, depth: int) -> None:
        stages = teachers.create(teacher, range(depth), pretrained=False).feature_info
        super().__init__(2 * sum(stages.channels()), BOTTLENECK)

    def describe(self, features: Sequence[Tensor]) -> Tensor:
        statistics = [moments(maps).asinh() for maps in features]  # compresses large activations
        return self(torch.cat([x - x.mean(1, keepdim=True) for x in statistics], 1).to(self.weight))


class AnyStyle(Guided):
    """Transfers the style of any image, conditioned on its pretrained features."""

    def paint(self, images: Tensor, style: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError

    def draw(self, images: Tensor, style: Source | None, strength: float) -> Tensor:
        features = self.features(self.square(style, STYLE_SIZE, images))
        return images.lerp(self.paint(images, features), strength)


class Ghiasi(AnyStyle):
    """Ghiasi et al. 2017: a second network predicts the affines of every norm in Johnson's."""

    @register_to_config
    def __init__(
        self,
        teacher: str = "vgg16.tv_in1k",
        depth: int = 3,
        width: int = 8,
        blocks: int = 2,
        size: int = 256,
    ) -> None:
        super().__init__()
        self.describer = StyleEncoder(teacher, depth)
        self.network = ResNet(3, width, blocks, 1 + BOTTLENECK)

    def paint(self, images: Tensor, style: Sequence[Tensor]) -> Tensor:
        return self.network(images, F.pad(self.describer.describe(style), (1, 0), value=1.0))


def create_separable_conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """Return MobileNet's layer: a depthwise convolution, then a pointwise one."""
    depthwise = nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, padding_mode="reflect")
    pointwise = nn.Conv2d(inputs, outputs, 1)
    for layer, nonlinearity in (depthwise, "linear"), (pointwise, "relu"):  # preserves variance
        nn.init.kaiming_normal_(layer.weight, nonlinearity=nonlinearity)  # type: ignore[arg-type]
    return nn.Sequential(depthwise, pointwise, nn.LeakyReLU(0.2))


class DynamicInstanceNorm(nn.Module):
    """Instance normalization, and then a convolution whose weight and bias come from the style."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight_net = perceptron(BOTTLENECK, channels, channels**2)
        self.bias_net = perceptron(BOTTLENECK, channels, channels)

    def forward(self, maps: Tensor, style: Tensor) -> Tensor:
        batch, channels = maps.shape[:2]
        change = self.weight_net(style).view(batch, channels, channels, 1, 1) / channels**0.5
        normalized = modulate(maps, maps.new_zeros(1, 2 * channels))
        return (
            normalized + convolve_each(normalized, change) + self.bias_net(style)[..., None, None]
        )


class DIN(AnyStyle):
    """Jing et al. 2020: a light autoencoder, with dynamic instance normalization at two scales."""

    @register_to_config
    def __init__(
        self, teacher: str = "vgg16.tv_in1k", depth: int = 3, width: int = 8, size: int = 256
    ) -> None:
        super().__init__()
        steps = list(itertools.pairwise([width, 2 * width, 4 * width]))
        self.describer = StyleEncoder(teacher, depth)
        self.first = nn.Conv2d(3, width, 3, padding=1, padding_mode="reflect")
        self.down = nn.ModuleList(
            nn.Sequential(create_separable_conv(a, b, 2), create_separable_conv(b, b))
            for a, b in steps
        )
        self.norms = nn.ModuleList(DynamicInstanceNorm(b) for _, b in steps)
        self.up = nn.ModuleList(
            nn.Sequential(create_separable_conv(b, b), create_separable_conv(b, a))
            for a, b in steps
        )
        last = nn.Conv2d(width, 3, 3, padding=1, padding_mode="reflect")
        self.out = nn.Sequential(create_separable_conv(width, width), last)

    def paint(self, images: Tensor, style: Sequence[Tensor]) -> Tensor:
        embedding = self.describer.describe(style)
        x = self.first((2 * images - 1).contiguous(memory_format=torch.channels_last)).relu()
        fine = self.down[0](x)
        coarse = self.up[1](self.norms[1](self.down[1](fine), embedding))
        x = self.up[0](self.norms[0](fine, embedding) + F.interpolate(coarse, fine.shape[2:]))
        return self.out(F.interpolate(x, images.shape[2:])) / 2 + 0.5
