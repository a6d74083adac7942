"""Base recipe of arbitrary style transfer, with style augmentation and unseen validation styles."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import torch
from PIL import Image
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from trgan.baselines.stylists import STYLE_SIZE, AnyStyle
from trgan.baselines.teacher import distance
from trgan.training.data import augment
from trgan.training.metrics import sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, Share, Stage, Student
from trgan.training.recipes.baselines.crops import (
    extract_crops,
    sample_crop_batch,
    sample_validation_crops,
)
from trgan.training.recipes.baselines.losses import compute_image_regularizers
from trgan.training.recipes.baselines.metrics import compute_style_metrics

Model = TypeVar("Model", bound=AnyStyle)


class ArbitraryStyleConfig(Stage):
    needs_styles = True

    size: int = Field(64, ge=32)  # crop size in pixels
    style_weight: NonNegativeFloat = 3.0
    tv_weight: NonNegativeFloat = 1.0
    recoloured: Share = 0.7  # probability of color augmentation of a style image


class ArbitraryStyleRecipe(Recipe[Model]):
    """Subclasses implement `compute_style_loss`. Every fifth style image is for validation."""

    def __init__(self, model: Model, stage: ArbitraryStyleConfig, data: Data) -> None:
        assert data.styles
        self.model, self.stage, self.data = model, stage, data
        indices, validation_indices = data.styles.stills, data.styles.stills[4::5]
        train_indices = sorted(set(indices) - set(validation_indices))
        self.train_styles = replace(data.styles, stills=train_indices)
        self.validation_styles = augment.shrink(
            data.styles[(validation_indices or indices)[:8]], STYLE_SIZE
        )
        self.students = {"stylist": Student(model, stage.lr)}

    def compute_style_loss(self, features: Tensor, target_features: Tensor) -> Tensor:
        """Return the style loss of one layer's feature maps (batch, channels, height, width)."""
        raise NotImplementedError

    def batch(self, count: int, seen: int) -> Batch:
        styles = extract_crops(sample_crop_batch(self.train_styles, count), STYLE_SIZE)
        channel_shuffled = torch.stack([style[torch.randperm(3)] for style in styles])
        augmented = augment.colour_jitter(channel_shuffled, torch.ones(count))
        styles = styles.lerp(augmented, augment.chance(self.stage.recoloured, count, 1, 1, 1))
        return sample_crop_batch(self.data.train, count) | {"styles": styles}

    def losses(self, batch: Batch) -> Losses:
        model, stage = self.model, self.stage
        images, style_features = extract_crops(batch, stage.size), model.features(batch["styles"])
        stylized = model.paint(images, style_features).float()
        features = model.features(stylized)
        style_loss = torch.stack(
            list(map(self.compute_style_loss, features, style_features))
        ).mean()
        content_loss = distance(features[-1], model.features(images)[-1])
        terms = {"content": content_loss, "style": stage.style_weight * style_loss}
        return {"stylist": terms | compute_image_regularizers(stylized, stage.tv_weight)}

    def _apply_validation_styles(self, model: Model, images: Tensor) -> Sequence[Tensor]:
        """Return one stylized copy of `images` per validation style."""
        styles = [model.features(style[None]) for style in self.validation_styles]
        return [torch.cat([model.paint(x[None], style) for x in images]) for style in styles]

    def score(self, model: Model) -> dict[str, float]:
        images = sample_validation_crops(self.data.held_out, 16, self.stage.size)
        stylized = self._apply_validation_styles(model, images)
        return compute_style_metrics(model.features, stylized, self.validation_styles)

    def sheet(self, model: Model) -> Image.Image:
        images = sample_validation_crops(self.data.held_out, 5, sheets.CELL)
        stylized = zip(*self._apply_validation_styles(model, images), strict=True)
        rows = [[image, *row] for image, row in zip(images, stylized, strict=True)]
        header = [torch.ones_like(images[0]), *augment.shrink(self.validation_styles, sheets.CELL)]
        column_labels = ["photo", *sheets.numbered("style", len(self.validation_styles))]
        return sheets.rows([torch.stack(row) for row in [header, *rows]], across=column_labels)
