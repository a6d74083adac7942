"""Rough depth labels from a class map, by a ground plane and the typical heights of objects."""

import torch
from torch import Tensor

from trgan.networks.constants import constant
from trgan.networks.state.names import PARSER_CLASSES

CAMERA_HEIGHT = 3.0  # meters. The focal length is taken to equal the image height.
MAX_DEPTH = 600.0
HORIZON_QUANTILE = 0.02  # the fraction of ground pixels that may lie above the horizon
OBJECT_HEIGHTS = {  # meters. The other classes, except the sky, lie on the ground plane.
    "mountain": 120.0,
    "trees": 16.0,
    "rock": 12.0,
    "buildings": 12.0,
    "vehicles": 3.0,
    "people": 1.5,
}
_HEIGHTS = torch.tensor([OBJECT_HEIGHTS.get(name, 0.0) for name in PARSER_CLASSES], device="cpu")


def _measure_run_lengths(classes: Tensor) -> Tensor:
    """Return the length of the vertical run of equal `classes` (batch, h, w) through each pixel."""
    run_ids = (classes != classes.roll(1, 1)).long().cumsum(1)
    run_ids = run_ids - run_ids[:, :1]
    return (
        torch.zeros_like(run_ids)
        .scatter_add(1, run_ids, torch.ones_like(run_ids))
        .gather(1, run_ids)
    )


def estimate_log_depth(classes: Tensor) -> Tensor:
    """Return log depths (batch, 1, h, w) for indices (batch, h, w) into `PARSER_CLASSES`.

    Roofs and windows must already be merged into buildings.
    """
    row_count = classes.shape[1]
    rows = ((torch.arange(row_count, device=classes.device) + 0.5) / row_count)[:, None]
    heights = constant(_HEIGHTS, rows)[classes]
    is_sky, is_upright = classes == PARSER_CLASSES.index("sky"), heights > 0
    is_ground = ~is_sky & ~is_upright
    ground_above = is_ground.sum(2, keepdim=True).cumsum(1)
    horizon = (ground_above <= HORIZON_QUANTILE * ground_above[:, -1:]).float().mean(1, True)
    on_ground = is_ground * (rows - horizon).relu() / CAMERA_HEIGHT
    upright = is_upright * _measure_run_lengths(classes) / row_count / heights.clamp(min=1)
    # Ground is at least as near as whatever stands on it further up the image.
    below_objects = upright.cummax(1).values * is_ground * 0.8
    disparity = torch.stack([on_ground, upright, below_objects]).amax(0)
    return -(disparity + 1 / MAX_DEPTH).log()[:, None]
