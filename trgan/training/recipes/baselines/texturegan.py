"""TextureGAN (Xian et al. 2018): structure and texture losses on lightness, and a chroma loss."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from PIL import Image
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from trgan.baselines import TextureGAN
from trgan.baselines.paired import PATCH
from trgan.baselines.teacher import Teacher, distance, gram
from trgan.hub import HubModel
from trgan.training.data import augment
from trgan.training.metrics import sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, Stage, adam
from trgan.training.recipes.baselines.discriminators import PatchDiscriminator
from trgan.training.recipes.baselines.losses import compute_lsgan_losses, compute_pixel_loss
from trgan.training.recipes.baselines.metrics import compute_distance_ratio
from trgan.training.recipes.baselines.pix2pix import PairedConfig, sample_pair_batch, split_pairs
from trgan.training.recipes.stage import timm_fault


class TextureGANConfig(PairedConfig):
    trains = TextureGAN

    recipe: Literal["texturing"]
    teacher: str  # timm model name of the feature extractor
    perceptual_weight: NonNegativeFloat = 5.0
    lightness_weight: NonNegativeFloat = 20.0
    colour_weight: NonNegativeFloat = 40.0
    style_weight: NonNegativeFloat = 0.05  # weight of the local Gram matrix loss
    local_weight: NonNegativeFloat = 1.0  # weight of the local adversarial loss

    def fault(self, model: HubModel, earlier: Sequence[Stage]) -> str | None:
        return timm_fault(self.teacher)


def _to_grayscale(images: Tensor) -> Tensor:
    return images.mean(1, keepdim=True)


class TextureGANRecipe(Recipe[TextureGAN]):
    settings = TextureGANConfig

    def __init__(self, model: TextureGAN, stage: TextureGANConfig, data: Data) -> None:
        self.model, self.stage, self.data, self.size = model, stage, data, model.config["size"]
        self.feature_extractor = Teacher(stage.teacher, range(3))
        self.discriminator = PatchDiscriminator(1, stage.critic_width)
        self.local_discriminator = PatchDiscriminator(2, stage.critic_width)
        self.teachers = {"features": self.feature_extractor}
        self.students = {
            "generator": adam(model, stage.lr),
            "critics": adam(
                nn.ModuleList([self.discriminator, self.local_discriminator]), stage.lr
            ),
        }

    def _crop_patches(self, images: Tensor, boxes: Tensor | None = None) -> Tensor:
        """Crop one patch per image at `boxes`, or at the center if `boxes` is None."""
        patch_size, margin = self.model.side, (self.size - self.model.side) // 2
        if boxes is None:
            return images[..., margin : margin + patch_size, margin : margin + patch_size]
        return augment.crop(images, boxes, patch_size, "nearest")

    def batch(self, count: int, seen: int) -> Batch:
        patch_boxes = augment.boxes(count, (PATCH, PATCH), (PATCH, PATCH), mirrored=0)
        return sample_pair_batch(self.data.train, count) | {"patch_boxes": patch_boxes}

    def losses(self, batch: Batch) -> Losses:
        stage, pairs = self.stage, split_pairs(batch["pairs"] / 255, self.stage.input_half)
        source, target = (augment.crop(images, batch["boxes"], self.size) for images in pairs)
        predicted = self.model.fill(source, self._crop_patches(target)).float()
        real, fake = _to_grayscale(target), _to_grayscale(predicted)
        generator_loss, discriminator_loss = compute_lsgan_losses(
            *map(self.discriminator, (real, fake))
        )
        perceptual_loss = distance(
            self.feature_extractor(fake)[-1], self.feature_extractor(real)[-1]
        )

        # The local texture loss compares a random patch of the output with the input patch.
        input_patch = self._crop_patches(real)
        real_patch, fake_patch = (self._crop_patches(x, batch["patch_boxes"]) for x in (real, fake))
        local_generator_loss, local_discriminator_loss = compute_lsgan_losses(
            self.local_discriminator(torch.cat([input_patch, real_patch], 1)),
            self.local_discriminator(torch.cat([input_patch, fake_patch], 1)),
        )
        grams = (map(gram, self.feature_extractor(x)) for x in (fake_patch, input_patch))
        style_loss = torch.stack(list(map(distance, *grams))).mean()
        return {
            "generator": {
                "adversarial": generator_loss,
                "perceptual": stage.perceptual_weight * perceptual_loss,
                "lightness": stage.lightness_weight * F.mse_loss(fake, real),
                "colour": stage.colour_weight * F.mse_loss(predicted - fake, target - real),
                "local adversarial": stage.local_weight * local_generator_loss,
                "local style": stage.style_weight * style_loss,
            },
            "critics": {"critic": discriminator_loss, "local critic": local_discriminator_loss},
        }

    def _load_validation_pairs(self, max_count: int) -> list[Tensor]:
        pairs = self.data.held_out[self.data.held_out.loose().stills[:max_count]]
        return [augment.shrink(x, self.size) for x in split_pairs(pairs, self.stage.input_half)]

    def score(self, model: TextureGAN) -> dict[str, float]:
        """Return the L1 loss with the target's patch, and the color match to a swapped patch."""
        source, target = self._load_validation_pairs(40)
        target_patches = self._crop_patches(target)
        swapped_patches = self._crop_patches(target.roll(1, 0))
        outside_mask = 2 - 2 * model.lay(swapped_patches, source)[:, 3:]
        swapped_outputs = model.fill(source, swapped_patches).clamp(0, 1)
        mean_colors = (swapped_outputs * outside_mask).sum((2, 3)) / outside_mask.sum((2, 3))
        predicted = model.fill(source, target_patches).clamp(0, 1)
        return {
            "L1 loss": compute_pixel_loss(predicted, target).item(),
            "patch gap": compute_distance_ratio(mean_colors, swapped_patches.mean((2, 3))),
        }

    def sheet(self, model: TextureGAN) -> Image.Image:
        source, target = self._load_validation_pairs(6)
        patches = self._crop_patches(target)
        outputs = [model.fill(image.expand_as(source), patches) for image in source[:3]]
        row_labels = ["photo", "its patch", *sheets.numbered("sketch", len(outputs))]
        return sheets.rows([target, model.lay(patches, target)[:, :3], *outputs], down=row_labels)
