"""Fits a 3D LUT to an edit, for video editors.

An edit can map one color differently in two regions, and a LUT cannot. The LUT is a least-squares
fit: an affine map, which extrapolates to unseen colors, plus a smooth spline for the residual. A
direction's grade is already global, and is sampled directly.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from trgan.direction import account, effects, grade
from trgan.tables import save

__all__ = ["OmissionWarning", "describe_omissions", "fit", "save", "scenes"]

if TYPE_CHECKING:
    from trgan import Direction, Photo, TrGAN

Array = NDArray[np.floating]

SIZE = 33  # entries along each axis, which every editor supports
BIN_COUNT = 64  # histogram bins along each axis, so memory is independent of the number of photos
KNOT_COUNT = 10  # cubic B-splines along each axis
SAMPLE_RESOLUTION = 256  # the longest side at which a photo is edited
SCENE_COUNT = 16

# Each penalty is relative to the mean squared error over the photos.
RIDGE_PENALTY = 1e-3  # pulls unconstrained parts of the affine map to the identity
SLOPE_PENALTY = 1e-5  # flattens the spline away from the observed colors
CURVATURE_PENALTY = 1e-4  # suppresses ripples in the spline, which would cause banding


class OmissionWarning(UserWarning):
    """A fitted LUT does not reproduce some parts of its direction."""


def describe_omissions(direction: Direction) -> str | None:
    """Return a sentence that names the parts of `direction` that a LUT omits, or None if none."""
    changes = direction.parts.values()
    pulls = [pull for change in changes for pull in change.forwards()]
    ungraded_codes = direction.without(parts=effects.PARTS).codes
    excluded = frozenset[str]().union(*direction.parts)
    omissions = {
        "a new sky": any(pull.new_sky and pull.after.sky for pull in pulls),
        **{text: name != effects.GRADE for name, text in account.copied(changes).items()},
        f"the protection of some regions ({', '.join(sorted(excluded))})": excluded,
        "the differences between regions": pulls or ungraded_codes.abs().max() > 1e-4,
        f"tonal detail finer than its {SIZE} entries an axis": any(
            grade.select_lut_grades(change.grades) for change in changes
        ),
    }
    if names := [name for name, is_omitted in omissions.items() if is_omitted]:
        return f"The LUT omits {account.listed(names)}."
    return None


def scenes(model: TrGAN) -> Iterator[Photo]:
    """Yield generated scenes, to fit to when no photos are given."""
    return (model.analyse(model.generate(seed)) for seed in range(SCENE_COUNT))


def fit(
    model: TrGAN, direction: Direction, strength: float = 1.0, photos: Iterable[Photo] = ()
) -> Array:
    """Fit the LUT that best reproduces `model.edit`, and warn of what it omits.

    Args:
        model: The model that applies `direction`.
        direction: The change to reproduce.
        strength: The factor of `direction`.
        photos: Analyzed photos to fit to. If there are none, `scenes` are used.

    Returns:
        A table from sRGB to sRGB in [0, 1], indexed [blue, green, red, channel] as in Pillow's
        `Color3DLUT` and in a .cube file.
    """
    direction = direction * strength
    if message := describe_omissions(direction):
        warnings.warn(message, OmissionWarning, stacklevel=2)
    spatial_effects = [name for name in effects.KINDS if name != effects.SKY]
    direction = direction.without_sky().without(parts=spatial_effects)
    histogram = _accumulate_histogram(model, direction, photos)
    if not histogram.any():
        histogram = _accumulate_histogram(model, direction, scenes(model))
    weights = histogram[..., 0] / histogram[..., 0].sum()
    colors, shifts = np.split(histogram[..., 1:] / histogram[..., :1].clip(min=1e-30), 2, -1)

    matrix, offset = _fit_affine(weights, colors, shifts)
    spline = _fit_spline(weights, shifts - colors @ matrix - offset)

    axis_levels = np.linspace(0, 1, SIZE)
    identity = np.stack(np.meshgrid(axis_levels, axis_levels, axis_levels, indexing="ij")[::-1], -1)
    graded = _apply_grades(direction, identity.T).T
    table = (
        graded + identity @ matrix + offset + _multiply_axes(_evaluate_basis(axis_levels).T, spline)
    )
    return table.clip(0, 1).astype(np.float32)


def _apply_grades(direction: Direction, colors: Array) -> Array:
    """Apply only the grades of `direction` to `colors` (3, ...)."""
    colors = np.ascontiguousarray(colors, np.float32)
    return direction.grading.apply_grades(torch.from_numpy(colors)).clamp(0, 1).numpy()


def _accumulate_histogram(model: TrGAN, direction: Direction, photos: Iterable[Photo]) -> Array:
    """Return each color bin's weight, and its weighted sums of colors and of shifts.

    The shift is what the edit does beyond the grade. Photos have equal weight, and a pixel
    is weighted by its alpha.
    """
    histogram = np.zeros((7, BIN_COUNT**3))
    for photo in photos:
        preview = photo.preview(SAMPLE_RESOLUTION)
        before, after = (
            np.asarray(image.convert("RGBA")).reshape(-1, 4).T / 255
            for image in (preview.image, model.edit(preview, direction))
        )
        color, weight = before[:3], before[3] / before.shape[1]
        bins = np.ravel_multi_index(
            (color[::-1] * (BIN_COUNT - 1)).round().astype(int), (BIN_COUNT,) * 3
        )
        shift = after[:3] - _apply_grades(direction, color)
        for total, values in zip(histogram, [1, *color, *shift], strict=True):
            np.add.at(total, bins, weight * values)
    return histogram.T.reshape(BIN_COUNT, BIN_COUNT, BIN_COUNT, 7)


def _fit_affine(weights: Array, colors: Array, shifts: Array) -> tuple[Array, Array]:
    """Return the matrix and offset for which shifts ≈ colors @ matrix + offset."""
    is_observed = weights > 0
    weights, colors, shifts = weights[is_observed], colors[is_observed], shifts[is_observed]
    center = weights @ colors
    weighted = weights * (colors - center).T
    matrix = np.linalg.solve(
        weighted @ (colors - center) + RIDGE_PENALTY * np.eye(3), weighted @ shifts
    )
    return matrix, weights @ shifts - center @ matrix


def _fit_spline(weights: Array, shifts: Array) -> Array:
    """Solve penalized least squares for the coefficients (KNOTS, KNOTS, KNOTS, 3) of a spline."""
    basis = _evaluate_basis(np.linspace(0, 1, BIN_COUNT))
    # The bins lie on a grid, so the normal equations can be built one axis at a time.
    products = (basis[:, :, None] * basis[:, None]).reshape(BIN_COUNT, -1)
    normal = (
        _multiply_axes(products, weights).reshape((KNOT_COUNT,) * 6).transpose(0, 2, 4, 1, 3, 5)
    )
    target = _multiply_axes(basis, weights[..., None] * shifts)

    identity = np.eye(KNOT_COUNT)
    slope, curvature = np.diff(identity), np.diff(identity, 2)
    roughness = SLOPE_PENALTY * slope @ slope.T + CURVATURE_PENALTY * curvature @ curvature.T
    penalty = np.kron(roughness, np.kron(identity, identity)) + np.kron(
        identity, np.kron(roughness, identity)
    )
    penalty += np.kron(identity, np.kron(identity, roughness))
    solution = np.linalg.solve(normal.reshape(KNOT_COUNT**3, -1) + penalty, target.reshape(-1, 3))
    return solution.reshape(target.shape)


def _evaluate_basis(levels: Array) -> Array:
    """Evaluate the cubic B-splines (levels, KNOTS) that cover [0, 1]."""
    distance = abs(levels[:, None] * (KNOT_COUNT - 3) + 1 - np.arange(KNOT_COUNT))
    return ((2 - distance).clip(min=0) ** 3 - 4 * (1 - distance).clip(min=0) ** 3) / 6


def _multiply_axes(matrix: Array, cube: Array) -> Array:
    """Multiply each of the cube's first three axes by the matrix."""
    for axis in range(3):
        cube = np.moveaxis(np.tensordot(cube, matrix, (axis, 0)), -1, axis)
    return cube
