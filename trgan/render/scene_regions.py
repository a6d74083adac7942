"""Keeping a change of a generated scene out of the regions that its direction excludes.

A code of one region also changes the generator's other regions, so masking codes is not enough.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan.direction import Direction
from trgan.networks import filters
from trgan.networks.codes import SKY
from trgan.render.layout import Layout

MASK_RANGE = 0.3, 0.7  # soft masks are sharpened, so that a probable region is fully protected


def composite_regions(
    direction: Direction, layout: Layout, generate: Callable[[Direction | None], Tensor]
) -> Tensor:
    """Return a scene (3, h, w) in which each region has only the parts that apply to it.

    Args:
        direction: The change, which excludes some regions.
        layout: That of the unchanged scene.
        generate: Renders the scene under a direction, or unchanged.
    """
    masks = {name: mask * (1 - layout.sky) for name, mask in layout.land_masks().items()}
    masks[SKY[0]] = masks.get(SKY[0], 0) + layout.sky
    groups: dict[tuple[frozenset[str], ...], Tensor] = {}
    for name, mask in masks.items():
        parts = tuple(excluded for excluded in direction.parts if name not in excluded)
        groups[parts] = groups.get(parts, 0) + mask
    images = torch.stack(
        [
            generate(
                replace(direction, parts={x: direction.parts[x] for x in key}) if key else None
            )
            for key in groups
        ]
    )
    weights = filters.resample(torch.stack(list(groups.values())), images.shape[2:])
    weights = F.normalize(filters.ramp(weights, *MASK_RANGE) + 1e-6, p=1, dim=0).to(images)
    return images[0] + (weights * (images - images[0])).sum(0)
