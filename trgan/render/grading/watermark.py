"""Removal of a tiled watermark from a pair, so that the edit under it can be fitted.

A watermark is the periodic component of what a color map fails to explain. Only its pixels are
replaced, so clouds and shadows that moved still show that a pair is two exposures.
"""

from dataclasses import replace

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from trgan import images
from trgan.direction import grade as grades
from trgan.networks import filters
from trgan.render.grading import alignment, colour_map, periodicity
from trgan.render.grading.alignment import Array
from trgan.render.grading.overlap import FINE, Aligned, Overlap
from trgan.render.grading.palette import Palette

MASK_RESOLUTION = 560  # the side of a square with as many pixels as are used
MIN_IMAGE_PROMINENCE, MIN_RESIDUAL_PROMINENCE = 0.1, 0.15  # of an autocorrelation peak
MIN_AGREEMENT = 0.08  # of an alignment, which a dense watermark lowers far below the usual bound
KEYPOINT_COUNT = 6000  # The strongest keypoints all lie on the watermark.
MIN_AMPLITUDE = 8 / 255  # The blocks of a JPEG are periodic too, but weaker.
MIN_CLEAR_FRACTION = 0.03
MIN_DETAIL_CORRELATION = 0.75  # between the two images, outside the watermark
ITERATION_COUNT = 3


def remove_tiled_watermark(
    original: Image.Image, copy: Image.Image, overlap: Overlap | None
) -> Overlap | None:
    """Inpaint the pixels of `copy` at which either image has a tiled watermark.

    Args:
        original: The unedited image, in sRGB.
        copy: The edited image, in sRGB.
        overlap: Their alignment, or None if the usual search failed.

    Returns:
        The restored and realigned pair, or None if it has no tiled watermark or is not one photo.
    """
    if overlap is None:
        if not (_is_periodic(copy) or _is_periodic(original)):
            return None
        weak_match = alignment.find(
            original, copy, min_agreement=MIN_AGREEMENT, keypoint_count=KEYPOINT_COUNT
        )
        if not weak_match:
            return None
        overlap = Overlap(original, copy, weak_match)
    if _find_watermark_peaks(overlap.fine) is None or not (restored := _inpaint_watermark(overlap)):
        return None
    match = alignment.find(original, restored.copy)
    return replace(restored, match=match) if match else None


def _is_periodic(image: Image.Image) -> bool:
    gray = image.convert("L").resize(filters.scaled(image.size, FINE), Image.Resampling.BILINEAR)
    return bool(_compute_peak_map(images.to_tensor(gray)[0]).max() > MIN_IMAGE_PROMINENCE)


def _compute_peak_map(channel: Tensor) -> Array:
    return periodicity.compute_peak_map(alignment.detail(channel.numpy()))


def _predict_after(pair: Aligned, is_clear: Tensor) -> Tensor:
    """Grade `pair.before` with a color map fitted to the pixels in `is_clear`."""
    palette = Palette.of(*(x[..., ::3, ::3] for x in (pair.before, pair.after, is_clear.float())))
    table = colour_map.table(palette.gathered(40), 9, rounds=0)
    return grades.apply(table, pair.before).clamp(0, 1)


def _remove_background(residual: Tensor, pair: Aligned, is_clear: Tensor) -> Tensor:
    """Subtract the low frequencies of the clear pixels, such as a vignette."""
    weights = is_clear[None].float() + 1e-3
    background = filters.soften(residual * weights, 12) / filters.soften(weights, 12)
    return (residual - background) * pair.inside


def _find_color_axis(residual: Tensor) -> Tensor:
    """Return the principal RGB axis of `residual`, with an L1 norm of 1."""
    samples = residual[:, ::3, ::3].flatten(1)
    axis = torch.linalg.eigh(samples @ samples.T).eigenvectors[:, -1]
    return axis / axis.abs().sum()


def _find_watermark_peaks(pair: Aligned) -> np.ndarray | None:
    """Find the lags at which the residual repeats, unless the scene itself repeats at them."""
    if pair.inside.float().mean() < MIN_CLEAR_FRACTION:
        return None
    residual = _remove_background(pair.after - _predict_after(pair, pair.inside), pair, pair.inside)
    axis = _find_color_axis(residual)
    peak_map = _compute_peak_map(torch.tensordot(axis, residual, 1))
    if peak_map.max() < MIN_RESIDUAL_PROMINENCE:
        return None
    peaks = periodicity.find_peaks(peak_map)
    weaker, stronger = sorted(
        _compute_peak_map(torch.tensordot(axis, image, 1))[*peaks.T].mean()
        for image in (pair.before, pair.after)
    )
    return peaks if max(weaker, 0.005) < 0.25 * stronger else None


def _inpaint_watermark(overlap: Overlap) -> Overlap | None:
    pair = overlap.at(MASK_RESOLUTION)
    if (peaks := _find_watermark_peaks(pair)) is None:
        return None
    is_clear = pair.inside
    for _ in range(ITERATION_COUNT):
        residual = _remove_background(pair.after - _predict_after(pair, is_clear), pair, is_clear)
        signal = torch.tensordot(_find_color_axis(residual), residual, 1)
        pattern = periodicity.compute_periodic_median(
            signal.where(pair.inside, torch.nan).numpy(), peaks
        )
        pattern = np.abs(pattern - np.median(pattern[is_clear.numpy()]))
        amplitude = np.quantile(pattern[pair.inside.numpy()], 0.995)
        is_covered = torch.from_numpy(pattern > 0.2 * amplitude)
        is_clear = pair.inside & (filters.dilate(is_covered.float(), 1) == 0)
        if amplitude < MIN_AMPLITUDE or is_clear.float().mean() < MIN_CLEAR_FRACTION:
            return None
    predicted = _predict_after(pair, is_clear)
    if _correlate_detail(predicted, pair.after, is_clear) < MIN_DETAIL_CORRELATION:
        return None
    inpainted = predicted + filters.fill(pair.after - predicted, is_clear[None].float())
    size, resample = overlap.copy.size, Image.Resampling.BILINEAR
    mask = images.to_image((pair.inside & ~is_clear)[None]).resize(size, resample)
    copy = Image.composite(images.to_image(inpainted).resize(size, resample), overlap.copy, mask)
    return replace(overlap, copy=copy, inpainted=mask)


def _correlate_detail(first: Tensor, second: Tensor, is_valid: Tensor) -> float:
    """Return the correlation of two images' edges, using only the pixels in `is_valid`."""
    weights = is_valid.float().numpy()

    def blur_valid(gray: Array, sigma: float) -> np.ndarray:
        total = cv2.GaussianBlur(weights, (0, 0), sigma) + 1e-6
        return cv2.GaussianBlur(gray * weights, (0, 0), sigma) / total

    grays = (x.mean(0).numpy() for x in (first, second))
    a, b = ((blur_valid(gray, 1.2) - blur_valid(gray, 4))[weights > 0] for gray in grays)
    return float(a @ b / np.sqrt((a @ a) * (b @ b) + 1e-12))
