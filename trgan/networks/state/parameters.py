"""The global parameters of one change of state, and their weighted sum."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

MATERIALS = {  # groups of parser classes that each have their own gain
    "water": ("water",),
    "plants": ("trees", "grass"),
    "bare land": ("mountain", "ground", "rock"),
}
LAYER_COUNT = 4
TREES_LAYER, GRASS_LAYER, SNOW_LAYER, FOG_LAYER = range(LAYER_COUNT)


class RenderParameters(NamedTuple):
    """Each tensor starts with a batch axis. All zeros leave an image unchanged."""

    gain: Tensor  # (3,): the log gain of the illuminant
    material_gains: Tensor  # (MATERIALS, 3): log gains relative to `gain`
    material_saturations: Tensor  # (MATERIALS,): the log of the change of saturation
    shading: Tensor  # (3,): the fraction of direct sunlight that is removed, per channel
    tone: Tensor  # (2,): the change of contrast, and the log of the change of saturation
    lights: Tensor  # (1,): the brightness of lit windows
    amounts: Tensor  # (LAYER_COUNT,): the opacity of foliage colors, snow level and fog density
    colors: Tensor  # (LAYER_COUNT, 3): the log color of each layer, before `gain`


def blend_parameters(
    parameters: Sequence[RenderParameters], weights: Sequence[float]
) -> RenderParameters:
    """Return the weighted sum of several changes of one image.

    While the weights sum to at most 1 the result is linear in them. Past that, it goes no further
    than the strongest term in any parameter, so a sum has no color that its terms lack.
    """
    stacked = RenderParameters(*map(torch.stack, zip(*parameters, strict=True)))
    weight = stacked.gain.new_tensor(weights)
    # A term's bound is its value at the total weight, or at its own weight if that is larger.
    bound_weight = weight.sign() * weight.abs().clamp(min=min(1.0, sum(map(abs, weights))))

    def scale_terms(terms: Tensor, factors: Tensor = weight) -> Tensor:
        return terms * factors.view(-1, *[1] * (terms.ndim - 1))

    def add_bounded(terms: Tensor) -> Tensor:
        bounds = scale_terms(terms, bound_weight)
        return (
            scale_terms(terms)
            .sum(0)
            .clamp(bounds.amin(0).clamp(max=0), bounds.amax(0).clamp(min=0))
        )

    def add_gains(terms: Tensor) -> Tensor:
        level = terms.mean(-1, keepdim=True)
        return add_bounded(level) + add_bounded(terms - level)

    layer_weights = scale_terms(stacked.amounts).relu()[..., None] + 1e-9
    return RenderParameters(
        add_gains(stacked.gain),
        add_gains(stacked.material_gains),
        add_bounded(stacked.material_saturations),
        add_bounded(stacked.shading),
        add_bounded(stacked.tone),
        add_bounded(stacked.lights).relu(),
        add_bounded(stacked.amounts).relu(),
        (stacked.colors * layer_weights).sum(0) / layer_weights.sum(0),
    )
