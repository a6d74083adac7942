"""The generator G(z, t): z and the cover lay out regions, and the other codes dress them."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trgan.networks import codes

TRUNK = 64  # the size at which a scene is whole; later blocks only add detail
SKETCH = 48, 16, 16  # the shape in which a full generator takes a photo's own shapes
SEARCHED = 32  # the side of the features that a search for a photo may move

Noise = Callable[[tuple[int, ...], torch.device], Tensor]


def normal_noise(
    shape: tuple[int, ...], device: torch.device, rng: torch.Generator | None = None
) -> Tensor:
    """A seeded draw is made on the CPU, so that a seed is the same scene on every device."""
    return torch.randn(shape, generator=rng, device="cpu" if rng else device).to(device)


def _double(maps: Tensor) -> Tensor:
    with torch.autocast(maps.device.type, enabled=False):  # which would double the memory traffic
        return F.interpolate(maps, scale_factor=2.0, mode="bilinear")


def _masks(logits: Tensor) -> Tensor:
    return logits.contiguous().softmax(1)  # faster than along a short last axis


def _per_pixel(masks: Tensor, values: Tensor) -> Tensor:
    """Paint each region's `values` (batch, regions, n) onto masks: (batch, height, width, n)."""
    return (codes.to_pixels(masks) @ values).unflatten(1, masks.shape[2:])


class Canvas(NamedTuple):
    """A scene part-way through the generator. Every field has the same height and width."""

    features: Tensor
    logits: Tensor  # of the regions
    detail: Tensor  # each pixel's departure from its region's colour

    def crop(self, top: int, left: int, side: int) -> "Canvas":
        return Canvas(*(maps[..., top : top + side, left : left + side] for maps in self))

    def unframed(self) -> "Canvas":
        """Mirror the inside over the outer two pixels, where photos with borders teach edges."""
        return Canvas(*(F.pad(maps[..., 2:-2, 2:-2], [2] * 4, mode="reflect") for maps in self))


class Block(nn.Module):
    """Doubles a canvas and draws on it, styled region by region unless `style` is 0.

    Nothing here looks at the whole picture, as AdaIN would, so a block can be trained on crops
    and has no reason to draw blobs.
    """

    def __init__(self, inputs: int, outputs: int, regions: int, style: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.conv = nn.Conv2d(outputs, outputs, 3, padding=1)
        self.style = nn.Linear(style, 2 * outputs) if style else None
        self.noise = nn.Parameter(torch.normal(0, 0.15 if style else 0.05, (2, outputs)))
        self.draw = nn.Conv2d(outputs, regions + 3, 1)
        nn.init.zeros_(self.draw.weight)  # an untrained block only enlarges
        nn.init.zeros_(self.draw.bias)  # type: ignore[arg-type]

    def forward(self, canvas: Canvas, styles: Tensor, noise: Noise) -> Canvas:
        logits = _double(canvas.logits.contiguous())
        x = _double(self.narrow(canvas.features)).movedim(1, -1).contiguous()
        shape = x.shape
        x = F.layer_norm(x, shape[-1:]) if self.style else x
        grain = noise((*shape[:3], 2), x.device)
        # Each pass over a large map takes as long as a convolution, so products add in as they go.
        x = torch.addmm(x.flatten(0, 2), grain.to(x).view(-1, 2), self.noise.to(x))
        if self.style:
            gain, shift = self.style(styles).chunk(2, dim=2)
            masks = codes.to_pixels(_masks(logits))
            x = x.view(len(masks), -1, shape[-1]) * (masks @ (gain + 1))
            x.baddbmm_(masks.to(x), shift.to(x))
        x = x.view(shape).movedim(-1, 1)
        x = x + F.leaky_relu_(self.conv(F.leaky_relu(x, 0.2)), 0.2)
        # As a convolution, its gradient would come back in another layout, and slow all the above.
        drawn = F.linear(x.movedim(1, -1), self.draw.weight.flatten(1), self.draw.bias)
        regions, detail = drawn.movedim(-1, 1).split([logits.shape[1], 3], dim=1)
        return Canvas(x, logits.add_(regions), _double(canvas.detail).add_(detail))


class Generator(nn.Module):
    """`channels` has an entry for each size from 4 px up: five reach 64 px, seven 256 px.

    A `full` one learns from whole pictures, which takes a GPU. It spends its time on a wide trunk,
    styles nothing above that, and can redraw a photo from a sketch.
    """

    def __init__(
        self,
        regions: int,
        latent: int,
        channels: Sequence[int],
        full: bool = False,
        mirrored: bool = True,
    ) -> None:
        super().__init__()
        style = 128 if full else 64
        self.latent, self.mirrored = latent, mirrored and not full
        self.size = 4 * 2 ** (len(channels) - 1)
        self.start = nn.Sequential(
            nn.Linear(latent + regions, channels[0]),
            nn.SiLU(),
            nn.Linear(channels[0], 16 * channels[0]),
        )
        self.region_in = nn.Embedding(regions, style)
        self.own_in = nn.Linear(1 + codes.QUALITIES, style)
        self.scene_in = nn.Linear(latent + (1 + codes.QUALITIES) * regions, style)
        self.mix = nn.Sequential(nn.SiLU(), nn.Linear(style, style), nn.SiLU())
        self.blocks = nn.ModuleList(
            Block(inputs, outputs, regions, 0 if full and 8 << index > TRUNK else style)
            for index, (inputs, outputs) in enumerate(itertools.pairwise(channels))
        )
        # Without an encoder for them, sketches are offsets to the features, found by a search.
        side = SKETCH[1] if full else min(SEARCHED, self.size // 2)
        width = channels[self.depth(side)]
        self.sketch_shape = SKETCH if full else (width, side, side)
        self.sketch_in = nn.Conv2d(SKETCH[0], width, 1, bias=False) if full else nn.Identity()

    @staticmethod
    def depth(size: int) -> int:
        """How many blocks it takes to reach a size."""
        return size.bit_length() - 3

    def styles(self, z: Tensor, t: Tensor) -> Tensor:
        """How to draw each region: (batch, regions, style)."""
        look = t[:, codes.LOOK] * codes.trust(t)  # an absent region's codes must not matter
        scene = self.scene_in(torch.cat([z, t[:, codes.COVER], look.flatten(1)], 1))
        return self.mix(
            0.5 * self.region_in.weight + self.own_in(t[:, : codes.LOOK.stop].mT) + scene[:, None]
        )

    def begin(self, z: Tensor, t: Tensor) -> Canvas:
        x = self.start(torch.cat([z, t[:, codes.COVER]], 1)).unflatten(1, (4, 4, -1)).movedim(-1, 1)
        logits = (codes.shares(t) + 0.003).log()[:, None, None].repeat(1, 4, 4, 1).movedim(-1, 1)
        return Canvas(x, logits, torch.zeros_like(x[:, :3], dtype=t.dtype))

    def grow(
        self,
        canvas: Canvas,
        z: Tensor,
        t: Tensor,
        sizes: tuple[int, int],
        noise: Noise = normal_noise,
    ) -> Canvas:
        """Take a canvas, or a crop of one, from the first of two scene sizes to the second."""
        # The first block is not told the look, so that a change of look keeps the place.
        layout = self.styles(z, F.pad(t[:, :1], (0, 0, 0, len(codes.LAYERS) - 1)))
        dressed = self.styles(z, t)
        for index in range(self.depth(sizes[0]), self.depth(sizes[1])):
            canvas = self.blocks[index](canvas, dressed if index else layout, noise)
            if self.mirrored and index + 1 == self.depth(TRUNK):
                canvas = canvas.unframed()
        return canvas

    def trace(self, canvas: Canvas, sketch: Tensor) -> Canvas:
        """Lay sketches over the first scenes of a canvas of their size."""
        first, rest = canvas.features.tensor_split([len(sketch)])
        return canvas._replace(features=torch.cat([first + self.sketch_in(sketch), rest]))

    @staticmethod
    def colour(canvas: Canvas, t: Tensor) -> Tensor:
        """The picture on a canvas, not yet shaded. Values may overshoot [0, 1]."""
        masks = _masks(canvas.logits.float())
        spread = codes.spread(t[:, codes.CONTRAST], t[:, codes.LIGHT])
        base = _per_pixel(masks, t[:, codes.COLOUR].mT)
        detail = canvas.detail.movedim(1, -1) * _per_pixel(masks, spread[..., None] + 0.05)
        return codes.to_rgb(base + detail).movedim(-1, 1)

    def forward(
        self,
        z: Tensor,
        t: Tensor,
        rng: torch.Generator | None = None,
        size: int | None = None,
        sketch: Tensor | None = None,
    ) -> Tensor:
        canvas, begun, noise = self.begin(z, t), 4, partial(normal_noise, rng=rng)
        if sketch is not None:
            begun = sketch.shape[2]
            canvas = self.trace(self.grow(canvas, z, t, (4, begun), noise), sketch)
        canvas = self.grow(canvas, z, t, (begun, size or self.size), noise)
        return codes.shade(self.colour(canvas, t), t)
