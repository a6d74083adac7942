"""Feed-forward image-to-image translation."""

from collections.abc import Sequence

import torch
from diffusers.configuration_utils import register_to_config
from PIL import Image
from torch import Tensor, nn

from trgan.baselines.baseline import Baseline
from trgan.baselines.networks import ResNet, UNet
from trgan.errors import TrGANError


def choose(model: Baseline, style: object) -> int:
    styles = list(model.config["styles"])
    if style is not None and style not in styles:
        raise TrGANError(f"{model.name} has no style {style!r}: it has learnt {', '.join(styles)}.")
    return 0 if style is None else styles.index(style)


class Directed(Baseline):
    """Translates to one target domain for each name in its config's `styles`."""

    def translate(self, images: Tensor, domain_index: int = 0) -> Tensor:
        raise NotImplementedError

    def draw(self, images: Tensor, style: object, strength: float) -> Tensor:
        return images.lerp(self.translate(images, choose(self, style)), strength)


class Translator(Directed):
    """FCN, U-Net, pix2pix, CycleGAN and DiscoGAN: a network for each of `styles`.

    With a `palette` it predicts labels: each pixel gets the color of its most probable class.
    """

    @register_to_config
    def __init__(
        self,
        network: str = "unet",
        width: int = 8,
        depth: int = 2,
        size: int = 64,
        styles: Sequence[str] = ("B",),
        palette: Sequence[Sequence[int]] = (),
    ) -> None:
        super().__init__()
        if network not in ("fcn", "unet", "resnet"):
            raise TrGANError(f"The network is {network!r}, not 'fcn', 'unet' or 'resnet'.")
        sizes = len(palette) or 3, width, depth
        self.networks = nn.ModuleList(
            ResNet(*sizes) if network == "resnet" else UNet(*sizes, skips=network == "unet")
            for _ in styles
        )
        self.register_buffer("colours", torch.tensor(palette).view(-1, 3) / 255, persistent=False)
        if palette:
            self.resampling = Image.Resampling.NEAREST

    def classes(self, labels: Tensor) -> Tensor:
        """Convert label images to indices (batch, height, width) of the nearest palette color."""
        similarity = labels.movedim(1, -1) @ self.colours.T - self.colours.square().sum(1) / 2
        return similarity.argmax(-1)

    def translate(self, images: Tensor, domain_index: int = 0) -> Tensor:
        output = self.networks[domain_index](images)
        return self.colours[output.argmax(1)].movedim(-1, 1) if len(self.colours) else output


class Conditioned(Directed):
    """One network for all its `styles`, conditioned on the style's index."""

    def towards(self, images: Tensor, styles: Tensor) -> Tensor:
        """`styles` holds an index for each image."""
        raise NotImplementedError

    def one_hot(self, styles: Tensor, like: Tensor) -> Tensor:
        return torch.eye(len(self.config["styles"]), device=like.device, dtype=like.dtype)[styles]

    def translate(self, images: Tensor, domain_index: int = 0) -> Tensor:
        return self.towards(images, torch.full((len(images),), domain_index, device=images.device))


class Stylist(Conditioned):
    """Johnson's network. Several `styles` share all but the normalization parameters."""

    @register_to_config
    def __init__(
        self, width: int = 8, depth: int = 2, size: int = 512, styles: Sequence[str] = ("style",)
    ) -> None:
        super().__init__()
        self.network = ResNet(3, width, depth, len(styles))

    def towards(self, images: Tensor, styles: Tensor) -> Tensor:
        return self.network(images, self.one_hot(styles, images))
