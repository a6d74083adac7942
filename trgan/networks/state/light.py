"""The light code: the few color statistics that accompany a state code into the renderer."""

import torch
from torch import Tensor

COLOR_GROUPS = {  # the regions that each group of statistics pools
    "sky": ("sky",),
    "horizon": ("horizon",),
    "trees": ("trees",),
    "grass": ("grass",),
    "neutral": ("mountain", "ground", "rock", "buildings"),
    "land": ("water", "mountain", "trees", "grass", "ground", "rock", "buildings"),
}
LIGHT_CODE_WIDTH = 19
# The first entries describe light alone. The others also depend on the colors of surfaces.
ILLUMINATION_WIDTH = 9
LAND_LIGHTNESS, HORIZON_COLOR, SKY_PRESENCE = 0, slice(5, 8), 8
LIGHTNESS_SCALE, CHROMA_SCALE = 50.0, 20.0  # CIELAB units per unit of the code
MIN_AREA_FRACTION = 0.02  # a group of this area counts as half present


def compute_light_code(means: Tensor, area_fractions: Tensor, land_std: Tensor) -> Tensor:
    """Return light codes (batch, LIGHT_CODE_WIDTH).

    Args:
        means: The mean CIELAB color of each of `COLOR_GROUPS`, as (batch, groups, 3).
        area_fractions: The fraction of the image that each group covers, as (batch, groups).
        land_std: The standard deviation of the land's lightness, as (batch,).
    """
    presence = 1 / (1 + (MIN_AREA_FRACTION / (area_fractions[..., None] + 1e-6)) ** 2)
    scaled = torch.cat([means[..., :1] / LIGHTNESS_SCALE, means[..., 1:] / CHROMA_SCALE], 2)
    sky, horizon, trees, grass, neutral, land = scaled.unbind(1)
    _, has_sky, has_trees, has_grass, has_neutral, _ = presence.unbind(1)
    gray = torch.cat([land[:, :1], torch.zeros_like(land[:, 1:])], 1)
    entries = [
        land[:, :1],
        land_std[:, None] / CHROMA_SCALE,
        has_sky * sky,
        has_sky * horizon,
        has_sky,
        has_trees * (trees - gray),
        has_trees,
        has_grass * (grass - gray),
        has_grass,
        has_neutral * neutral[:, 1:],
    ]
    return torch.cat(entries, 1)


def get_horizon_lab(light_code: Tensor) -> Tensor:
    """Return the horizon's CIELAB color (batch, 3), or a light gray if the image has no sky."""
    horizon = light_code[:, HORIZON_COLOR]
    fallback = (1 - light_code[:, SKY_PRESENCE, None]) * 1.3 * light_code[:, LAND_LIGHTNESS, None]
    return torch.cat(
        [(horizon[:, :1] + fallback) * LIGHTNESS_SCALE, horizon[:, 1:] * CHROMA_SCALE], 1
    )
