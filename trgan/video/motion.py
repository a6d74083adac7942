"""Dense optical flow between frames (Kroeger et al. 2016, DIS)."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from trgan.networks import filters

FLOW_RESOLUTION = 144  # flow is computed on about this many pixels squared
MIN_SIZE = 32  # pixels per side, required by DIS
FEATHER_WIDTH = 0.6  # in normalized coordinates; hides the seam at a warped frame's border


def _to_grayscale(image: Tensor) -> np.ndarray:
    size = [max(MIN_SIZE, side) for side in filters.scaled(image.shape[1:], FLOW_RESOLUTION)]
    gray = cv2.resize(image.mean(0).numpy(), size[::-1], interpolation=cv2.INTER_AREA)
    return (110 * gray / (gray.mean() + 0.02)).clip(0, 255).astype(np.uint8)


def _build_grid(flow: Tensor) -> Tensor:
    """Return the target coordinates (1, h, w, 2) of `flow`, normalized for `grid_sample`."""
    y, x = ((2 * torch.arange(n) + 1) / n - 1 for n in flow.shape[1:])
    return torch.stack([flow[0] + x, flow[1] + y[:, None]], 2)[None]


def warp(maps: Tensor, flow: Tensor) -> Tensor:
    """Warp `maps` (n, h, w) from the target frame of `flow` to its source frame."""
    grid = _build_grid(filters.resample(flow, maps.shape[1:]))
    return F.grid_sample(maps[None], grid, padding_mode="border", align_corners=False)[0]


def is_inside(flow: Tensor) -> Tensor:
    """Return the mask (1, h, w) of pixels whose `flow` target is inside the frame."""
    return _build_grid(flow).abs().amax(3) < 1


def _feather_border(flow: Tensor) -> Tensor:
    """Return `is_inside` with a feathered edge. Static border pixels keep the weight 1."""
    target_margin, source_margin = (1 - _build_grid(x).abs() for x in (flow, 0 * flow))
    fade = filters.ramp(target_margin, FEATHER_WIDTH, 0) * filters.ramp(
        source_margin - target_margin, 0, 0.03
    )
    return (1 - fade).prod(3)


def compute_confidence(flow: Tensor) -> Tensor:
    """Return weights (1, h, w) in [0, 1], low in disocclusions, where `flow` collapses area."""
    coordinates = _build_grid(flow)[0].permute(2, 0, 1)
    y, x = torch.gradient(coordinates, spacing=[2 / n for n in flow.shape[1:]], dim=(1, 2))
    area = filters.erode(filters.blur(x[:1] * y[1:] - x[1:] * y[:1]), 2)
    median_area = area.median().clamp(0.2, 1)  # normalizes for zoom
    return filters.ramp(area / median_area, 0.3, 0.75) * _feather_border(flow)


def to_first(images: Sequence[Tensor]) -> Iterator[Tensor]:
    """Yield the flow (2, h, w) from each later image to the first, in normalized coordinates."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_FAST)
    estimator.setFinestScale(1)
    total = None
    for earlier, later in pairwise(map(_to_grayscale, images)):
        pixels = torch.from_numpy(estimator.calc(later, earlier, None))  # type: ignore[call-overload]
        step = (2 * pixels / torch.tensor(later.shape[::-1])).permute(2, 0, 1).contiguous()
        total = step if total is None else step + warp(total, step)
        yield total
