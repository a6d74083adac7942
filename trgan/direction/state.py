"""Arithmetic on state codes: how much two of them differ, and what a pair implies for a photo."""

import torch
from torch import Tensor

from trgan.networks.filters import ramp
from trgan.networks.state.names import AUTUMN, DUSK, FOG, FOLIAGE, NIGHT, STATE_AXES, SUNSET

# The weight of each axis in a change of light, and in a change of season. The encoder reads `sun`
# and `foliage` less reliably than the others, and `clouds` concerns only the sky.
LIGHT_WEIGHTS = {"night": 1.0, "dusk": 0.6, "sunset": 1.0, "sun": 0.85, "fog": 1.0, "snow": 1.0}
SEASON_WEIGHTS = {"snow": 1.0, "autumn": 1.0, "foliage": 0.7}
CHANGE_RANGE = 0.15, 0.35  # a smaller weighted difference is noise, and a larger one a full change
VISIBILITY_RANGE = 0.65, 0.35  # of the highest of `_OBSCURING_AXES`

_OBSCURING_AXES = [NIGHT, DUSK, SUNSET, FOG]
_LIGHT, _SEASON = (
    torch.tensor([weights.get(axis, 0.0) for axis in STATE_AXES], device="cpu")
    for weights in (LIGHT_WEIGHTS, SEASON_WEIGHTS)
)


def measure_light_change(before: Tensor, after: Tensor) -> float:
    """Return 0 if two state codes have the same light, and 1 if it clearly differs."""
    return float(ramp(((after - before).abs() * _LIGHT).max(), *CHANGE_RANGE))


def measure_season_change(before: Tensor, after: Tensor) -> float:
    """Return 0 if two state codes have the same season, and 1 if it clearly differs."""
    return float(
        ramp(_compute_season_difference(before, after).abs().mul(_SEASON).max(), *CHANGE_RANGE)
    )


def _compute_season_difference(before: Tensor, after: Tensor) -> Tensor:
    """Plants look dull in dim light and in fog, which is no change of season."""
    visibility = ramp(
        before[_OBSCURING_AXES].maximum(after[_OBSCURING_AXES]).max(), *VISIBILITY_RANGE
    )
    difference = (after - before) * (_SEASON > 0)
    difference[[AUTUMN, FOLIAGE]] *= visibility
    return difference


def measure_state_change(before: Tensor, after: Tensor) -> float:
    """Return 0 if two state codes have the same light and season, and 1 if either differs."""
    return max(measure_light_change(before, after), measure_season_change(before, after))


def compute_render_states(photo: Tensor, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
    """Return the renderer's source and target states for a pair's change on a photo.

    A changed light goes from the photo's to that of `after`. A season changes as it does in the
    pair, so a pair from a winter day to a winter night brings no snow.
    """
    is_season = _SEASON > 0
    target_light = photo.lerp(after, measure_light_change(before, after))
    return before.where(is_season, photo), target_light.where(
        ~is_season, before + _compute_season_difference(before, after)
    )
