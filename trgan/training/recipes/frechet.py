"""A Fréchet distance that a generator can descend, from batches too small to measure it."""

import torch
from torch import Tensor, nn

from trgan.training.recipes import float32

WHITENING = 0.5  # 1 would weigh all directions alike, and 0 only those that vary most
SHRINKAGE = 0.02  # of the generated covariance, toward the real one
MEAN_HALFLIFE = 64  # in pictures
COVARIANCE_HALFLIFE = 400  # in pictures, if each gives one row. Patches need no more than the mean.


class Moments:
    """Sums over rows of features, kept on the CPU in double precision."""

    def __init__(self, width: int) -> None:
        self.count = 0
        self.first = torch.zeros(width, dtype=torch.float64)
        self.second = torch.zeros(width, width, dtype=torch.float64)

    def add(self, rows: Tensor) -> None:
        self.count += len(rows)
        self.first += rows.sum(0).cpu()
        self.second += (rows.T @ rows).cpu()


def inverse_root(matrix: Tensor, rounds: int = 16) -> Tensor:
    """Of a covariance, by Newton-Schulz: an eigendecomposition would wait for the device."""
    scale = matrix.norm() + 1e-30
    eye = torch.eye(len(matrix), device=matrix.device)
    root, inverse = matrix / scale, eye
    for _ in range(rounds):
        step = torch.addmm(eye, inverse, root, beta=1.5, alpha=-0.5)
        root, inverse = root @ step, step @ inverse
    return inverse / scale.sqrt()


class Frechet(nn.Module):
    """Running moments stand for all generated features, and real ones are measured once.

    The loss is how far optimal transport between the two Gaussians would move a batch's features,
    in units of the real ones' spread. Covariances are of the first `rank` principal components.
    """

    centre: Tensor
    axes: Tensor
    spread: Tensor
    mean: Tensor
    covariance: Tensor

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.rank = rank = min(width, rank)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("axes", torch.eye(width))
        self.register_buffer("spread", torch.ones(rank))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("covariance", torch.eye(rank))

    def fit(self, real: Moments) -> None:
        centre = real.first / real.count
        variances, axes = torch.linalg.eigh(real.second / real.count - centre.outer(centre))
        variances, axes = variances.flip(0).clamp(min=0) + 1e-12, axes.flip(1)
        # A single photo has no spread, so a little of the features' size counts as some.
        variances += 1e-6 * centre.square().mean()
        gains = (variances + 0.01 * variances.mean()) ** (-WHITENING / 2)
        gains /= (variances * gains**2).sum().sqrt()
        self.centre.copy_(centre.float())
        self.axes.copy_((axes * gains).float())
        self.spread.copy_((variances.sqrt() * gains)[: self.rank].float())
        self.covariance.copy_(self.spread.square().diag())

    def forward(self, rows: Tensor, pictures: int) -> Tensor:
        """`rows` are the features of so many pictures: one row for each, or for each patch."""
        with float32(rows):
            points = (rows.float() - self.centre) @ self.axes
            target = self._transported(points.detach(), pictures)
            return ((points - target).square().sum(1).mean() + 1e-3).sqrt()

    def _transported(self, points: Tensor, pictures: int) -> Tensor:
        self.mean.lerp_(points.mean(0), 1 - 0.5 ** (pictures / MEAN_HALFLIFE))
        leading, rest = (points - self.mean).tensor_split([self.rank], 1)
        halflife = COVARIANCE_HALFLIFE if len(points) == pictures else MEAN_HALFLIFE
        self.covariance.lerp_(leading.T @ leading / len(points), 1 - 0.5 ** (pictures / halflife))

        shrunk = self.covariance.lerp(self.spread.square().diag(), SHRINKAGE)
        spreads = self.spread.outer(self.spread)
        return torch.cat([leading @ (spreads * inverse_root(spreads * shrunk)), rest], 1)
