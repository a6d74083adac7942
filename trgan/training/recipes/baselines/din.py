"""Dynamic instance normalization (Jing et al. 2020): a style loss on feature means and stds."""

from typing import Literal

from torch import Tensor

from trgan.baselines import DIN
from trgan.baselines.stylists import moments
from trgan.baselines.teacher import distance
from trgan.training.recipes.baselines.arbitrary_style import (
    ArbitraryStyleConfig,
    ArbitraryStyleRecipe,
)


class DINConfig(ArbitraryStyleConfig):
    trains = DIN

    recipe: Literal["dynamic"]


class DINRecipe(ArbitraryStyleRecipe[DIN]):
    settings = DINConfig

    def compute_style_loss(self, features: Tensor, target_features: Tensor) -> Tensor:
        return distance(moments(features), moments(target_features))
