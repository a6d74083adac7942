"""What a transformation code is: one number for each layer (a quality) and region (a material).

`t[3, 0]` is how light the first region is, `t[1, 0]` how textured, and so on. The learner measures
codes in a picture; the generator and the rerenderer paint them back onto their own regions.

The last two layers hold what the regions leave unexplained, such as a sun low on the left. Their
dims are not regions but the smoothest waves across the frame.
"""

import hashlib
import itertools
from collections.abc import Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan.networks.constants import constant
from trgan.networks.filters import blur, to_pixels
from trgan.networks.resampling import resize
from trgan.networks.state.names import EXTRA_REGIONS, REGIONS

LAYERS = (
    "cover",
    "texture",
    "contrast",
    "light",
    "green to red",
    "blue to yellow",
    "shading",
    "glow",
)
COVER, TEXTURE, CONTRAST, LIGHT = 0, 1, 2, 3
LOOK = slice(1, 6)  # how each region looks: all that a photo can take
COLOUR = slice(3, 6)
FRAME = slice(6, 8)
QUALITIES = LOOK.stop - LOOK.start
SKY = "sky", "horizon"  # the regions that together are all of the sky
PEOPLE = "people"  # they have a mask but no codes, since they take only the scene's light

# The regions of learners that were released under a hash of their weights.
RELEASED = {"82631fe2b9382c36": REGIONS}

MEASURED_AT = 64  # texture depends on scale, so every picture is measured at one size
DARK = 0.15  # added to brightness before dividing by it, so that noise in shadows is not texture

# Rows are light, green-to-red and blue-to-yellow, each scaled to spread about ±1 over real photos.
# The axes are near CIELAB's but linear, so the colour of a mixture is the mixture of the colours.
_OPPONENT = torch.tensor([[1.2, 2.36, 0.44], [6.0, -9.0, 3.0], [1.5, 4.5, -6.0]], device="cpu")
_TO_RGB = _OPPONENT.inverse()


def code_space(regions: Sequence[str]) -> str:
    """The fingerprint of codes that are measured on named regions, whatever finds those."""
    return hashlib.sha256(repr((LAYERS, tuple(regions))).encode()).hexdigest()[:16]


def mask_name(region: str) -> str:
    """Users see one sky, where the codes tell its horizon from the rest."""
    return SKY[0] if region in SKY else region


def mask_names(regions: Sequence[str]) -> list[str]:
    """The regions that users can see and choose."""
    extra = EXTRA_REGIONS if tuple(regions) == REGIONS else ()
    return list(dict.fromkeys([*map(mask_name, regions), *extra, PEOPLE]))


def to_opponent(rgb: Tensor) -> Tensor:
    """sRGB on the last axis to the three colour layers; mid-grey is zero."""
    return (rgb - 0.5) @ constant(_OPPONENT, rgb).T


def to_rgb(opponent: Tensor) -> Tensor:
    return opponent @ constant(_TO_RGB, opponent).T + 0.5


def brightness(light: Tensor) -> Tensor:
    """The light layer as a grey level, kept positive to divide by."""
    return (light / 4 + 0.5).clamp(min=0) + DARK


def spread(contrast: Tensor, light: Tensor) -> Tensor:
    """The standard deviation of the light within a region that has these two codes."""
    return (contrast / 1.5 - 0.5).clamp(max=1.5).exp() * brightness(light)


def wave_orders(count: int) -> list[tuple[int, int]]:
    """Each wave's half-periods down and across. Outdoors, more happens down the frame."""
    orders = itertools.product(range(count + 1), range(count + 1))
    return sorted(orders, key=lambda order: order[0] + 2.1 * order[1])[1 : count + 1]


def code_names(regions: Sequence[str]) -> list[list[str]]:
    """What each dim of each layer stands for: a region, or where a wave is brightest."""
    plain = {(1, 0): "top", (0, 1): "left", (1, 1): "top left", (2, 0): "ends", (0, 2): "sides"}
    waves = [plain.get(o, "wave {}×{}".format(*o)) for o in wave_orders(len(regions))]
    return [list(regions) if layer < FRAME.start else waves for layer in range(len(LAYERS))]


def _waves(count: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """Cosines (count, height) and (count, width), whose products have a mean square of 1."""
    down, across = _cosines(count, *like.shape[2:])
    return constant(down, like), constant(across, like)


@lru_cache(maxsize=64)
def _cosines(count: int, height: int, width: int) -> tuple[Tensor, Tensor]:
    with torch.inference_mode(False), torch.device("cpu"):
        down, across = (
            (order[:, None] * (torch.arange(side) + 0.5) * (torch.pi / side)).cos()
            for order, side in zip(torch.tensor(wave_orders(count)).T, (height, width), strict=True)
        )
        power = down.square().mean(1, keepdim=True) * across.square().mean(1, keepdim=True)
        return down / power.sqrt().clamp(min=0.1), across


def shade(pictures: Tensor, codes: Tensor) -> Tensor:
    """Add the shading and the glow of `codes` to pictures."""
    down, across = _waves(codes.shape[2], pictures)
    amounts = constant(_TO_RGB, codes)[:, ::2] @ codes[:, FRAME] / 4
    return pictures + (amounts[:, :, None] * down.T) @ across


def measure(pictures: Tensor, masks: Tensor) -> Tensor:
    """The codes (batch, layers, regions) of pictures under soft masks (batch, regions, h, w)."""
    colour = to_opponent(resize(pictures, MEASURED_AT).movedim(1, -1)).movedim(-1, 1)
    light = colour[:, :1]
    smooth = blur(light)
    # The mean of a logarithm: a sharp skyline then counts for little beside a sky full of cloud.
    texture = ((light - smooth).abs() / brightness(smooth) + 0.02).log() * 1.5 + 3.5
    maps = torch.cat([texture, light.square(), colour], 1)
    maps = F.adaptive_avg_pool2d(maps, (masks.shape[2], masks.shape[3]))

    weights = masks.flatten(2).square() + 1e-6  # squared, to lean on the pixels that are sure
    means = (weights @ to_pixels(maps) / weights.sum(2, keepdim=True)).mT
    deviation = ((means[:, 1] - means[:, 2].square()).clamp(min=0) + 1e-3).sqrt()
    contrast = ((deviation / brightness(means[:, 2])).log() + 0.5) * 1.5
    cover = (masks.mean((2, 3)) + 1e-4).sqrt() * 4
    unexplained = maps[:, 2::2].flatten(2) - means[:, 2::2] @ masks.flatten(2)
    down, across = _waves(masks.shape[1], masks)
    frame = (
        4 * unexplained @ (down[:, :, None] * across[:, None]).flatten(1).T / unexplained.shape[2]
    )
    return torch.cat([torch.stack([cover, means[:, 0], contrast], 1), means[:, 2:], frame], 1)


def shares(codes: Tensor) -> Tensor:
    """The part of the picture (batch, regions) that each region covers."""
    areas = codes[:, COVER].clamp(min=0).square() + 1e-6
    return areas / areas.sum(1, keepdim=True)


def trust(codes: Tensor) -> Tensor:
    """Near 1 for the regions that are large enough to measure, else near 0: (batch, 1, regions)."""
    squared = shares(codes)[:, None].square()
    return squared / (squared + 0.025**2)
