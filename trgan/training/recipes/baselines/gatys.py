"""Gatys et al. 2016: optimizes one image, for the first content image and the first style image."""

from typing import Literal

import torch
from PIL import Image

from trgan.baselines import Gatys
from trgan.training.data import augment
from trgan.training.metrics import sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, Stage, adam


class GatysConfig(Stage):
    trains, needs_styles = Gatys, True

    recipe: Literal["painting"]


class GatysRecipe(Recipe[Gatys]):
    settings = GatysConfig

    def __init__(self, model: Gatys, stage: GatysConfig, data: Data) -> None:
        assert data.styles
        self.output_image, size = model.canvas[0], model.config["size"]
        self.content_image = augment.shrink(data.train[[0]], size)
        self.style_image = augment.shrink(data.styles[[0]], size)
        self.objective = model.objective(self.content_image, self.style_image)
        self.students = {"canvas": adam(model.canvas, stage.lr, 0.9)}

    def batch(self, count: int, seen: int) -> Batch:
        return {}

    def losses(self, batch: Batch) -> Losses:
        return {"canvas": self.objective(self.output_image)}

    def score(self, model: Gatys) -> dict[str, float]:
        return {"loss": sum(loss.item() for loss in self.objective(model.canvas[0]).values())}

    def sheet(self, model: Gatys) -> Image.Image:
        return sheets.rows(
            [torch.cat([self.content_image, self.style_image, model.canvas[0]])],
            model.config["size"],
            across=["photo", "style", "painting"],
        )
