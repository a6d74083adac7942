"""Validation metrics shared by the baseline recipes."""

from collections.abc import Callable, Sequence
from statistics import fmean

import torch
from torch import Tensor

from trgan.baselines.teacher import distance, gram


def compute_distance_ratio(predicted: Tensor, targets: Tensor) -> float:
    """Return the mean distance to the matching target over the mean distance to all `targets`.

    The ratio is 0 for exact predictions, and 1 for predictions independent of their targets.
    """
    distances = torch.cdist(predicted.flatten(1).float().cpu(), targets.flatten(1).float().cpu())
    return (distances.diagonal().mean() / distances.mean().clamp(min=1e-9)).item()


def compute_detail_ratio(predicted: Tensor, target: Tensor) -> float:
    """Return the mean absolute horizontal gradient of `predicted` over that of `target`."""
    predicted_detail, target_detail = (
        images.diff(dim=-1).abs().mean().item() for images in (predicted, target)
    )
    return predicted_detail / max(target_detail, 1e-9)


def compute_style_metrics(
    extract_features: Callable[[Tensor], list[Tensor]],
    stylized: Sequence[Tensor],
    style_images: Tensor,
) -> dict[str, float]:
    """Compare the Gram matrices of stylized images with those of the style images.

    Args:
        extract_features: Maps a batch of images to a list of feature maps.
        stylized: One batch (batch, 3, height, width) per style, all of the same content images.
        style_images: (styles, 3, height, width).

    Returns:
        "style loss", the mean error against the requested style, and "style gap", that error
        over the mean error of all outputs. The gap is 1 if the output ignores the style.
    """
    target_grams = [list(map(gram, extract_features(style[None]))) for style in style_images]
    output_grams = [list(map(gram, extract_features(batch.clamp(0, 1)))) for batch in stylized]
    losses = torch.tensor(
        [
            [fmean(map(float, map(distance, output, target))) for target in target_grams]
            for output in output_grams
        ]
    )
    ratio = (losses.diagonal() / losses.mean(0).clamp(min=1e-9)).mean()
    return {"style loss": losses.diagonal().mean().item(), "style gap": ratio.item()}


def summarize_validation_losses(losses: dict[str, Tensor]) -> dict[str, float]:
    """Return the sum of `losses`, followed by each term, under their log field names."""
    terms = {f"held-out {name}": loss.item() for name, loss in losses.items()}
    return {"held-out loss": sum(terms.values()), **terms}
