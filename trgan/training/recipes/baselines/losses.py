"""Adversarial, reconstruction and regularization losses. Images are in [0, 1]."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan.baselines.teacher import overshoot


def compute_lsgan_losses(real_logits: Tensor, fake_logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the least-squares generator and discriminator losses (Mao et al. 2017)."""
    real_logits, fake_logits = real_logits.float(), fake_logits.float()
    generator_loss = (fake_logits - 1).square().mean()
    return generator_loss, (real_logits - 1).square().mean() + fake_logits.square().mean()


def compute_wgan_losses(real_logits: Tensor, fake_logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the Wasserstein generator and discriminator losses (Arjovsky et al. 2017).

    The discriminator's loss is unbounded unless `compute_gradient_penalty` is added to it.
    """
    return -fake_logits.mean(), fake_logits.mean() - real_logits.mean()


def compute_gradient_penalty(
    discriminator: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor
) -> Tensor:
    """Return the WGAN-GP penalty at random blends of `real` and `fake` (Gulrajani et al. 2017)."""
    weights = torch.rand(len(real), 1, 1, 1, device=real.device)
    blends = real.lerp(fake.detach().float(), weights).requires_grad_()
    (gradient,) = torch.autograd.grad(discriminator(blends).sum(), blends, create_graph=True)
    # Halving gives the gradient norm with respect to pixels in [-1, 1].
    return (gradient.flatten(1).norm(dim=1) / 2 - 1).square().mean()


def compute_pixel_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Return the L1 loss rescaled to pixels in [-1, 1], which the published loss weights assume."""
    return 2 * F.l1_loss(predicted.float(), target.float())


def compute_feature_matching_loss(features: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
    """Return the L1 loss between `features` and the detached `targets`, averaged over layers."""
    layers = zip(features, targets, strict=True)
    return torch.stack([F.l1_loss(a.float(), b.detach().float()) for a, b in layers]).mean()


def compute_image_regularizers(images: Tensor, tv_weight: float) -> dict[str, Tensor]:
    """Return the weighted total variation and the penalty on values outside [0, 1]."""
    total_variation = images.diff(dim=2).abs().mean() + images.diff(dim=3).abs().mean()
    return {"tv": tv_weight * total_variation, "range": overshoot(images)}
