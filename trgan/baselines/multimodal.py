"""Multimodal and multi-domain translation: several outputs for one input image."""

import re
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from trgan.baselines.networks import ResNet, Summary, perceptron
from trgan.baselines.translators import Conditioned, Directed, choose


class Varied(Directed):
    """A random latent code selects the output. The style "B:7" is domain B with the seed 7."""

    def translate(
        self, images: Tensor, domain_index: int = 0, codes: Tensor | None = None
    ) -> Tensor:
        raise NotImplementedError

    def codes(self, images: Tensor) -> Tensor:
        return torch.randn(len(images), self.config["latent"], device=images.device)

    def draw(self, images: Tensor, style: object, strength: float) -> Tensor:
        seeded = re.fullmatch(r"(.+):(\d{1,9})", style) if isinstance(style, str) else None
        name, seed = (seeded[1], int(seeded[2])) if seeded else (style, 0)
        codes = torch.randn(1, self.config["latent"], generator=torch.Generator().manual_seed(seed))
        output = self.translate(images, choose(self, name), codes.to(images))
        return images.lerp(output, strength)


class DomainAutoencoder(nn.Module):
    """MUNIT's autoencoder for one domain: it encodes a content map and a style vector."""

    def __init__(self, width: int, depth: int, latent: int) -> None:
        super().__init__()
        self.network = ResNet(3, width, depth, styles=4 * width)
        self.style = Summary(3, width, latent)
        self.mapping = perceptron(latent, 4 * width, 4 * width)

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.encode(images), self.style(images)

    def decode(self, content: Tensor, style: Tensor, like: Tensor) -> Tensor:
        return self.network.decode(content, like.shape[2:], self.mapping(style))


class MUNIT(Varied):
    """Huang et al. 2018: combines content from one domain with a style of the other."""

    @register_to_config
    def __init__(
        self,
        width: int = 8,
        depth: int = 2,
        latent: int = 8,
        size: int = 64,
        styles: Sequence[str] = ("B", "A"),
    ) -> None:
        super().__init__()
        self.first, self.second = (DomainAutoencoder(width, depth, latent) for _ in range(2))

    def ends(self, domain_index: int) -> tuple[DomainAutoencoder, DomainAutoencoder]:
        return (self.second, self.first) if domain_index else (self.first, self.second)

    def translate(
        self, images: Tensor, domain_index: int = 0, codes: Tensor | None = None
    ) -> Tensor:
        source, target = self.ends(domain_index)
        codes = self.codes(images) if codes is None else codes
        return target.decode(source.network.encode(images), codes, images)


class AugCGAN(Varied):
    """Augmented CycleGAN (Almahairi et al. 2018): a latent code makes the mapping many-to-many."""

    @register_to_config
    def __init__(
        self,
        width: int = 8,
        depth: int = 2,
        latent: int = 16,
        size: int = 64,
        styles: Sequence[str] = ("B", "A"),
    ) -> None:
        super().__init__()
        self.networks = nn.ModuleList(ResNet(3, width, depth, 1 + latent) for _ in styles)
        self.encoders = nn.ModuleList(Summary(6, width, latent) for _ in styles)

    def translate(
        self, images: Tensor, domain_index: int = 0, codes: Tensor | None = None
    ) -> Tensor:
        codes = self.codes(images) if codes is None else codes
        return self.networks[domain_index](images, F.pad(codes, (1, 0), value=1.0))

    def infer(self, source: Tensor, target: Tensor, domain_index: int) -> Tensor:
        """Return the latent codes that map `source` to `target` for `domain_index`."""
        return self.encoders[domain_index](torch.cat([source, target], 1))


class StarGAN(Conditioned):
    """Choi et al. 2018: one network, conditioned on the target domain."""

    @register_to_config
    def __init__(
        self, width: int = 8, depth: int = 2, size: int = 64, styles: Sequence[str] = ("B", "A")
    ) -> None:
        super().__init__()
        self.network = ResNet(3, width, depth, len(styles))

    def towards(self, images: Tensor, styles: Tensor) -> Tensor:
        # A zero-mean skip connection: without it, a short run loses or inverts the content.
        output = self.network(images, self.one_hot(styles, images))
        return output + images - images.mean((2, 3), keepdim=True)
