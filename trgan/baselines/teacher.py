"""A frozen timm feature extractor, and the perceptual losses computed from it."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from trgan.errors import TrGANError
from trgan.networks.filters import to_pixels
from trgan.utils.extras import require

if TYPE_CHECKING:
    from timm.models import FeatureListNet


def frozen(network: nn.Module) -> nn.Module:
    """Fold BatchNorm into the convolutions, and use the channels-last memory format."""
    from torch.fx.experimental.optimization import fuse

    network = network.eval()
    if any(type(layer) is nn.BatchNorm2d for layer in network.modules()):
        network = fuse(network)  # requires tracing, which fails on some other networks
    return network.requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def create(name: str, stages: Sequence[int], pretrained: bool) -> "FeatureListNet":
    require("timm", "train", f"The teacher {name}")
    import timm

    # Suppress the warning about unused weights of the removed classifier.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    try:
        network: FeatureListNet = timm.create_model(  # type: ignore[assignment]
            name, pretrained, features_only=True, out_indices=tuple(stages)
        )
    except OSError as error:
        raise TrGANError(
            f"Cannot download the weights of the teacher {name}: the Hub is out of reach or does "
            "not have them, and the cache has no copy."
        ) from error
    except (RuntimeError, LookupError) as error:
        raise TrGANError(
            f"Cannot get {len(stages)} stages of the teacher {name}: timm has no pretrained "
            "model of that name with so many stages."
        ) from error
    if _get_pretrained_config(network).get("fixed_input_size"):
        raise TrGANError(f"The teacher {name} takes pictures of one size only: name a ConvNet.")
    return network


def _get_pretrained_config(network: nn.Module) -> dict[str, object]:
    return vars(network)["pretrained_cfg"]


class Teacher(nn.Module):
    """A timm model's feature maps at the given stages, counted from 0."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, stages: Sequence[int] = (1, 2, 3)) -> None:
        super().__init__()
        network = create(name, stages, pretrained=True)
        self.channels: list[int] = network.feature_info.channels()
        for key in "mean", "std":
            self.register_buffer(
                key, torch.tensor(_get_pretrained_config(network)[key])[:, None, None]
            )
        self.network = frozen(network)

    def forward(self, images: Tensor) -> list[Tensor]:
        normalized = (images - self.mean) / self.std
        return self.network(normalized.contiguous(memory_format=torch.channels_last))


def gram(maps: Tensor) -> Tensor:
    """Return each image's Gram matrix (the survey's equation 14): (batch, channels, channels)."""
    points = to_pixels(maps.float())
    with torch.autocast(maps.device.type, enabled=False):  # the sums would overflow fp16
        return points.mT @ points / points.shape[1]


def distance(actual: Tensor, target: Tensor) -> Tensor:
    """Return the squared error relative to the target, so one weight suits every feature map."""
    error, magnitude = (
        x.flatten(1).square().mean(1) for x in (actual.float() - target, target.float())
    )
    return (error / (magnitude + 1e-8)).mean()


def overshoot(output: Tensor) -> Tensor:
    return 100 * (output - output.clamp(0, 1)).square().mean()


def guidance(
    output: Sequence[Tensor], content: Tensor, grams: Sequence[Tensor], weight: float
) -> dict[str, Tensor]:
    """Equation 16: the `content` of the deepest stage, and a style's `grams` at every stage."""
    style = [distance(gram(maps), target) for maps, target in zip(output, grams, strict=True)]
    return {"content": distance(output[-1], content), "style": weight * torch.stack(style).mean()}
