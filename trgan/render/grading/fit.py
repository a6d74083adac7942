"""Decomposition of an edit into a color map, spatial effects and a residual."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan.direction import effects
from trgan.direction import grade as grades
from trgan.direction.effects import Effect
from trgan.networks import filters
from trgan.networks.codes import to_opponent
from trgan.networks.filters import blur, ramp
from trgan.render.grading import colour_map, effect_estimation
from trgan.render.grading.overlap import Overlap
from trgan.render.grading.palette import SWATCH_COUNT, Palette, luma

LEVEL = 1 / 255
# The doubts (see `Fit.share`) between which an edit gives way to two exposures of one view.
EDIT_THRESHOLD, RETAKE_THRESHOLD = 0.08, 0.115
MIN_REGION_RESIDUAL = 0.015  # the least that a region must be missed by


def _fit_coarse_table(before: Tensor, after: Tensor, weights: Tensor, swatches: int) -> Tensor:
    """Fit a small table, which is accurate only for the image's own colors."""
    return colour_map.table(Palette.of(before, after, weights).gathered(swatches), 17, rounds=0)


def _apply_table(table: Tensor, image: Tensor) -> Tensor:
    return grades.apply(table, image).clamp(0, 1)


def _compute_confidence(misses: Tensor, inside: Tensor) -> Tensor:
    """Return weights that are near 0 in and around a watermark or a retouched spot."""
    size = misses.norm(dim=0, keepdim=True)
    size = size.maximum(blur(size))[0]
    return 1 / (1 + (size / (3 * size[inside].median() + 0.012)) ** 4)


def _compute_relative_error(misses: Tensor, after: Tensor, inside: Tensor) -> Tensor:
    """Return the residual's upper quartile, relative to the contrast of `after`."""
    error = blur(blur(misses)).abs().mean(0)[inside].quantile(0.75)
    return (error + 0.2 * LEVEL) / (after - after.mean((1, 2), keepdim=True)).abs().mean()


def may_be_graded(before: Tensor, after: Tensor) -> bool:
    """Whether a color map explains two thumbnails, which may have no detail to align."""
    uniform_weights = torch.ones_like(before[0])
    graded = _apply_table(_fit_coarse_table(before, after, uniform_weights, 30), before)
    return bool(_compute_relative_error(after - graded, after, uniform_weights > 0) < 0.06)


@dataclass(frozen=True, eq=False)
class Fit:
    """Maps are of the overlap's soft size."""

    overlap: Overlap
    palette: Palette  # with the effects taken off
    effects: list[Effect]
    graded: Tensor  # the before, under the grade alone
    misses: Tensor  # what the after has beyond the grade and the effects

    @classmethod
    def of(cls, overlap: Overlap, sky: Tensor | None) -> "Fit":
        before, after, flatness = overlap.before, overlap.after, overlap.flatness

        def grade(without_effects: Tensor, weights: Tensor, swatches: int) -> tuple[Tensor, Tensor]:
            """The graded picture, and the part of it that is due to mixed pixels."""
            table = _fit_coarse_table(before, without_effects, weights, swatches)
            graded = overlap.soften(_apply_table(table, overlap.fine.before))
            return graded, graded - _apply_table(table, before)

        confidence = _compute_confidence(
            after - _apply_table(_fit_coarse_table(before, after, flatness, 40), before),
            overlap.inside,
        )
        graded, mixed = grade(after, flatness * confidence, 50)
        estimated_effects = effect_estimation.estimate_effects(overlap, after - mixed, graded, sky)
        gains = effects.lighting(estimated_effects, before.shape[1:])
        if sky is not None and any(effect.name == effects.SKY for effect in estimated_effects):
            gains += sky * effects.sky_gains(estimated_effects, before)
            flatness = flatness * (1 - effect_estimation.find_skyline(sky)[0])
        lit = without_effects = effects.expose(after, -gains)
        for swatches in 60, 100:
            graded, mixed = grade(without_effects, flatness * confidence, swatches)
            clarity = effects.local_contrast(estimated_effects, luma(graded))
            confidence, without_effects = (
                _compute_confidence(lit - clarity - graded, overlap.inside),
                lit - clarity - mixed,
            )
        palette = Palette.of(before, without_effects, flatness * confidence).gathered(SWATCH_COUNT)
        misses = after - effects.expose(graded + clarity, gains).clamp(0, 1)
        return cls(overlap, palette, estimated_effects, graded, misses)

    @cached_property
    def share(self) -> float:
        """From 1 for an edited photo to 0 for one view at two times, as a fixed camera gives.

        An edit keeps every edge, however badly it is fitted. Another day moves shadows and leaves.
        """
        match, after, inside = self.overlap.match, self.overlap.after, self.overlap.inside
        unexplained = _compute_relative_error(self.misses, after, inside)
        product = unexplained * (1 - abs(match.agreement)) * (1 - self._correlate_edges()).relu()
        mismatch = product ** (1 / 3) * (1 if match.is_within(0.04) else 0.7)  # a fixed camera is
        share = ramp(mismatch, RETAKE_THRESHOLD, EDIT_THRESHOLD).maximum(
            ramp(unexplained, 0.045, 0.03)
        )
        return float(share.nan_to_num() * (unexplained < 1))

    def _correlate_edges(self) -> Tensor:
        """Return the typical blockwise correlation of fine detail, weighted by its amplitude."""
        grays = torch.cat([luma(self.graded), luma(self.overlap.after)])
        before, after = (grays - blur(blur(grays))) * self.overlap.inside
        products = torch.stack([before * before, after * after, before * after])
        first, second, both = F.adaptive_avg_pool2d(products, 12).flatten(1)
        correlations, order = (both / (first * second + 1e-14).sqrt()).sort()
        reached = first[order].sqrt().cumsum(0)
        return correlations[(reached >= 0.4 * reached[-1]).int().argmax()]

    def has_other_clouds(self, sky: Tensor) -> bool:
        """Whether the after's sky has shapes that the before's lacks, or lacks those it has."""
        within = (filters.erode(sky, 3)[0] > 0.9) & self.overlap.inside
        shapes = blur(blur(self.misses)) - filters.soften(self.misses, 16)
        return bool(within.sum() > 50 and shapes.abs().mean(0)[within].quantile(0.7) > 0.008)

    def left(self, regions: Tensor) -> Tensor:
        """The colour layers' codes (3, regions) for what most of each region is still missed by."""
        left = torch.zeros(len(regions), 3)
        for row, within in zip(left, (regions > 0.6) & self.overlap.inside, strict=True):
            if within.float().mean() > 0.03:
                median = self.misses[:, within].median(1).values
                row += median * ramp(
                    median.abs().max(), MIN_REGION_RESIDUAL, 2 * MIN_REGION_RESIDUAL
                )
        return to_opponent(left + 0.5).T
