"""What ties a generated scene to its codes, whichever recipe trains the generator."""

import torch
from torch import Tensor

from trgan.networks import codes
from trgan.networks.regions.latents import Prior
from trgan.training.teachers.clusters import kmeans

NOISE = 0.45  # mixed into a photo's z, so that photos' z fill the normal distribution


def noisy(z: Tensor) -> Tensor:
    return (1 - NOISE**2) ** 0.5 * z + NOISE * torch.randn_like(z)


def overshoot(drawn: Tensor) -> Tensor:
    return 10 * (drawn - drawn.clamp(-0.02, 1.02)).square().mean()


def code_error(unshaded: Tensor, masks: Tensor, t: Tensor) -> Tensor:
    """How far the drawn codes are from the asked ones, each region counting by its size.

    This is the paper's mutual information (equation 3).
    """
    measured = codes.measure(unshaded, masks.detach())
    missed = (measured - t)[:, codes.LOOK].square()
    shading = measured[:, codes.FRAME].square().mean()  # that is for `shade` alone to add
    if unshaded.shape[2] < codes.MEASURED_AT:
        missed = missed[:, 2:]  # texture and contrast need the pixels that are still to come
    drawn = masks.mean((2, 3))
    cover = ((drawn + 1e-3).sqrt() - (codes.shares(t) + 1e-3).sqrt()).square().sum(1)
    return (missed.mean(1) * drawn.detach()).sum(1).mean() + cover.mean() + 0.3 * shading


@torch.no_grad()
def fit_prior(prior: Prior, t: Tensor) -> None:
    """To the codes of real photos."""
    # Clusters by cover first, since a Gaussian cannot say "either a lake or none".
    weighted = torch.cat([2 * t[:, codes.COVER], 0.5 * t[:, codes.LOOK].flatten(1)], 1)
    _, nearest = kmeans(weighted, len(prior.weights))
    for k in range(len(prior.weights)):
        members = t[nearest == k].flatten(1).cpu().double()
        prior.weights[k] = len(members)
        if len(members):
            covariance = members.T.cov(correction=0) + 1e-4 * torch.eye(members.shape[1])
            prior.means[k] = members.mean(0).float()  # MPS has no doubles
            prior.factors[k] = torch.linalg.cholesky(covariance).float()
