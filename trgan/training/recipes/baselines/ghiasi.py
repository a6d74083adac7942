"""Ghiasi et al. 2017: a style transfer network and a predictor of its normalization parameters."""

from typing import Literal

from torch import Tensor

from trgan.baselines import Ghiasi
from trgan.baselines.teacher import distance, gram
from trgan.training.recipes.baselines.arbitrary_style import (
    ArbitraryStyleConfig,
    ArbitraryStyleRecipe,
)


class GhiasiConfig(ArbitraryStyleConfig):
    trains = Ghiasi

    recipe: Literal["predicting"]


class GhiasiRecipe(ArbitraryStyleRecipe[Ghiasi]):
    settings = GhiasiConfig

    def compute_style_loss(self, features: Tensor, target_features: Tensor) -> Tensor:
        return distance(gram(features), gram(target_features))
