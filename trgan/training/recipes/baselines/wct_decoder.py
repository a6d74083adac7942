"""A decoder that inverts a frozen feature extractor (Li et al. 2017). It needs no style images."""

from typing import Literal

import torch
import torch.nn.functional as F
from PIL import Image
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from trgan.baselines import Autoencoder
from trgan.baselines.teacher import distance
from trgan.training.data import augment
from trgan.training.metrics import sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, Stage, adam
from trgan.training.recipes.baselines.crops import (
    extract_crops,
    sample_crop_batch,
    sample_validation_crops,
)
from trgan.training.recipes.baselines.metrics import summarize_validation_losses


class WCTDecoderConfig(Stage):
    trains = Autoencoder

    recipe: Literal["decoding"]
    size: int = Field(128, ge=32)  # crop size in pixels
    perceptual_weight: NonNegativeFloat = 0.1


class WCTDecoderRecipe(Recipe[Autoencoder]):
    settings = WCTDecoderConfig

    def __init__(self, model: Autoencoder, stage: WCTDecoderConfig, data: Data) -> None:
        self.model, self.stage, self.data = model, stage, data
        self.students = {"decoder": adam(model.decoder, stage.lr, 0.9)}

    def _compute_loss_terms(self, model: Autoencoder, images: Tensor) -> dict[str, Tensor]:
        features = model.features(images)[-1]
        reconstructed = model.decode(features, images)
        feature_loss = distance(model.features(reconstructed)[-1], features)
        return {
            "pixels": F.l1_loss(reconstructed, images),
            "perceptual": self.stage.perceptual_weight * feature_loss,
        }

    def batch(self, count: int, seen: int) -> Batch:
        return sample_crop_batch(self.data.train, count) | {"jitter": 1.5 * torch.rand(count)}

    def losses(self, batch: Batch) -> Losses:
        # Color jitter covers the colors that occur in style images and not in the training set.
        images = augment.colour_jitter(extract_crops(batch, self.stage.size), batch["jitter"])
        return {"decoder": self._compute_loss_terms(self.model, images)}

    def score(self, model: Autoencoder) -> dict[str, float]:
        images = sample_validation_crops(self.data.held_out, 16, self.stage.size)
        return summarize_validation_losses(self._compute_loss_terms(model, images))

    def sheet(self, model: Autoencoder) -> Image.Image:
        """Render rows of inputs, reconstructions, and transfers of the last input's style."""
        dataset = self.data.held_out
        images = [dataset.image(index) for index in dataset.draw(6)]
        outputs = [
            [model.transform(image, images[-1], strength, size=192) for image in images]
            for strength in (0, 1)
        ]
        return sheets.tiles(
            [images, *outputs], 192, ["photo", "decoded", "in the last one's style"]
        )
