"""StyleBank (Chen et al. 2017): a filter bank per style, and an identity loss without the banks."""

from typing import Literal

import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor

from trgan.baselines import StyleBank
from trgan.training.recipes import Data, adam
from trgan.training.recipes.baselines.crops import sample_validation_crops
from trgan.training.recipes.baselines.johnson import FixedStyleConfig, FixedStyleRecipe
from trgan.training.recipes.baselines.metrics import compute_style_metrics


class StyleBankConfig(FixedStyleConfig):
    trains = StyleBank

    recipe: Literal["banking"]
    identity_weight: NonNegativeFloat = 10.0


class StyleBankRecipe(FixedStyleRecipe[StyleBank, StyleBankConfig]):
    settings = StyleBankConfig

    def __init__(self, model: StyleBank, stage: StyleBankConfig, data: Data) -> None:
        super().__init__(model, stage, data)
        self.students = {"stylist": adam(model, stage.lr, 0.9)}

    def compute_loss_terms(self, model: StyleBank, images: Tensor) -> dict[str, Tensor]:
        identity_loss = F.mse_loss(model.network(images).float(), images)
        terms = super().compute_loss_terms(model, images)
        return terms | {"identity": self.stage.identity_weight * identity_loss}

    def score(self, model: StyleBank) -> dict[str, float]:
        images = sample_validation_crops(self.data.held_out, 4, self.stage.size)
        stylized = [model.translate(images, index) for index in range(len(self.style_images))]
        return compute_style_metrics(self.feature_extractor, stylized, self.style_images)
