"""Gaussian process regression of a color map from a palette.

The prior is a sum of kernels, one for each kind of editing tool. Their variances are estimated from
the palette (MacKay 1992), so a tone curve extrapolates to new colors and a hue shift stays local.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from trgan.direction import grade as grades
from trgan.render.grading.palette import OPPONENT, Palette

TO_RGB = OPPONENT.inverse()
ORDERS = torch.arange(1.0, 13, device="cpu")  # of the cosines that curves are made of
NOISE = 0.001, 0.004  # of any swatch, and of one pixel
ROUNDS = 4
PRIOR_WEIGHT = 1.0  # how many observations a tool's usual size counts as
CLIPPING_MARGIN = 0.008


class LinearKernel(NamedTuple):
    """A tool with a few parameters."""

    moves: Tensor  # (colours, 3, settings): what each does to each colour, on the opponent axes

    def covariance(self) -> Tensor:
        moves = self.moves.transpose(0, 1).flatten(0, 1).double()
        return moves @ moves.T

    def predict(self, training: "LinearKernel", coefficients: Tensor) -> Tensor:
        return self.moves @ torch.einsum("nck,nc->k", training.moves.double(), coefficients).float()


class MaternKernel(NamedTuple):
    """An arbitrary smooth function of color."""

    places: Tensor  # (colours, 3): a distance of 1 is where colours stop being alike
    reach: Tensor  # (colours, 3): how far it usually moves each

    def _compute_similarity(self, other: "MaternKernel") -> Tensor:
        distance = torch.cdist(self.places, other.places).mul_(3**0.5)  # Matérn's kernel, ν = 3/2
        return (-distance).exp_().mul_(distance.add_(1))

    def covariance(self) -> Tensor:
        exact = MaternKernel(self.places.double(), self.reach.double())
        return torch.block_diag(
            *exact._compute_similarity(exact) * exact.reach.T[..., None] * exact.reach.T[:, None]
        )

    def predict(self, training: "MaternKernel", coefficients: Tensor) -> Tensor:
        return self.reach * (
            self._compute_similarity(training) @ (training.reach * coefficients).float()
        )


def _compute_cosine_basis(levels: Tensor, smoothness: float) -> Tensor:
    return (math.pi * ORDERS * (0.8 * levels[..., None] + 0.1)).cos() / ORDERS**smoothness


def _build_kernels(colors: Tensor, is_chromatic: bool) -> list[LinearKernel | MaternKernel]:
    """Return the kernels of the prior. Unless `is_chromatic`, chroma depends on luma alone."""
    luma, chroma = (colors @ OPPONENT.T).split([1, 2], 1)
    light, tint = torch.tensor([1.0, 0, 0]), torch.tensor([0.0, 1, 1])
    axis_weights = light + is_chromatic * tint
    tones, middle = _compute_cosine_basis(luma[:, 0], 1.7), 0.4 + 2.4 * luma * (1 - luma)
    shaded = (chroma[:, :, None] * tones[:, None, :3]).flatten(1)
    amount = chroma.norm(dim=1, keepdim=True)

    def make_axis_kernel(axes: Tensor, terms: Tensor) -> LinearKernel:
        return LinearKernel((axes.diag()[:, axes > 0, None] * terms[:, None, None]).flatten(2))

    kernels: list[LinearKernel | MaternKernel] = [
        make_axis_kernel(light, torch.cat([0.15 + 0 * luma, 0.2 * (luma - 0.5)], 1)),  # levels
        make_axis_kernel(tint, torch.cat([0.05 + 0 * luma, 0.1 * (luma - 0.5)], 1)),  # split toning
        make_axis_kernel(light, 0.08 * tones),
        make_axis_kernel(tint, 0.02 * tones),
        LinearKernel(
            axis_weights[:, None] * (OPPONENT @ _compute_cosine_basis(colors, 1.9)) * 0.12
        ),  # one curve for all
        make_axis_kernel(0.2 * light, chroma),  # a channel mixer, or a coloured filter
        make_axis_kernel(0.1 * light, shaded),
    ]
    hue = torch.cat([chroma / (amount + 0.05) / 0.8, luma / 0.8], 1)
    kernels.append(MaternKernel(hue, amount * middle * (0.16 * axis_weights)))
    kernels.append(
        MaternKernel(torch.cat([chroma / 0.22, luma / 0.27], 1), middle * 0.012 * axis_weights)
    )
    if is_chromatic:
        saturation = torch.cat([0 * luma, chroma], 1)[..., None]
        kernels += [
            LinearKernel(OPPONENT * 0.1 * colors[:, None]),  # white balance
            LinearKernel(
                (OPPONENT[..., None] * 0.04 * _compute_cosine_basis(colors, 2)[:, None]).flatten(2)
            ),
            LinearKernel(0.25 * saturation),
            LinearKernel(0.12 * saturation * tones[:, None, :4]),
            make_axis_kernel(tint, torch.cat([0.08 * chroma, 0.04 * shaded], 1)),
        ]
    return kernels


def _fit_chroma_to_luma(colors: Tensor, weights: Tensor) -> tuple[Tensor, float]:
    """The curves (terms, 2) that best tell chroma from luma, and how far they miss."""
    luma, chroma = (colors @ OPPONENT.T).split([1, 2], 1)
    terms, weights = _toning(luma), (weights / (weights + 5))[:, None]
    normal = terms.T @ (weights * terms) + 0.003 * torch.eye(terms.shape[1])
    curves = torch.linalg.solve(normal, terms.T @ (weights * chroma))
    return curves, float(
        (((terms @ curves - chroma).square() * weights).sum() / weights.sum()).sqrt()
    )


def _toning(luma: Tensor) -> Tensor:
    return torch.cat([torch.ones_like(luma), _compute_cosine_basis(luma[:, 0].clamp(0, 1), 1.5)], 1)


class ColorMap:
    """A callable from sRGB colors (n, 3) to unclipped sRGB colors."""

    def __init__(self, palette: Palette, rounds: int = ROUNDS) -> None:
        before, after, weights = palette
        toning, chroma_error = _fit_chroma_to_luma(after, weights)
        monochrome = chroma_error < min(0.006, 0.2 * _fit_chroma_to_luma(before, weights)[1])
        self._toning = toning if monochrome else None
        self._training_kernels = _build_kernels(before, not monochrome)

        change = (after @ OPPONENT.T - self._compute_prior_mean(before)).T.flatten().double()
        noise = (NOISE[0] ** 2 + NOISE[1] ** 2 / weights)[:, None].expand(-1, 3)
        # A clipped value says only that the map went at least that far.
        clipping_variance = 0.03**2 * ((after - 0.5).abs() > 0.5 - CLIPPING_MARGIN)
        covariances = torch.stack(
            [*(t.covariance() for t in self._training_kernels), noise.T.flatten().diag().double()]
        )
        fixed = torch.einsum("ac,nc,bc->abn", OPPONENT, clipping_variance, OPPONENT).diag_embed()
        fixed = fixed.transpose(1, 2).reshape(covariances.shape[1:]).double()
        sizes = torch.ones(len(covariances), dtype=torch.float64)
        for iteration in range(rounds + 1):
            root = torch.linalg.cholesky(torch.tensordot(sizes, covariances, 1) + fixed)
            coefficients = torch.cholesky_solve(change[:, None], root)[:, 0]
            if iteration < rounds:
                effective_counts = sizes * (
                    covariances.flatten(1) @ torch.cholesky_inverse(root).flatten()
                )
                sizes = (
                    sizes**2 * (covariances @ coefficients @ coefficients)
                    + PRIOR_WEIGHT * sizes**0.7
                ) / (effective_counts + PRIOR_WEIGHT)
        self._sizes, self._coefficients = sizes[:-1].tolist(), coefficients.view(3, -1).T

    def _compute_prior_mean(self, colors: Tensor) -> Tensor:
        is_chromatic = float(self._toning is None)
        return colors @ OPPONENT.T * torch.tensor([1, is_chromatic, is_chromatic])

    def __call__(self, colors: Tensor) -> Tensor:
        result = self._compute_prior_mean(colors)
        kernels = _build_kernels(colors, self._toning is None)
        for kernel, training, size in zip(
            kernels, self._training_kernels, self._sizes, strict=True
        ):
            result += kernel.predict(training, size * self._coefficients)  # type: ignore[arg-type]
        if self._toning is not None:
            result[:, 1:] = _toning(result[:, :1]) @ self._toning
        return result @ TO_RGB.T


def table(palette: Palette, size: int = grades.SIZE, rounds: int = ROUNDS) -> Tensor:
    """Return the palette's color map as a table of shifts with `size` entries per axis."""
    colors, color_map = grades.lattice(size), ColorMap(palette, rounds)
    chunks = colors.flatten(1).T.split(2048)  # which stay in the cache
    return torch.cat([color_map(chunk) for chunk in chunks]).T.reshape(colors.shape) - colors
