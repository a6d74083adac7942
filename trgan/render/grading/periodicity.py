"""Detection and extraction of a pattern that repeats across an image."""

import cv2
import numpy as np
from numpy.typing import NDArray

from trgan.render.grading.alignment import Array

MIN_LAG = 10  # pixels
MIN_OVERLAP = 0.2  # the fraction of the image that a lag must leave overlapping
PEAK_RADIUS = 3  # pixels
MAX_LAG_COUNT = 12


def compute_peak_map(values: Array) -> Array:
    """Return the prominence of the autocorrelation of zero-mean `values` at every lag.

    Lag (y, x) is at index (height + y, width + x). Prominence is measured along the line to the
    origin, so one straight edge, such as a horizon, has none.
    """
    height, width = values.shape
    padded = np.zeros([cv2.getOptimalDFTSize(2 * side) for side in values.shape], np.float32)
    padded[:height, :width] = values
    spectrum = cv2.dft(padded)
    sums = cv2.idft(cv2.mulSpectrums(spectrum, spectrum, 0, conjB=True))
    sums = np.roll(sums / (sums[0, 0] + 1e-9), (height, width), (0, 1))[: 2 * height, : 2 * width]
    y = np.arange(-height, height, dtype=np.float32)[:, None]
    x = np.arange(-width, width, dtype=np.float32)[None]
    overlap = (1 - np.abs(y) / height) * (1 - np.abs(x) / width)
    correlation = sums / overlap.clip(MIN_OVERLAP)
    distance = np.sqrt(y * y + x * x).clip(1)
    inner, outer = (
        cv2.remap(correlation, width + x * scale, height + y * scale, cv2.INTER_LINEAR)
        for scale in (1 - PEAK_RADIUS / distance, 1 + PEAK_RADIUS / distance)
    )
    prominence = correlation - np.maximum(inner, outer).clip(0)
    return np.asarray(prominence * ((distance >= MIN_LAG) & (overlap >= MIN_OVERLAP)), np.float32)


def find_peaks(peak_map: Array) -> NDArray[np.intp]:
    """Return the indices (n, 2) of the strongest peaks, shortest lag first."""
    window = np.ones((2 * MIN_LAG + 1,) * 2, np.uint8)
    is_peak = (peak_map == cv2.dilate(peak_map, window)) & (peak_map > 0.7 * peak_map.max())
    indices = np.argwhere(is_peak)
    distances = np.linalg.norm(indices - np.array(peak_map.shape) // 2, axis=1)
    return indices[np.argsort(distances, kind="stable")[:MAX_LAG_COUNT]]


def compute_periodic_median(values: Array, peaks: NDArray[np.intp]) -> Array:
    """Return the median of `values` (height, width) over its shifts by the lags at `peaks`.

    NaN marks an unknown value. Content that does not repeat at those lags is suppressed.
    """
    height, width = values.shape
    padded = np.pad(values, [(height,) * 2, (width,) * 2], constant_values=np.nan)
    shifted = np.stack([values, *(padded[y : y + height, x : x + width] for y, x in peaks)], -1)
    counts = np.isfinite(shifted).sum(-1, keepdims=True)
    shifted.sort(-1)  # NaN sorts last.
    middle = np.concatenate([(counts - 1) // 2, counts // 2], -1).clip(0, len(peaks))
    return np.nan_to_num(np.take_along_axis(shifted, middle, -1).mean(-1))
