"""Effects at full size: smooth maps of gain, and grain."""

from collections.abc import Sequence

import torch
from torch import Tensor

from trgan.direction import effects
from trgan.direction.effects import CLARITY, TOE, Effect
from trgan.direction.grade import LUMA
from trgan.render.grading import grain
from trgan.render.grading.palette import luma
from trgan.render.upsampling import Grid, Shader, Tile, centres


def shader(
    spatial_effects: Sequence[Effect], graded: Tensor, size: tuple[int, int], seed: int = 0
) -> Shader:
    """For a graded picture of that width and height, which `graded` (3, h, w) shows small."""
    gray = luma(graded)
    clarity = sum(float(effect.amounts) for effect in spatial_effects if effect.name == CLARITY)
    surround = effects.local_contrast(spatial_effects, gray) - clarity * gray
    gains = effects.lighting(spatial_effects, gray.shape[1:]).clamp(-9, 9).exp()
    offsets = 255 * ((surround + TOE) * gains - TOE) + 0.5
    maps = Grid(torch.cat([gains, offsets]), *map(centres, size))
    noise, weights = grain.render_grain(list(spatial_effects), size, seed), clarity * LUMA[None]

    def shade_tile(tile: Tile, colors: Tensor) -> Tensor:
        gain, offset = maps[tile].chunk(2, 1)
        result = offset.addcmul(gain, colors + weights @ colors if clarity else colors)
        return result.add_(noise[tile]) if noise else result

    return shade_tile
