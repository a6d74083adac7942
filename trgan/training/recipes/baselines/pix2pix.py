"""Translation on aligned pairs: supervised regression, or pix2pix if `adversarial_weight` > 0.

Equation numbers refer to the survey cited in `docs/survey.md`.
"""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from PIL import Image
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from trgan.baselines import Translator
from trgan.hub import HubModel
from trgan.training.data import augment
from trgan.training.data.pictures import Pictures
from trgan.training.metrics import scores, sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, Stage, adam, float32
from trgan.training.recipes.baselines.metrics import compute_detail_ratio
from trgan.training.recipes.critics import Patches, log_losses


def split_pairs(pairs: Tensor, input_half: str) -> tuple[Tensor, Tensor]:
    """Split side-by-side `pairs` (batch, 3, height, 2 * width) into source and target images."""
    left, right = pairs.chunk(2, 3)
    return (left, right) if input_half == "left" else (right, left)


def sample_pair_batch(dataset: Pictures, count: int) -> Batch:
    """Sample `count` uint8 side-by-side pairs, and one crop box per pair."""
    boxes = augment.boxes(count, (0.85, 1), (0.85, 1))
    return {"pairs": dataset.raw(dataset.draw(count)), "boxes": boxes}


class PairedConfig(Stage):
    across = 2

    input_half: Literal["left", "right"] = "right"  # the other half of each image is the target
    critic_width: PositiveInt = 16


class Pix2PixConfig(PairedConfig):
    trains = Translator

    recipe: Literal["pairs"]
    l1_weight: NonNegativeFloat = 10.0
    adversarial_weight: NonNegativeFloat = 0.0

    def fault(self, model: HubModel, earlier: Sequence[Stage]) -> str | None:
        if self.adversarial_weight and model.config["palette"]:
            return (
                f"has adversarial_weight = {self.adversarial_weight}, but the discriminator does "
                "not support class labels: remove the palette, or set adversarial_weight = 0"
            )
        if (style_count := len(model.config["styles"])) > 1:
            return f"requires a translator with one style, but the model has {style_count}"
        return None


class Pix2PixRecipe(Recipe[Translator]):
    settings = Pix2PixConfig

    def __init__(self, model: Translator, stage: Pix2PixConfig, data: Data) -> None:
        self.model, self.stage, self.data, self.size = model, stage, data, model.config["size"]
        self.students = {"translator": adam(model.networks, stage.lr)}
        if stage.adversarial_weight:
            self.students["critic"] = adam(Patches(6, stage.critic_width), stage.lr)

    def batch(self, count: int, seen: int) -> Batch:
        return sample_pair_batch(self.data.train, count)

    def losses(self, batch: Batch) -> Losses:
        model, stage, boxes = self.model, self.stage, batch["boxes"]
        source, target = split_pairs(batch["pairs"] / 255, stage.input_half)
        source = augment.crop(source, boxes, self.size)
        predicted = model.networks[0](source).float()
        if len(model.colours):
            # Nearest-neighbor sampling: interpolated palette colors can match a third class.
            with float32(target):
                labels = model.classes(augment.crop(target, boxes, self.size, "nearest"))
            return {"translator": {"classes": F.cross_entropy(2 * predicted, labels)}}

        target = augment.crop(target, boxes, self.size)
        pixel_loss = stage.l1_weight * 2 * F.l1_loss(predicted, target)  # equation 3
        losses = {"translator": {"pixels": pixel_loss}}
        if stage.adversarial_weight:  # equations 2, 4 and 5
            discriminator = self.students["critic"].network
            real, fake = (torch.cat([source, images], 1) for images in (target, predicted))
            generator_loss, discriminator_loss = log_losses(*map(discriminator, (real, fake)))
            losses["translator"]["adversarial"] = stage.adversarial_weight * generator_loss
            losses["critic"] = {"critic": discriminator_loss}
        return losses

    def score(self, model: Translator) -> dict[str, float]:
        _, target, predicted = predict_pairs(model, self.data.held_out, self.stage.input_half, 40)
        return compute_paired_metrics(model, target, predicted)

    def sheet(self, model: Translator) -> Image.Image:
        rows = predict_pairs(model, self.data.held_out, self.stage.input_half, 6)
        return sheets.rows(rows, 192, ["input", "truth", "output"])


@torch.no_grad()
def predict_pairs(
    model: Translator, dataset: Pictures, input_half: str, max_count: int | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Run `model` on aligned pairs, with a batch size of 1.

    Args:
        model: The translator.
        dataset: Images that each hold an aligned pair side by side.
        input_half: The half that is the input, "left" or "right".
        max_count: The maximum number of pairs, or None for all.

    Returns:
        The source, target and predicted images, each (count, 3, size, size) in [0, 1].
    """
    size, class_count = model.config["size"], len(model.colours)
    source, target = split_pairs(dataset[dataset.loose().stills[:max_count]], input_half)
    source = augment.shrink(source, size)
    target = F.interpolate(target, size) if class_count else augment.shrink(target, size)
    return source, target, torch.cat([model.translate(x[None]).clamp(0, 1) for x in source])


def compute_paired_metrics(
    model: Translator, target: Tensor, predicted: Tensor
) -> dict[str, float]:
    """Return segmentation metrics if `model` has a palette, and pixel errors otherwise."""
    if len(model.colours):
        target_labels, predicted_labels = (
            torch.cat([model.classes(x[None]) for x in images]) for images in (target, predicted)
        )
        return scores.segmentation(target_labels, predicted_labels, len(model.colours))
    residual = 2 * (predicted - target)  # the survey reports errors for pixels in [-1, 1]
    return {
        "L1 loss": residual.abs().mean().item(),
        "per-pixel loss": residual.square().mean().item(),
        "detail": compute_detail_ratio(predicted, target),
    }
