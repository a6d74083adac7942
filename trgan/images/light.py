"""Transfer functions, and tone mapping of any bit depth to standard dynamic range."""

from dataclasses import replace

import numpy as np

from trgan.images import deep
from trgan.images.spaces import REC_709, Space, to_xyz

WHITE = 203  # nits: the white of paper and of graphics in HDR (ITU-R BT.2408)
KNEE = 0.8  # of white. Light below it stays as it is, and all above shares the rest of the range
_HLG_LUMA = np.array([[0.2627], [0.6780], [0.0593]], np.float32)


def to_linear(levels: np.ndarray, transfer: str | float) -> np.ndarray:
    """Levels (..., 3) from 0 to 1 as light, in which white is 1. HDR is as in ITU-R BT.2100."""
    if transfer == "sRGB":
        return np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    if transfer == "PQ":
        root = levels.clip(max=1) ** (32 / 2523)
        ratio = (root - 107 / 128).clip(min=0) / (2413 / 128 - 2392 / 128 * root)
        return 10_000 / WHITE * ratio ** (8192 / 1305)
    if transfer == "HLG":  # on the reference display, of 1,000 nits
        bright = (np.exp((levels.clip(max=1) - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene = np.where(levels <= 0.5, levels**2 / 3, bright)
        return 1000 / WHITE * scene * (scene @ _HLG_LUMA) ** 0.2
    return levels ** float(transfer)


def to_levels(light: np.ndarray, transfer: str | float = "sRGB") -> np.ndarray:
    """The inverse of `to_linear`."""
    if transfer == "sRGB":
        return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    if transfer == "PQ":
        root = (light * (WHITE / 10_000)) ** (1305 / 8192)
        return ((107 / 128 + 2413 / 128 * root) / (1 + 2392 / 128 * root)) ** (2523 / 32)
    if transfer == "HLG":
        display = light * (WHITE / 1000)
        scene = display * (display @ _HLG_LUMA + 1e-12) ** (-1 / 6)
        bright = 0.17883277 * np.log((12 * scene - 0.28466892).clip(min=0.1)) + 0.55991073
        return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)
    return light ** (1 / float(transfer))


def brightest(light: np.ndarray) -> np.ndarray:
    """Return each color's maximum channel as (..., 1), faster than `max`."""
    return np.maximum(np.maximum(light[..., :1], light[..., 1:2]), light[..., 2:])


def roll_off(light: np.ndarray, peak: float) -> np.ndarray:
    """Compress linear values above `KNEE` so that `peak` maps to 1, preserving hue."""
    top = brightest(light)
    excess, max_excess = (top.clip(KNEE, peak) - KNEE) / (1 - KNEE), (peak - KNEE) / (1 - KNEE)
    compressed = KNEE + (1 - KNEE) * excess * (1 + excess / max_excess**2) / (
        1 + excess
    )  # Reinhard et al. 2002
    return light * (compressed / top.clip(min=KNEE))


def shown(space: Space) -> Space:
    """Return the output space of `show`. HDR maps to sRGB primaries, which 8 bits can hold."""
    return Space(REC_709 if space.is_hdr else space.primaries)


def show(samples: np.ndarray, white: float, space: Space, peak: float | None = None) -> np.ndarray:
    """16 bits of RGB or RGBA, from samples (height, width, 1 to 4) whose full scale is `white`.

    `peak` is the light that is rolled off to white. By default it is the picture's brightest, so
    that one with nothing above white keeps its highlights as they are.
    """
    height, width, channels = samples.shape
    if samples.dtype == np.uint16 and white == deep.WHITE and channels > 2 and space.is_ordinary:
        return np.ascontiguousarray(samples)
    colors = samples[..., : 3 if channels > 2 else 1]
    if peak is None:
        is_bounded = samples.dtype.kind != "f" and not space.is_hdr
        peak = 1.0 if is_bounded else _estimate_peak(colors, white, space)
    result = np.empty((height, width, 3 if channels % 2 else 4), np.uint16)
    for strip in deep.strips(result):
        levels = _normalize_samples(colors[strip], white, space)
        if space.transfer != "sRGB" or peak > 1:
            light = _compute_linear_rgb(levels, space)
            levels = to_levels(roll_off(light, peak) if peak > 1 else light)
        result[strip, :, :3] = levels.clip(max=1) * deep.WHITE + 0.5
        if not channels % 2:
            alpha = _normalize_samples(samples[strip, :, -1:], white, replace(space, narrow=False))
            result[strip, :, 3:] = alpha.clip(max=1) * deep.WHITE + 0.5
    return result


def _normalize_samples(samples: np.ndarray, white: float, space: Space) -> np.ndarray:
    levels = samples / np.float32(white)
    if samples.dtype.kind != "u":
        levels = np.nan_to_num(levels).clip(0, 100)
    levels = levels.astype(np.float32, copy=False)
    return ((255 * levels - 16) / 219).clip(min=0) if space.narrow else levels


def _compute_linear_rgb(levels: np.ndarray, space: Space) -> np.ndarray:
    light = to_linear(np.broadcast_to(levels, (*levels.shape[:2], 3)), space.transfer)
    if (target_primaries := shown(space).primaries) == space.primaries:
        return light
    matrix = np.linalg.solve(to_xyz(target_primaries), to_xyz(space.primaries))
    return (light @ matrix.T.astype(np.float32)).clip(min=0)


def _estimate_peak(colors: np.ndarray, white: float, space: Space) -> float:
    """Return the maximum over patch means, which hot pixels and ringing do not affect."""
    stride = max(1, min(colors.shape[:2]) // 256)
    light = _compute_linear_rgb(_normalize_samples(colors[::stride, ::stride], white, space), space)
    patch_size = 4 if min(light.shape[:2]) >= 128 else 1
    row_count, column_count = (n // patch_size for n in light.shape[:2])
    patches = light[: row_count * patch_size, : column_count * patch_size].reshape(
        row_count, patch_size, column_count, patch_size, 3
    )
    return max(1.0, float(patches.mean((1, 3)).max()))
