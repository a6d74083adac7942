"""Registration of two images despite cropping, rotation, mirroring, distortion or recoloring.

Coordinates run from 0 to 1 along each axis, whatever the image size.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from trgan.networks.filters import scaled

Array = NDArray[np.float32]

COMPARISON_RESOLUTION, SEARCH_RESOLUTION = (
    176,
    400,
)  # sides of squares with as many pixels as are used
MIN_SIDE = 16  # pixels along a side; with fewer, anything matches
# Correlations of detail: no need to refine, no need to search on, and no match.
EXACT_AGREEMENT, CONFIDENT_AGREEMENT, MIN_AGREEMENT = 0.95, 0.8, 0.3
BORDER_TOLERANCE = 10  # levels that a line of a border may vary by
CORNERS = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])


def _make_coordinate_grid(size: tuple[int, ...]) -> Array:
    """Return the (x, y) of each pixel center, as (height, width, 2)."""
    y, x = ((np.arange(n, dtype=np.float32) + 0.5) / n for n in size)
    return np.stack(np.meshgrid(x, y), -1)


def _compute_cubic_terms(coordinates: NDArray) -> NDArray:
    """The ten terms (..., 10) of a cubic, which can follow a lens's distortion."""
    x, y = np.moveaxis(2 * coordinates - 1, -1, 0)
    return np.stack([x**i * y**j for i in range(4) for j in range(4 - i)], -1)


@dataclass(frozen=True, eq=False)
class Match:
    transform: NDArray[np.float64]  # (3, 3): from coordinates in the copy to those in the original
    agreement: float = 0  # the correlation of their detail, which is below 0 for a negative
    turn: float = 0  # degrees
    bend: Array = field(default_factory=lambda: np.zeros((10, 2), np.float32))  # added before that

    def locate(self, coordinates: NDArray) -> NDArray:
        """Where the copy's coordinates (rows, columns, 2) are in the original."""
        bent = (
            coordinates + _compute_cubic_terms(coordinates) @ self.bend
            if self.bend.any()
            else coordinates
        )
        return cv2.perspectiveTransform(bent, self.transform)

    @property
    def corners(self) -> NDArray[np.float64]:
        """Where the copy's are in the original."""
        return np.asarray(self.locate(CORNERS[None])[0], float)

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self.transform[:2, :2]) < 0)

    @property
    def margins(self) -> NDArray[np.float64]:
        """How far inside the original each side of the copy is. Below 0 it lies beyond."""
        middles = (self.corners + np.roll(self.corners, 1, 0)) / 2
        return np.concatenate([middles.min(0), 1 - middles.max(0)])

    def is_within(self, distance: float) -> bool:
        """Whether no corner has moved further."""
        return bool(np.abs(self.corners - CORNERS).max() < distance)

    def warp(self, maps: Tensor, size: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        """The original's maps (n, h, w) as the copy frames them, and where (h, w) they reach."""
        moved, inside = _warp_maps(np.ascontiguousarray(maps.permute(1, 2, 0).numpy()), self, size)
        return torch.from_numpy(np.atleast_3d(moved)).permute(2, 0, 1), torch.from_numpy(inside)


IN_PLACE = Match(np.eye(3))


def crop_border(image: Image.Image) -> Image.Image:
    """Crop uniform lines of one color on opposite sides, which a clear sky never forms."""
    levels, box = np.asarray(image), [0, 0, *image.size]
    for axis, lines in enumerate([levels.swapaxes(0, 1), levels]):
        lines = lines[:, :: max(1, lines.shape[1] // 200)].astype(np.int16)
        ends = np.median(lines[[0, -1]], axis=1)
        # A caption may stand in it.
        flat_fractions = (np.abs(lines - ends[0]) <= BORDER_TOLERANCE / 2).all(2).mean(1)
        if min(flat_fractions[0], flat_fractions[-1]) < 0.98:
            continue
        content_lines = np.flatnonzero(flat_fractions < 0.6).tolist()
        margin = 2 + len(lines) // 400  # where JPEG rings
        if len(content_lines) < len(lines) / 2:
            continue
        # And it ends at once, as crushed shadows do not.
        step = np.abs(lines[[content_lines[0] + 1, content_lines[-1] - 1]] - ends[0]).mean()
        outside = flat_fractions.take(
            [content_lines[0] - margin, content_lines[-1] + margin], mode="clip"
        )
        if step > 2 * BORDER_TOLERANCE or outside.min() > 0.95:
            box[axis], box[axis + 2] = content_lines[0] + margin, content_lines[-1] + 1 - margin
    is_uncropped = box == [0, 0, *image.size] or min(box[2] - box[0], box[3] - box[1]) < MIN_SIDE
    return image if is_uncropped else image.crop((box[0], box[1], box[2], box[3]))


def detail(gray: Array, scale: float = 1) -> Array:
    """Return band-pass edges, normalized for local exposure and contrast."""
    edges = cv2.GaussianBlur(gray, (0, 0), scale) - cv2.GaussianBlur(gray, (0, 0), 3 * scale)
    strength = np.sqrt(cv2.GaussianBlur(edges * edges, (0, 0), 4 * scale))
    return np.asarray(edges / (strength + 0.3 * edges.std() + 2e-4), np.float32)


def find(
    original: Image.Image,
    copy: Image.Image,
    *,
    min_agreement: float = MIN_AGREEMENT,
    keypoint_count: int = 800,
) -> Match | None:
    """Return the transform from `copy` to `original`, or None below `min_agreement`."""
    if min(*original.size, *copy.size) < MIN_SIDE:
        return None
    grays = [
        _resize_gray(np.asarray(x.convert("L")), 2 * SEARCH_RESOLUTION) for x in (original, copy)
    ]
    target = detail(_resize_gray(grays[1], COMPARISON_RESOLUTION) / np.float32(255))
    compare = partial(_Comparison, original=grays[0] / np.float32(255), target=target)
    best = None
    for transform_guess in _propose_transforms(grays[0], grays[1], keypoint_count):
        if (candidate := compare(Match(transform_guess))).closeness < min_agreement / 2:
            continue
        # A pair that was never moved is kept exactly so.
        if (shifted := compare(candidate.shifted())).closeness > candidate.closeness + 0.002:
            candidate = shifted
        best = candidate if not best or candidate.closeness > best.closeness else best
        if best.closeness > CONFIDENT_AGREEMENT:
            break
    while best and best.closeness < EXACT_AGREEMENT and min(target.shape) >= 2 * MIN_SIDE:
        if (bent := compare(best.bent())).closeness < best.closeness + 0.02:
            break
        best = bent
    if not best or best.closeness < min_agreement:
        return None
    left, right = best.match.locate(np.array([[[0.25, 0.5], [0.75, 0.5]]]))[0] * original.size
    x, y = (left - right) if best.match.is_mirrored else (right - left)
    return replace(best.match, turn=abs(float(np.degrees(np.arctan2(y, x)))))


def _resize_gray(gray: NDArray, side: float) -> NDArray:
    return cv2.resize(gray, scaled(gray.shape, side)[::-1], interpolation=cv2.INTER_AREA)


def _make_normalizing_transform(size: tuple[int, ...]) -> NDArray[np.float64]:
    """Return the matrix from pixel indices to coordinates, for `size` (height, width)."""
    return np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]) / [[size[1]], [size[0]], [1]]


def _warp_maps(maps: Array, match: Match, size: tuple[int, ...]) -> tuple[Array, NDArray]:
    # Interpolation alone would alias, so first shrink to about the scale that is wanted.
    steps = np.linalg.norm(match.transform[:2, :2] / [size[1], size[0]], axis=1)
    source_size = np.minimum((1 / steps).round().clip(1), maps.shape[1::-1]).astype(int)
    source = cv2.resize(maps, tuple(source_size), interpolation=cv2.INTER_AREA)
    coordinates = match.locate(_make_coordinate_grid(size))
    x, y = (coordinates[..., axis] * int(source_size[axis]) - 0.5 for axis in (0, 1))
    moved = cv2.remap(source, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(moved, np.float32), cv2.inRange(coordinates, (0, 0), (1, 1)) > 0


class _Comparison:
    """A match, with the detail of both pictures as the copy frames them."""

    def __init__(self, match: Match, original: Array, target: Array) -> None:
        moved, self.inside = _warp_maps(original, match, target.shape)
        first, second = (source := detail(moved))[self.inside], target[self.inside]
        size = np.sqrt((first @ first) * (second @ second)) + 0.01 * target.size
        agreement = float(first @ second / size * (self.inside.mean() > 0.15))
        self.match, self.closeness = replace(match, agreement=agreement), abs(agreement)
        self.source, self.target = source * np.sign(agreement, dtype="f"), target

    def shifted(self) -> Match:
        """To a part of a pixel, by the enhanced correlation coefficient (Evangelidis 2008)."""
        stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 3e-4
        step, coordinates = (
            np.eye(3, dtype=np.float32),
            _make_normalizing_transform(self.target.shape),
        )
        with suppress(cv2.error):  # which is how it says that it did not converge
            start, inside = step[:2].copy(), self.inside.astype(np.uint8)
            step[:2] = cv2.findTransformECC(
                self.target, self.source, start, cv2.MOTION_AFFINE, stop, inside, 1
            )[1]
        return Match(self.match.transform @ coordinates @ step @ np.linalg.inv(coordinates))

    def bent(self) -> Match:
        """By the cubic that most of the optical flow follows."""
        finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        finder.setFinestScale(0)
        first, second = (
            (128 + 70 * x).clip(0, 255).astype("B") for x in (self.target, self.source)
        )
        subsample = np.s_[::3, ::3]
        flow = finder.calc(first, second, None)[subsample].reshape(-1, 2)  # type: ignore[call-overload]
        terms = _compute_cubic_terms(_make_coordinate_grid(first.shape)[subsample]).reshape(-1, 10)
        texture = cv2.blur(np.abs(self.target), (5, 5)) * cv2.blur(np.abs(self.source), (5, 5))
        weights = texture = (texture * self.inside)[subsample].reshape(-1, 1)
        for threshold in 4, 2, 1, 0.5, 0.5:  # pixels
            normal = terms.T @ (weights * terms) + 0.01 * np.eye(10)
            step = np.linalg.solve(normal, terms.T @ (weights * flow))
            weights = (
                texture / (1 + np.square((terms @ step - flow) / threshold).sum(1)[:, None]) ** 2
            )
        return replace(self.match, bend=self.match.bend + (step / first.shape[::-1]).astype("f"))


def _detect_keypoints(gray: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """Return SIFT coordinates (n, 2) and descriptors (n, rows, columns, orientations)."""
    gray = cv2.normalize(
        _resize_gray(gray, SEARCH_RESOLUTION), np.empty(0), 0, 255, cv2.NORM_MINMAX
    )
    points, descriptors = cv2.SIFT.create(count, contrastThreshold=0.008).detectAndCompute(
        gray, None
    )
    if not points:
        return np.empty((0, 2)), np.empty((0, 4, 4, 8))
    coordinates = (np.array([point.pt for point in points]) + 0.5) / gray.shape[::-1]
    return coordinates, np.sqrt(descriptors / (descriptors.sum(1, keepdims=True) + 1)).reshape(
        -1, 4, 4, 8
    )


def _propose_transforms(original: NDArray, copy: NDArray, keypoint_count: int) -> Iterator[NDArray]:
    yield np.eye(3)
    (ends, original_descriptors), (starts, copy_descriptors) = (
        _detect_keypoints(x, keypoint_count) for x in (original, copy)
    )
    if min(len(ends), len(starts)) >= 6:
        # A mirror or a negative only reorders a descriptor, so neither needs another search.
        mirrored = copy_descriptors[:, ::-1, :, -np.arange(8)]
        for descriptors in (
            copy_descriptors,
            mirrored,
            copy_descriptors[:, ::-1, ::-1],
            mirrored[:, ::-1, ::-1],
        ):
            similarities = torch.from_numpy(
                descriptors.reshape(-1, 128) @ original_descriptors.reshape(-1, 128).T
            )
            nearest, indices = (x.numpy() for x in similarities.topk(2))
            is_distinct = 1 - nearest[:, 0] < 0.7 * (1 - nearest[:, 1])  # Lowe's ratio test
            yield from _estimate_transform(starts[is_distinct], ends[indices[is_distinct, 0]])
    yield np.array([[-1.0, 0, 1], [0, 1, 0], [0, 0, 1]])


def _estimate_transform(starts: NDArray, ends: NDArray) -> Iterator[NDArray]:
    """Yield the simplest plausible transform that maps most of `starts` to `ends`."""
    if len(starts) < 6:
        return
    threshold = 1.5 / SEARCH_RESOLUTION
    affine, affine_inliers = cv2.estimateAffine2D(starts, ends, ransacReprojThreshold=threshold)
    if affine is None or affine_inliers.sum() < 6:
        return
    transform = np.vstack([affine, [0, 0, 1]])
    homography, homography_inliers = cv2.findHomography(starts, ends, cv2.RANSAC, threshold)
    if (
        homography is not None and homography_inliers.sum() > 1.2 * affine_inliers.sum() + 10
    ):  # verticals set upright
        transform = homography
    stretches = np.linalg.svd(transform[:2, :2], compute_uv=False)
    if 0.08 < stretches[1] < 6 and stretches[0] < 5 * stretches[1]:
        yield transform
