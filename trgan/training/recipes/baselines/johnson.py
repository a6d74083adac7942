"""Johnson et al. 2016: feed-forward style transfer with perceptual losses, for fixed styles."""

from collections.abc import Sequence
from typing import Generic, Literal, TypeVar

import torch
from PIL import Image
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from trgan.baselines import Stylist
from trgan.baselines.teacher import Teacher, gram, guidance
from trgan.baselines.translators import Conditioned
from trgan.hub import HubModel
from trgan.training.data import augment
from trgan.training.metrics import sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, Stage, Student
from trgan.training.recipes.baselines.crops import (
    extract_crops,
    sample_crop_batch,
    sample_validation_crops,
)
from trgan.training.recipes.baselines.losses import compute_image_regularizers
from trgan.training.recipes.baselines.metrics import summarize_validation_losses
from trgan.training.recipes.stage import timm_fault


class FixedStyleConfig(Stage):
    needs_styles = True

    teacher: str  # timm model name of the feature extractor
    depth: int = Field(4, ge=1, le=5)  # number of feature extractor stages
    size: int = Field(128, ge=32)  # crop size in pixels
    style_size: int = Field(256, ge=32)
    style_weight: NonNegativeFloat = 10.0
    tv_weight: NonNegativeFloat = 1.0

    def fault(self, model: HubModel, earlier: Sequence[Stage]) -> str | None:
        return timm_fault(self.teacher)


Model = TypeVar("Model", bound=Conditioned)
Config = TypeVar("Config", bound=FixedStyleConfig)


class FixedStyleRecipe(Recipe[Model], Generic[Model, Config]):
    """Base recipe of networks that are conditioned on a style index."""

    def __init__(self, model: Model, stage: Config, data: Data) -> None:
        assert data.styles
        self.model, self.stage, self.data = model, stage, data
        self.feature_extractor = Teacher(stage.teacher, range(stage.depth)).to(model.device)
        self.style_images = augment.shrink(data.styles[data.styles.stills], stage.style_size)
        grams_by_style = [
            list(map(gram, self.feature_extractor(style[None]))) for style in self.style_images
        ]
        self.grams_by_layer = [torch.cat(grams) for grams in zip(*grams_by_style, strict=True)]
        self.teachers = {"features": self.feature_extractor}
        self.students = {"stylist": Student(model, stage.lr)}

    def compute_loss_terms(self, model: Model, images: Tensor) -> dict[str, Tensor]:
        """Return the weighted loss terms, with a random style for each of `images`."""
        style_indices = torch.randint(len(self.style_images), (len(images),), device=images.device)
        stylized = model.towards(images, style_indices).float()
        target_grams = [grams[style_indices] for grams in self.grams_by_layer]
        features = self.feature_extractor(stylized)
        content_features = self.feature_extractor(images)[-1]
        terms = guidance(features, content_features, target_grams, self.stage.style_weight)
        return terms | compute_image_regularizers(stylized, self.stage.tv_weight)

    def batch(self, count: int, seen: int) -> Batch:
        return sample_crop_batch(self.data.train, count)

    def losses(self, batch: Batch) -> Losses:
        return {
            "stylist": self.compute_loss_terms(self.model, extract_crops(batch, self.stage.size))
        }

    def score(self, model: Model) -> dict[str, float]:
        images = sample_validation_crops(self.data.held_out, 16, self.stage.size)
        return summarize_validation_losses(self.compute_loss_terms(model, images))

    def sheet(self, model: Model) -> Image.Image:
        images = sample_validation_crops(self.data.held_out, 3, 192)
        style_indices = torch.arange(len(self.style_images), device=self.style_images.device)[:12]
        stylized = [
            model.towards(image.expand(len(style_indices), -1, -1, -1), style_indices)
            for image in images
        ]
        row_labels = ["style", *sheets.numbered("photo", 3)]
        return sheets.rows([self.style_images[style_indices], *stylized], 192, row_labels)


class JohnsonConfig(FixedStyleConfig):
    trains = Stylist

    recipe: Literal["styles"]


class JohnsonRecipe(FixedStyleRecipe[Stylist, JohnsonConfig]):
    settings = JohnsonConfig
