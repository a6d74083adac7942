"""MUNIT (Huang et al. 2018): translation with reconstruction of content and style codes."""

from typing import Literal

import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from trgan.baselines import MUNIT
from trgan.training.recipes import Batch, Data, Losses, adam
from trgan.training.recipes.baselines.discriminators import MultiScaleDiscriminator
from trgan.training.recipes.baselines.losses import compute_lsgan_losses, compute_pixel_loss
from trgan.training.recipes.baselines.unpaired import MultimodalRecipe, UnpairedConfig


class MUNITConfig(UnpairedConfig):
    trains = MUNIT

    recipe: Literal["disentangling"]
    reconstruction_weight: NonNegativeFloat = 10.0
    content_weight: NonNegativeFloat = 1.0
    style_weight: NonNegativeFloat = 1.0
    cycle_weight: NonNegativeFloat = 10.0  # the reverse translation uses the source's style code


class MUNITRecipe(MultimodalRecipe[MUNIT, MUNITConfig]):
    settings = MUNITConfig

    def __init__(self, model: MUNIT, stage: MUNITConfig, data: Data) -> None:
        super().__init__(model, stage, data)
        self.discriminators = nn.ModuleList(
            MultiScaleDiscriminator(3, stage.critic_width) for _ in self.train_domains
        )
        self.students = {
            "autoencoders": adam(model, stage.lr),
            "critics": adam(self.discriminators, stage.lr),
        }

    def compute_direction_losses(
        self, direction: int, source: Tensor, target: Tensor, batch: Batch
    ) -> Losses:
        stage = self.stage
        source_autoencoder, target_autoencoder = self.model.ends(direction)
        content, source_style = source_autoencoder.encode(source)
        sampled_style = self.model.codes(source)
        fake = target_autoencoder.decode(content, sampled_style, source)
        recovered_content, recovered_style = target_autoencoder.encode(fake)
        reconstructed = source_autoencoder.decode(content, source_style, source)
        cycled = source_autoencoder.decode(recovered_content, source_style, source)
        generator_loss, discriminator_loss = compute_lsgan_losses(
            *map(self.discriminators[direction], (target, fake))
        )
        return {
            "autoencoders": {
                "adversarial": 2 * generator_loss,  # the paper sums over discriminator scales
                "reconstruction": stage.reconstruction_weight
                * compute_pixel_loss(reconstructed, source),
                "content": stage.content_weight * F.l1_loss(recovered_content, content),
                "style": stage.style_weight * F.l1_loss(recovered_style.float(), sampled_style),
                "cycle": stage.cycle_weight * compute_pixel_loss(cycled, source),
            },
            "critics": {"critic": discriminator_loss},
        }
