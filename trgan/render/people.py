"""People take a scene's exposure and warmth, and nothing else that happens to it."""

import torch
from torch import Tensor

from trgan.networks.filters import mean
from trgan.render.layout import Layout
from trgan.render.tones import BLACK

WARM = torch.tensor([0.4, -0.08, -0.6], device="cpu")[:, None, None]  # log gains, and never green
COOLEST, WARMEST = -0.07, 0.4  # any cooler, and skin turns grey


def light(layout: Layout, land: Tensor, shifts: list[Tensor]) -> Tensor:
    """The first of the layers' `shifts`, which is the `land`'s, with people only relit."""
    if not (people := layout.people).any():
        return shifts[0]
    edited, around = (land + shifts[0]).clamp(0, 1), (1 - layout.rough_sky) * (1 - people) + 0.01
    gains = (mean(edited, around) + BLACK) / (mean(land, around) + BLACK)
    gain, warmth = gains.mean(), (gains[0] / gains[2]).log()
    if gain > 1:  # snow and fog lighten the land and not the light, which the sky shows
        before, after = (mean(layout.picture + x, layout.rough_sky).mean() for x in (0, shifts[-1]))
        gain = gain.minimum(((after + BLACK) / (before + BLACK)).clamp(min=1))
    lit = land * gain**0.55 * ((0.6 * warmth).clamp(COOLEST, WARMEST) * WARM).exp()
    return shifts[0].lerp(lit.clamp(0, 1) - land, people)
