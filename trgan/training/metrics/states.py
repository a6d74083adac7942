"""Metrics of changes of state: pair likeness, midpoint likeness and shading error.

docs/scores.md defines them.
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
from PIL import Image

from trgan import Photo, TrGAN, images
from trgan.training.metrics.looks import DAY, Judge

SIZE = 256, 256
MIDPOINTS = {"night": "sunset", "snow": "autumn"}  # each named direction's expected midpoint
MIDPOINT_STRENGTHS = 0.3, 0.5, 0.7
SHADING_SIGMAS, SHADING_OFFSET = (1.5, 12.0), 0.05

ImagePair = tuple[Image.Image, Image.Image]


def load_pairs(directory: Path) -> list[ImagePair]:
    """Read each NAME-before.* with its NAME-after.*, in the order of their names."""
    befores, afters = (
        [images.thumbnail(path, SIZE) for path in sorted(directory.glob(f"*-{end}.*"))]
        for end in ("before", "after")
    )
    return list(zip(befores, afters, strict=True))


def compute_pair_likeness(
    model: TrGAN, judge: Judge, photos: list[Photo], directory: Path
) -> Iterator[tuple[str, float]]:
    """Yield the likeness of each look that has a subdirectory of pairs in `directory`."""
    for look in judge.looks.afters:
        if directions := [model.direction(*pair) for pair in load_pairs(directory / look)]:
            edits = [model.edit(x, directions[k % len(directions)]) for k, x in enumerate(photos)]
            yield look, judge.compute_likeness(edits, look)


def compute_midpoint_likeness(
    model: TrGAN, judge: Judge, photos: list[Photo]
) -> Iterator[tuple[str, float]]:
    for name, look in MIDPOINTS.items():
        if name in model.directions and look in judge.looks.afters:
            edits = (
                [model.edit(photo, model.directions[name], strength) for photo in photos]
                for strength in MIDPOINT_STRENGTHS
            )
            yield look, max(judge.compute_likeness(x, look, (DAY, name)) for x in edits)


def _extract_shading(image: Image.Image) -> np.ndarray:
    luminance = np.log(np.asarray(image, np.float32).mean(2) / 255 + SHADING_OFFSET)
    fine, coarse = (cv2.GaussianBlur(luminance, (0, 0), sigma) for sigma in SHADING_SIGMAS)
    return (fine - coarse)[image.height // 2 :].ravel()


def _compute_decorrelation(image: Image.Image, target: Image.Image) -> float:
    return 1 - float(np.corrcoef(_extract_shading(image), _extract_shading(target))[0, 1])


def compute_shading_error(model: TrGAN, pairs: list[ImagePair]) -> float:
    """Each sunny frame is edited by the next pair, and compared with its own overcast frame."""
    edited = [
        _compute_decorrelation(model.edit(sunny, model.direction(*example)), overcast)
        for (sunny, overcast), example in zip(pairs, pairs[1:] + pairs[:1], strict=True)
    ]
    return fmean(edited) / fmean(_compute_decorrelation(*pair) for pair in pairs)
