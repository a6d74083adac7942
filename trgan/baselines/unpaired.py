"""Translators between two unpaired domains, other than CycleGAN's."""

from collections.abc import Sequence

import torch
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from trgan.baselines.networks import ResNet, Styled, Summary, UNet, residual
from trgan.baselines.translators import Directed

INSTANCES = 4  # that DA-GAN attends to
STEEPNESS = 40  # of the edges of its masks, in normalized coordinates


class DualGAN(Directed):
    """Yi et al. 2017: a U-Net for each direction, with dropout as its noise."""

    @register_to_config
    def __init__(
        self, width: int = 8, depth: int = 2, size: int = 64, styles: Sequence[str] = ("B", "A")
    ) -> None:
        super().__init__()
        self.networks = nn.ModuleList(UNet(3, width, depth, dropout=0.5) for _ in styles)

    def translate(self, images: Tensor, domain_index: int = 0) -> Tensor:
        return self.networks[domain_index](images)


class UNIT(Directed):
    """Liu et al. 2017: an autoencoder for each domain, with shared blocks around the code."""

    @register_to_config
    def __init__(
        self, width: int = 8, depth: int = 2, size: int = 64, styles: Sequence[str] = ("B", "A")
    ) -> None:
        super().__init__()
        self.first, self.second = (ResNet(3, width, depth) for _ in range(2))
        self.shared = nn.ModuleList(Styled(4 * width, 4 * width, 1) for _ in range(4))

    def _get_autoencoder(self, domain: int) -> ResNet:
        return self.second if domain else self.first

    def encode(self, images: Tensor, domain: int) -> Tensor:
        """Return the mean of the latent code. Its variance is 1."""
        return residual([*self.shared][:2], self._get_autoencoder(domain).encode(images))

    def decode(self, codes: Tensor, domain: int, like: Tensor) -> Tensor:
        return self._get_autoencoder(domain).decode(
            residual([*self.shared][2:], codes), like.shape[2:]
        )

    def translate(self, images: Tensor, domain_index: int = 0) -> Tensor:
        return self.decode(self.encode(images, domain_index), 1 - domain_index, images)


class DAGAN(Directed):
    """Ma et al. 2018: attends to four instances in an image, and decodes their codes."""

    @register_to_config
    def __init__(
        self, width: int = 8, depth: int = 1, size: int = 64, styles: Sequence[str] = ("B",)
    ) -> None:
        super().__init__()
        self.locator = Summary(3, width, 2 * INSTANCES)
        # The logits of the initial box centers.
        self.quarters = nn.Parameter(torch.tensor([-1.0, -1, -1, 1, 1, -1, 1, 1]))
        self.network = ResNet(3, width, depth)
        self.merge = nn.Conv2d(INSTANCES * 4 * width, 4 * width, 1)

    def attend(self, images: Tensor) -> Tensor:
        """Return soft boxes of half the side as masks (batch, instances, height, width)."""
        centers = (self.locator(images).float() + self.quarters).sigmoid().view(-1, INSTANCES, 2, 1)
        sides = []
        for center, side in zip(centers.unbind(2), images.shape[2:], strict=True):
            coordinates = (torch.arange(side, device=images.device) + 0.5) / side
            sides.append((STEEPNESS * (0.25 - (coordinates - center).abs())).sigmoid())
        return (sides[0][..., None] * sides[1][..., None, :]).to(images)

    def encode(self, images: Tensor) -> Tensor:
        """The deep attention encoder: return the concatenated codes of the instances."""
        instances = (images[:, None] - 0.5) * self.attend(images)[:, :, None] + 0.5
        codes = self.network.encode(instances.flatten(0, 1))
        return codes.reshape(len(images), -1, *codes.shape[2:])

    def decode(self, codes: Tensor, like: Tensor) -> Tensor:
        merged = self.merge(codes.contiguous(memory_format=torch.channels_last))
        return self.network.decode(merged, like.shape[2:])

    def translate(self, images: Tensor, domain_index: int = 0) -> Tensor:
        return self.decode(self.encode(images), images)
