"""Three ways to give features (..., points, channels) the statistics of others.

On colours they are colour transfer, and on a network's features they are style transfer.
"""

import torch
from torch import Tensor

FLOOR = 1e-5  # added to every variance: a flat picture has none to divide by


def roots(matrix: Tensor, rounds: int = 30) -> tuple[Tensor, Tensor]:
    """A positive definite matrix's square root and its inverse, by Newton-Schulz.

    Unlike an eigendecomposition, this has a finite gradient where eigenvalues coincide.
    """
    eye = torch.eye(matrix.shape[-1]).to(matrix)
    scale = torch.linalg.matrix_norm(matrix, keepdim=True)
    root, inverse = matrix / scale, eye
    for _ in range(rounds):
        step = 1.5 * eye - 0.5 * inverse @ root
        root, inverse = root @ step, step @ inverse
    return root * scale.sqrt(), inverse / scale.sqrt()


def _moments(features: Tensor, floor: float) -> tuple[Tensor, Tensor]:
    """In double precision, or rounding could leave a covariance with negative eigenvalues."""
    mean = features.mean(-2, keepdim=True)
    centred = (features - mean).cpu().double()  # MPS has no doubles
    return mean, centred.mT @ centred / centred.shape[-2] + floor * torch.eye(mean.shape[-1]).to(
        centred
    )


def adain(content: Tensor, style: Tensor, floor: float = FLOOR) -> Tensor:
    """Match each channel's mean and spread (Huang and Belongie 2017)."""
    (own, mean), (wanted, wanted_mean) = (
        torch.var_mean(x, -2, correction=0, keepdim=True) for x in (content, style)
    )
    return torch.addcmul(wanted_mean, content - mean, ((wanted + floor) / (own + floor)).sqrt())


def modulate(maps: Tensor, affine: Tensor) -> Tensor:
    """Instance normalisation of maps, to the gains and shifts in `affine` (batch, 2 × channels).

    By hand, since `instance_norm` leaves the channels-last layout and is far slower for it.
    """
    gain, shift = affine[..., None, None].chunk(2, 1)
    centred = maps - maps.mean((2, 3), keepdim=True)
    scale = (centred.square().mean((2, 3), keepdim=True) + FLOOR).rsqrt()
    return torch.addcmul(shift, centred, (gain + 1) * scale)


def wct(content: Tensor, style: Tensor, floor: float = FLOOR) -> Tensor:
    """Whiten, and colour with the style's covariance (Li et al. 2017)."""
    (mean, own), (wanted_mean, wanted) = _moments(content, floor), _moments(style, floor)
    return (content - mean) @ (roots(own)[1] @ roots(wanted)[0]).to(content) + wanted_mean


def ost(content: Tensor, style: Tensor, floor: float = FLOOR) -> Tensor:
    """Match the covariance while moving every point least (Lu et al. 2019)."""
    (mean, own), (wanted_mean, wanted) = _moments(content, floor), _moments(style, floor)
    root, inverse = roots(own)
    matrix = inverse @ roots(root @ wanted @ root, 60)[0] @ inverse
    return (content - mean) @ matrix.to(content) + wanted_mean
