"""DiscoGAN (Kim et al. 2017): cycle consistency with discriminator feature matching."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt
from torch import Tensor, nn

from trgan.baselines import Translator
from trgan.training.recipes import Batch, Data, Losses, Share, adam
from trgan.training.recipes.baselines.discriminators import PatchDiscriminator
from trgan.training.recipes.baselines.unpaired import UnpairedConfig, UnpairedRecipe
from trgan.training.recipes.critics import log_losses


class DiscoGANConfig(UnpairedConfig):
    trains = Translator

    recipe: Literal["discovery"]
    matching_share: Share = 0.9  # weight of feature matching; the adversarial loss has 1 minus this
    cycle_share: Share = 0.5  # weight of the cycle loss; the other terms have 1 minus this
    first_cycle_share: Share = 0.01
    curriculum: NonNegativeInt = 10_000  # number of images trained with `first_cycle_share`


class DiscoGANRecipe(UnpairedRecipe[Translator, DiscoGANConfig]):
    settings = DiscoGANConfig

    def __init__(self, model: Translator, stage: DiscoGANConfig, data: Data) -> None:
        super().__init__(model, stage, data)
        self.discriminators = nn.ModuleList(
            PatchDiscriminator(3, stage.critic_width, depth=4) for _ in self.train_domains
        )
        self.students = {
            "translators": adam(model.networks, stage.lr),
            "critics": adam(self.discriminators, stage.lr),
        }

    def batch(self, count: int, seen: int) -> Batch:
        stage = self.stage
        cycle_weight = stage.first_cycle_share if seen < stage.curriculum else stage.cycle_share
        return super().batch(count, seen) | {"cycle_weight": torch.tensor([cycle_weight])}

    def compute_direction_losses(
        self, direction: int, source: Tensor, target: Tensor, batch: Batch
    ) -> Losses:
        cycle_weight, matching_weight = batch["cycle_weight"][0], self.stage.matching_share
        fake = self.model.translate(source, direction)
        cycled = self.model.translate(fake, 1 - direction)
        discriminator = self.discriminators[direction]
        assert isinstance(discriminator, PatchDiscriminator)
        _, *real_features, real_logits = discriminator.forward_features(target)
        _, *fake_features, fake_logits = discriminator.forward_features(fake)
        # Averaging over patches gives one logit per image.
        generator_loss, discriminator_loss = log_losses(
            real_logits.mean((2, 3)), fake_logits.mean((2, 3))
        )
        layers = zip(fake_features, real_features, strict=True)
        matching_loss = torch.stack(
            [F.mse_loss(a.mean(0), b.mean(0).detach()) for a, b in layers]
        ).sum()
        return {
            "translators": {
                "adversarial": (1 - cycle_weight) * (1 - matching_weight) * generator_loss,
                "matching": (1 - cycle_weight) * matching_weight * matching_loss,
                "cycle": cycle_weight * F.mse_loss(cycled.float(), source),
            },
            "critics": {"critic": discriminator_loss / 2},
        }
