"""Grades and effects that differ from region to region, at full size."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from trgan.direction import Change, effects
from trgan.direction import grade as grades
from trgan.direction.grade import Grading
from trgan.networks import filters
from trgan.render.upsampling import Grid, Shader, Tile, affine, centres


class Zone(NamedTuple):
    """Regions that are graded alike."""

    grading: Grading
    land: Tensor  # (1, h, w): its part of the land layer
    has_sky: bool  # whether the sky layer is in it


def grading(change: Change, in_sky: bool) -> Grading:
    """A change to the sky alone depends on colour only, and so goes into the sky's table."""
    table, colors = grades.total(change.grades), grades.lattice()
    if in_sky and (gains := effects.sky_gains(change.effects, colors)).any():
        table = effects.expose((colors + table).clamp(0, 1), gains) - colors
    finishing = tuple(x for x in change.effects if x.name != effects.SKY)
    return Grading(table, finishing, grades.select_lut_grades(change.grades))


def chain(shaders: Sequence[Shader]) -> Shader:
    """One after the other, with no rounding between."""

    def shade_tile(tile: Tile, colors: Tensor) -> Tensor:
        for shader in shaders:
            colors = (shader(tile, colors) - 0.5).clamp(0, 255)
        return colors + 0.5

    return shade_tile


def shader(
    edit: Shader,
    zones: Sequence[Zone],
    grade: Callable[[Grading], Shader],
    photo: Tensor,
    matte: Tensor | None,
    size: tuple[int, int],
) -> Shader:
    """`edit`, and then each zone's grade. Outlines are read off the colours of the `photo`."""

    def mask(maps: Tensor) -> Grid:
        return Grid(torch.cat([maps[:3] / 255, maps[3:]]), *map(centres, size))

    sky = None if matte is None else mask(matte)
    lands = [mask(filters.regress(photo, zone.land, 1e-3)[0]) for zone in zones]
    shaders = [grade(zone.grading) for zone in zones]

    def shade_tile(tile: Tile, colors: Tensor) -> Tensor:
        guide = colors.detach()
        alpha = affine(sky[tile], guide).clamp_(0, 1) if sky else torch.zeros(())
        weights = [
            affine(land[tile], guide).clamp_(0, 1) * (1 - alpha) + alpha * zone.has_sky
            for land, zone in zip(lands, zones, strict=True)
        ]
        result = edit(tile, colors).clamp(0.5, 255.5)
        edited = result - 0.5
        for weight, graded in zip(weights, shaders, strict=True):
            if weight.max() > 1e-3:
                result = result.addcmul(weight, graded(tile, edited) - 0.5 - edited)
        return result

    return shade_tile
