"""Conversion of a grade that starts from a flat RAW development to one that starts from a JPEG.

An export of a RAW file includes the converter's tone curve. A camera's JPEGs and clips already have
such a curve, so the grade for them must map the camera's rendering to the export.
"""

import torch
from PIL import Image
from torch import Tensor

from trgan.images import light, raw
from trgan.networks import filters
from trgan.render.grading import copying
from trgan.render.grading.colour_map import ColorMap
from trgan.render.grading.fit import Fit
from trgan.render.grading.palette import OPPONENT, Palette, luma

MAX_MONOCHROME_CHROMA = 0.01
# The fractions of the typical tone curve between which an export comes to count as having one.
CURVE_FRACTION_RANGE = 0.3, 0.5


def rebase_palette(palette: Palette, before: Image.Image) -> Palette | None:
    """Replace a palette's source colors with the camera's rendering of them.

    Args:
        palette: The color correspondences of a pair.
        before: The pair's unedited image, in sRGB, with the `info` that decoding gave it.

    Returns:
        The palette for camera-rendered images, or None if `palette` already suits them.
    """
    if raw.CAMERA_PREVIEW not in before.info:
        return None
    preview = before.info[raw.CAMERA_PREVIEW]
    overlap = preview and copying.overlap(before, preview)
    if overlap and (fit := Fit.of(overlap, None)).share > 0.5:
        rendered = ColorMap(fit.palette)(palette.before)
        if (rendered @ OPPONENT[1:].T).abs().max() < MAX_MONOCHROME_CHROMA:
            # Colors that one gray stands for must stay distinct, or their tints would be averaged.
            rendered = palette.before + luma((rendered - palette.before).T).T
        return palette._replace(before=rendered.clamp(0, 1))
    estimate = _apply_typical_curve(palette)
    return None if estimate is None else palette._replace(before=estimate.clamp(0, 1))


def _apply_typical_curve(palette: Palette) -> Tensor | None:
    """Render `palette.before` with as much of a typical camera's tone curve as the export has."""
    linear = light.to_linear(palette.before.clamp(0, 1).numpy(), "sRGB")
    # Midtones rise by about one stop, between a shoulder and a toe.
    curved = (1 - (1 - linear).clip(0) ** 2.4) * 1.012 * linear / (linear + 0.012)
    shift = torch.from_numpy(light.to_levels(curved)) - palette.before
    typical, actual = luma(shift.T)[0], luma((palette.after - palette.before).T)[0]
    weighted = palette.weights * typical
    fraction = (weighted @ actual / (weighted @ typical + 1e-9)).clamp(0, 1)
    fraction *= filters.ramp(fraction, *CURVE_FRACTION_RANGE)
    return palette.before + fraction * shift if fraction > 0 else None
