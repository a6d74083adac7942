"""HaldCLUT images: a 3D LUT of level² entries an axis, stored in a square of level³ pixels."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from trgan import images
from trgan.direction import grade as grades
from trgan.errors import TrGANError
from trgan.images import DeepImage
from trgan.images.deep import WHITE

OUTPUT_LEVEL = 8
MAX_LEVEL = 16
MIN_RESPONSE = 0.02  # standard deviation of the output along the red or the green axis
MIN_RESPONSE_PER_STEP = 0.4  # times the level; an identity LUT of level 8 has a ratio of 18


def write_hald(table: NDArray[np.floating], path: Path, overwrite: bool) -> None:
    """Write `table` [blue, green, red, channel] as a 16-bit HaldCLUT of `OUTPUT_LEVEL`."""
    entries = torch.tensor(table, dtype=torch.float32).movedim(-1, 0)
    resampled = grades.look_up(entries, grades.lattice(OUTPUT_LEVEL**2)).movedim(0, -1).clamp(0, 1)
    samples = (WHITE * resampled).round().reshape(OUTPUT_LEVEL**3, OUTPUT_LEVEL**3, 3).numpy()
    images.save(DeepImage(samples.astype(np.uint16, "C")), path, overwrite=overwrite)


def read_hald(path: Path) -> grades.LUT:
    """Read a HaldCLUT, and raise `TrGANError` for any other image."""
    samples = images.load_deep(path, MAX_LEVEL**6).samples[..., :3]
    height, width = samples.shape[:2]
    level = round(width ** (1 / 3))
    if level < 2 or (width, height) != (level**3,) * 2:
        raise TrGANError(
            f"{path} is not a HaldCLUT: it is {width}×{height}, and those are squares "
            "whose side is a cube, such as 512 or 1728."
        )
    table = samples.reshape(*[level**2] * 3, 3) / np.float32(WHITE)
    if not _has_hald_layout(table, level):
        raise TrGANError(
            f"{path} is not a HaldCLUT: it has the size of one, but its pixels are not a color "
            "lattice in that order."
        )
    return grades.LUT(torch.from_numpy(table).movedim(-1, 0))


def _has_hald_layout(table: NDArray[np.float32], level: int) -> bool:
    """Return whether `table` [blue, green, red, channel] is a smooth function of red or green.

    Adjacent green and blue entries are far apart in the image, so any other image has large steps
    along those axes compared with its mean response to red and green. Blue is no evidence: the
    response to it is a vertical gradient.
    """

    def compute_mean_difference(axis: int, order: int) -> float:
        # Subsample a second axis of large tables, for speed.
        subsample = table.swapaxes(axis, 0)[:, :: level + 1 if level > 8 else 1]
        return float(np.linalg.norm(np.diff(subsample, order, axis=0), axis=-1).mean())

    green_red = table.mean(0)
    response = max(float(np.linalg.norm(green_red.mean(axis).std(0))) for axis in (0, 1))
    step = max(compute_mean_difference(axis, 1) for axis in range(3))
    if response < max(MIN_RESPONSE, MIN_RESPONSE_PER_STEP * level * step):
        return False
    # A mirrored HaldCLUT passes that test, but has a discontinuity in green after each image row.
    green_curvature, red_curvature = (compute_mean_difference(axis, 2) for axis in (1, 2))
    return green_curvature <= 2 * red_curvature + 0.5 / level**2
