"""Augmented CycleGAN (Almahairi et al. 2018): cycle consistency of images and latent codes."""

from typing import Literal

import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from trgan.baselines import AugCGAN
from trgan.baselines.networks import perceptron
from trgan.training.recipes import Batch, Data, Losses, adam
from trgan.training.recipes.baselines.discriminators import PatchDiscriminator
from trgan.training.recipes.baselines.losses import compute_lsgan_losses, compute_pixel_loss
from trgan.training.recipes.baselines.unpaired import MultimodalRecipe, UnpairedConfig


class AugCGANConfig(UnpairedConfig):
    trains = AugCGAN

    recipe: Literal["augmented"]
    cycle_weight: NonNegativeFloat = 1.0
    code_weight: NonNegativeFloat = 0.025


class AugCGANRecipe(MultimodalRecipe[AugCGAN, AugCGANConfig]):
    settings = AugCGANConfig

    def __init__(self, model: AugCGAN, stage: AugCGANConfig, data: Data) -> None:
        super().__init__(model, stage, data)
        layer_sizes = model.config["latent"], 4 * stage.critic_width, 4 * stage.critic_width, 1
        self.discriminators = nn.ModuleList(
            PatchDiscriminator(3, stage.critic_width) for _ in self.train_domains
        )
        self.code_discriminators = nn.ModuleList(
            perceptron(*layer_sizes) for _ in self.train_domains
        )
        self.students = {
            "translators": adam(model, stage.lr),
            "critics": adam(
                nn.ModuleList([self.discriminators, self.code_discriminators]), stage.lr
            ),
        }

    def compute_direction_losses(
        self, direction: int, source: Tensor, target: Tensor, batch: Batch
    ) -> Losses:
        model, stage, reverse = self.model, self.stage, 1 - direction
        sampled_codes = model.codes(source)
        fake = model.translate(source, direction, sampled_codes)
        # These codes hold the information in `source` that is absent from `fake`.
        source_codes = model.infer(fake, source, reverse)
        cycled = model.translate(fake, reverse, source_codes)
        recovered_codes = model.infer(source, fake, direction)
        generator_loss, discriminator_loss = compute_lsgan_losses(
            *map(self.discriminators[direction], (target, fake))
        )
        encoder_loss, code_discriminator_loss = compute_lsgan_losses(
            *map(self.code_discriminators[reverse], (model.codes(source), source_codes))
        )
        return {
            "translators": {
                "adversarial": generator_loss,
                "code adversarial": encoder_loss,
                "cycle": stage.cycle_weight * compute_pixel_loss(cycled, source),
                "code cycle": stage.code_weight * F.l1_loss(recovered_codes.float(), sampled_codes),
            },
            "critics": {"critic": discriminator_loss, "code critic": code_discriminator_loss},
        }
