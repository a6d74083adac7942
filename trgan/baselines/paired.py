"""pix2pix's successors, with an additional input: a texture patch, or the previous frame."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from PIL import Image
from torch import Tensor, nn

from trgan.baselines.baseline import Baseline
from trgan.baselines.networks import UNet
from trgan.errors import TrGANError
from trgan.images import Source

PATCH = 0.375  # the side of TextureGAN's patch, as a fraction of its `size`
REACH = 2  # vid2vid's motion search radius, in pixels


class TextureGAN(Baseline):
    """Xian et al. 2018: a sketch, filled with the texture of a patch placed at its center."""

    snippet = Baseline.snippet.replace("style=None", 'style="patch.jpg"')

    @register_to_config
    def __init__(self, width: int = 8, depth: int = 2, size: int = 64) -> None:
        super().__init__()
        self.side = round(PATCH * size)
        self.network = UNet(3, width, depth, inputs=7)

    def lay(self, patches: Tensor, like: Tensor) -> Tensor:
        """Center each patch on a gray image, with its mask as a fourth channel."""
        pad_y, pad_x = (side - self.side for side in like.shape[2:])
        margins = [pad_x // 2, pad_x - pad_x // 2, pad_y // 2, pad_y - pad_y // 2]
        masked = torch.cat([patches, torch.ones_like(patches[:, :1])], 1)
        return F.pad(masked, margins, value=0.5)

    def fill(self, sketches: Tensor, patches: Tensor) -> Tensor:
        return self.network(torch.cat([sketches, self.lay(patches, sketches)], 1))

    def draw(self, images: Tensor, style: Source | None, strength: float) -> Tensor:
        return images.lerp(self.fill(images, self.square(style, self.side, images)), strength)


def warp(images: Tensor, flow: Tensor) -> Tensor:
    """Backward-warp `images` by `flow` (batch, 2, h, w): x and y offsets in pixels."""
    height, width = images.shape[2:]
    grid_x = (torch.arange(width, device=flow.device) + 0.5 + flow[:, 0].float()) / width
    grid_y = (torch.arange(height, device=flow.device)[:, None] + 0.5 + flow[:, 1].float()) / height
    grid = 2 * torch.stack([grid_x, grid_y], 3) - 1
    shifted = F.grid_sample(images.float(), grid, padding_mode="reflection", align_corners=False)
    return shifted.to(images)


class FlowEstimator(nn.Sequential):
    """Estimates the flow between two inputs from a cost volume (Dosovitskiy et al. 2015)."""

    def __init__(self, width: int) -> None:
        first = nn.Conv2d((2 * REACH + 1) ** 2, width, 3, padding=1, padding_mode="replicate")
        super().__init__(first, nn.LeakyReLU(0.2), nn.Conv2d(width, 2, 1))

    def between(self, earlier: Tensor, later: Tensor) -> Tensor:
        (height, width), shifts = later.shape[2:], range(2 * REACH + 1)
        padded = F.pad(earlier, [REACH] * 4, mode="replicate")
        shifted = (padded[..., y : y + height, x : x + width] for y in shifts for x in shifts)
        cost = F.avg_pool2d(torch.stack([(x - later).abs().sum(1) for x in shifted], 1), 8)
        cost = F.avg_pool2d(cost, 5, 1, 2).float()  # flat areas take their neighbors' motion
        probabilities = (-20 * cost / (cost.mean(1, keepdim=True) + 1e-4)).softmax(1)
        return F.interpolate(
            4 * REACH * self(probabilities.to(later)), (height, width), mode="bilinear"
        )


class Frame(NamedTuple):
    given: Tensor
    drawn: Tensor
    flow: Tensor | None = None  # to the previous frame


class Vid2Vid(Baseline):
    """Wang et al. 2018: a mask blends the warped previous output with newly generated pixels."""

    @register_to_config
    def __init__(self, width: int = 8, depth: int = 2, size: int = 64) -> None:
        super().__init__()
        self.network = UNet(4, width, depth, inputs=6)
        self.motion = FlowEstimator(2 * width)

    def advance(self, given: Tensor, last: Frame | None = None) -> Frame:
        if last is None:
            blank = torch.full_like(given, 0.5)
            return Frame(given, self.network(torch.cat([given, blank], 1))[:, :3].to(given))
        flow = self.motion.between(last.given, given)
        warped = warp(last.drawn.detach(), flow)
        new, mask = self.network(torch.cat([given, warped.detach()], 1)).to(given).split(3, 1)
        return Frame(given, warped.lerp(new, (4 * mask - 2).sigmoid()), flow)

    def play(self, clip: Iterable[Tensor]) -> list[Frame]:
        last = None
        return [last := self.advance(given, last) for given in clip]

    def draw(self, images: Tensor, style: Source | None, strength: float) -> Tensor:
        if style is not None:
            raise TrGANError(f"{self.name} takes no style.")
        return images.lerp(self.advance(images).drawn, strength)

    def transform_clip(
        self, frames: Iterable[Source], strength: float = 1.0, size: int | None = None
    ) -> Iterator[Image.Image]:
        """As `transform`, but each frame is conditioned on the previous one."""
        last: Frame | None = None

        def draw(given: Tensor) -> Tensor:
            nonlocal last
            if last and last.given.shape != given.shape:
                raise TrGANError("The frames of a clip must all have one shape.")
            last = self.advance(given, last)
            return given.lerp(last.drawn, strength)

        return (self._apply_transform(draw, frame, strength, size) for frame in frames)
