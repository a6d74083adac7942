"""DualGAN (Yi et al. 2017): two cycle-consistent U-Nets with Wasserstein discriminators."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from trgan.baselines import DualGAN
from trgan.training.recipes import Batch, Data, Losses, adam
from trgan.training.recipes.baselines.discriminators import PatchDiscriminator
from trgan.training.recipes.baselines.losses import (
    compute_gradient_penalty,
    compute_pixel_loss,
    compute_wgan_losses,
)
from trgan.training.recipes.baselines.unpaired import UnpairedConfig, UnpairedRecipe


class DualGANConfig(UnpairedConfig):
    trains = DualGAN

    recipe: Literal["dual"]
    cycle_weight: NonNegativeFloat = 20.0
    penalty_weight: NonNegativeFloat = 10.0
    critic_pace: PositiveFloat = 2.0  # discriminator learning rate, as a multiple of `lr`


class DualGANRecipe(UnpairedRecipe[DualGAN, DualGANConfig]):
    settings = DualGANConfig

    def __init__(self, model: DualGAN, stage: DualGANConfig, data: Data) -> None:
        super().__init__(model, stage, data)
        self.discriminators = nn.ModuleList(
            PatchDiscriminator(3, stage.critic_width) for _ in self.train_domains
        )
        self.students = {
            "translators": adam(model, stage.lr),
            "critics": adam(self.discriminators, stage.critic_pace * stage.lr),
        }

    def compute_direction_losses(
        self, direction: int, source: Tensor, target: Tensor, batch: Batch
    ) -> Losses:
        discriminator = self.discriminators[direction]

        def compute_pooled_logits(images: Tensor) -> Tensor:
            """Divide by sqrt(patch count), so the penalty targets a norm of about 1 per patch."""
            logits = discriminator(images).flatten(1)
            return logits.sum(1) / logits.shape[1] ** 0.5

        fake = self.model.translate(source, direction)
        cycle_loss = compute_pixel_loss(self.model.translate(fake, 1 - direction), source)
        generator_loss, discriminator_loss = compute_wgan_losses(
            *map(discriminator, (target, fake))
        )
        penalty = compute_gradient_penalty(compute_pooled_logits, target, fake)
        return {
            "translators": {
                "adversarial": generator_loss,
                "cycle": self.stage.cycle_weight * cycle_loss,
            },
            "critics": {
                "critic": discriminator_loss,
                "penalty": self.stage.penalty_weight * penalty,
            },
        }
