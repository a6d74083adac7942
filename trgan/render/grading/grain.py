"""Measurement of the grain that an edit added, and its synthesis on another image."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from trgan import images
from trgan.direction.effects import GRAIN, Effect
from trgan.networks import filters
from trgan.render.grading.overlap import Overlap
from trgan.render.upsampling import Grid, centres

BLOCK_SIZE = 16  # pixels
WATERMARK_MARGIN = 2  # pixels
MIN_AMPLITUDE = 1.3 / 255  # JPEG leaves nearly as much
MIN_AMPLITUDE_WITH_WATERMARK = 3 / 255  # JPEG rings around text
RESAMPLING_VARIANCE_RATIO = (
    2.5  # the variance that resampling may leave unmatched, as a multiple of the photo's own
)
MIN_COARSE_PITCH = 1.5  # pixels: a finer grain is drawn pixel by pixel


def find(overlap: Overlap) -> list[Effect]:
    """Measure fine detail that the edited image has in the flattest blocks of the original."""
    before, after, inside = overlap.at(4096, "L")
    if min(inside.shape) < 4 * BLOCK_SIZE:
        return []
    grays = torch.cat([before, after])
    fine = grays - filters.resample(F.avg_pool2d(grays, 4), grays.shape[1:])
    lagged = fine[1:] * fine[1:].roll(1, 2)
    maps = torch.cat([fine.square(), fine[:1] * fine[1:], lagged, after, inside[None].float()])
    before_variance, after_variance, covariance, lag_covariance, level, valid_fraction = (
        _average_blocks(maps, overlap.inpainted)
    )
    usable = (valid_fraction == 1) & ((level - 0.5).abs() < 0.42)
    if usable.sum() < 16:
        return []
    is_flat = usable & (before_variance <= before_variance[usable].quantile(0.2))
    added_variance = after_variance - covariance**2 / (
        before_variance + 1e-9
    )  # not the photo's own detail, however much that was raised
    threshold = MIN_AMPLITUDE if overlap.inpainted is None else MIN_AMPLITUDE_WITH_WATERMARK
    if (added_variance - RESAMPLING_VARIANCE_RATIO * before_variance)[is_flat].quantile(
        0.3
    ) < threshold**2:
        return []
    # The coarser a grain, the more alike are neighbouring pixels, and the less of it is fine.
    autocorrelation = float((lag_covariance / (after_variance + 1e-12))[is_flat].median())
    pitch = 1.0 if autocorrelation < 0.35 else (1.5 / max(1 - autocorrelation, 0.1)) ** 0.5
    amount = added_variance[is_flat].median().sqrt() * (1 + max(autocorrelation, 0) ** 2)
    return [Effect(GRAIN, (float(max(8, round(inside.numel() ** 0.5 / pitch))),), amount[None])]


def _average_blocks(maps: Tensor, inpainted: Image.Image | None) -> Tensor:
    """Return block means (channels, blocks) that exclude a watermark and the ringing around it.

    A block that the watermark mostly covers is all zeros.
    """
    if inpainted is None:
        return F.avg_pool2d(maps, BLOCK_SIZE).flatten(1)
    mask = filters.resample(images.to_tensor(inpainted), maps.shape[1:])
    is_clear = (filters.dilate(mask, WATERMARK_MARGIN) == 0).float()
    clear_fraction = F.avg_pool2d(is_clear, BLOCK_SIZE).flatten(1)
    means = F.avg_pool2d(maps * is_clear, BLOCK_SIZE).flatten(1) / clear_fraction
    return means.where(clear_fraction > 0.15, 0)


@lru_cache(maxsize=2)  # the photos of a shoot have one size
def _generate_noise(size: tuple[int, int], seed: int) -> Tensor:
    return torch.randn(1, *size, generator=torch.Generator().manual_seed(seed))


def render_grain(effects: list[Effect], size: tuple[int, int], seed: int) -> Grid | None:
    """All the grain for a picture of that width and height, in levels, and as coarse as its mean.

    It is as large beside the picture as it was in the example, and so fainter in a small one.
    """
    grains = [effect for effect in effects if effect.name == GRAIN]
    amounts = [float(effect.amounts) for effect in grains]
    if (amount := sum(amounts)) <= 0:  # it cannot be taken off
        return None
    count = sum(x.shape[0] * abs(a) for x, a in zip(grains, amounts, strict=True))
    count /= sum(map(abs, amounts))
    pitch = (size[0] * size[1]) ** 0.5 / count
    cells = size[::-1] if pitch < MIN_COARSE_PITCH else filters.scaled(size[::-1], count)
    gain = pitch if pitch < MIN_COARSE_PITCH else 1.5  # which interpolation takes off again
    return Grid(255 * amount * gain * _generate_noise(cells, seed), *map(centres, size))
