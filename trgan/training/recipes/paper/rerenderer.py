"""The paper's rerenderer, trained from scratch against a frozen generator (section IV-C).

The generator renders each z with two codes t. The rerenderer maps one image of the pair to the
other, conditioned only on the target's color and feature statistics.
"""

from collections.abc import Sequence
from typing import Literal

import torch
from PIL import Image
from torch import Tensor

from trgan import TrGAN
from trgan.hub import HubModel
from trgan.networks.paper.rerenderer import SIDE
from trgan.networks.resampling import resize
from trgan.training.metrics import scores, sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, Stage, adam


class PaperRerendererConfig(Stage):
    design = "paper"

    recipe: Literal["rerendering"]

    def fault(self, model: HubModel, earlier: Sequence[Stage]) -> str | None:
        if not model.config["regions"]:
            return "requires transformation codes, but dims is 0: add --stages growing"
        return None


class PaperRerendererRecipe(Recipe[TrGAN]):
    settings = PaperRerendererConfig

    def __init__(self, model: TrGAN, stage: PaperRerendererConfig, data: Data) -> None:
        self.model, self.level_count = model, int(model.generator.levels)
        self.students = {"rerenderer": adam(model.rerenderer, stage.lr, 0.9)}
        self.teachers = {"generator": model.generator}
        self.validation_pairs = scores.frame_pairs(data.held_out, most=60)

    def batch(self, count: int, seen: int) -> Batch:
        return {"z": torch.randn(-(-count // 2), self.model.generator.latent)}

    def losses(self, batch: Batch) -> Losses:
        generator, pair_count = self.model.generator, len(batch["z"])
        with torch.no_grad():
            t = self.model.prior(2 * pair_count)
            features = generator.features(batch["z"].repeat(2, 1), t, self.level_count)
            target = _downsample_and_clamp(generator.paint(features).float())
        source = target.roll(pair_count, 0)  # the image with the same z and the other t
        predicted = self.model.rerenderer(source, features, target)
        return {"rerenderer": {"pixels": (predicted - target).abs().mean()}}

    def score(self, model: TrGAN) -> dict[str, float]:
        return {"edit error": scores.edit_error(scores.by_regions(model), self.validation_pairs)}

    def sheet(self, model: TrGAN) -> Image.Image:
        pairs = self.validation_pairs[:: max(1, len(self.validation_pairs) // 6)][:6]
        return sheets.edits(model, pairs, [pair.before for pair in pairs])


def _downsample_and_clamp(images: Tensor) -> Tensor:
    return resize(images, min(SIDE, images.shape[2])).clamp(0, 1)
