"""One grade from several pairs, each of which shows only some colours."""

from collections.abc import Sequence

import torch
from torch import Tensor

from trgan.direction import grade as grades
from trgan.render.grading import colour_map
from trgan.render.grading.palette import OPPONENT, SWATCH_COUNT, Palette

BANDWIDTH = torch.tensor([0.12, 0.04, 0.04], device="cpu")  # in luma and chroma


def _compute_support(palette: Palette, colors: Tensor) -> Tensor:
    """From 0 to 1: whether the palette shows colours like these (n, 3)."""
    scale = OPPONENT.T / BANDWIDTH
    distance = torch.cdist(colors @ scale, palette.before @ scale)
    density = (-(distance**2) / 2).exp() @ palette.weights
    return density / (density + 30) + 1e-6


def table(pairs: Sequence[tuple[Palette, Tensor]]) -> Tensor:
    """From each pair's palette and table. Where several show a colour, it takes their mean."""
    before, _, weights = Palette.join([palette for palette, _ in pairs]).gathered(2 * SWATCH_COUNT)
    evidence = torch.stack([_compute_support(palette, before) for palette, _ in pairs])[..., None]
    predictions = torch.stack([grades.apply(shifts, before.T).T for _, shifts in pairs])
    after = (evidence * predictions).sum(0) / evidence.sum(0)
    return colour_map.table(Palette(before, after.clamp(0, 1), weights))
