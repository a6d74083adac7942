"""UNIT (Liu et al. 2017): two VAE-GANs with a shared latent space."""

from typing import Literal

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from trgan.baselines import UNIT
from trgan.training.recipes import Batch, Data, Losses, adam
from trgan.training.recipes.baselines.discriminators import MultiScaleDiscriminator
from trgan.training.recipes.baselines.losses import compute_lsgan_losses, compute_pixel_loss
from trgan.training.recipes.baselines.metrics import compute_distance_ratio
from trgan.training.recipes.baselines.unpaired import UnpairedConfig, UnpairedRecipe


class UNITConfig(UnpairedConfig):
    trains = UNIT

    recipe: Literal["sharing"]
    reconstruction_weight: NonNegativeFloat = 10.0
    cycle_weight: NonNegativeFloat = 10.0
    kl_weight: NonNegativeFloat = 0.01


class UNITRecipe(UnpairedRecipe[UNIT, UNITConfig]):
    settings = UNITConfig

    def __init__(self, model: UNIT, stage: UNITConfig, data: Data) -> None:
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
        model, stage = self.model, self.stage
        source_domain, target_domain = direction, 1 - direction

        def decode_sample(mean: Tensor, domain_index: int) -> Tensor:
            return model.decode(mean + torch.randn_like(mean), domain_index, source)

        source_codes = model.encode(source, source_domain)
        fake = decode_sample(source_codes, target_domain)
        fake_codes = model.encode(fake, target_domain)
        reconstructed = decode_sample(source_codes, source_domain)
        cycled = decode_sample(fake_codes, source_domain)
        generator_loss, discriminator_loss = compute_lsgan_losses(
            *map(self.discriminators[direction], (target, fake))
        )
        reconstruction_loss = compute_pixel_loss(reconstructed, source)
        cycle_loss = compute_pixel_loss(cycled, source)
        kl_loss = (source_codes.float().square() + fake_codes.float().square()).mean()
        return {
            "autoencoders": {
                "adversarial": 2 * generator_loss,  # the paper sums over discriminator scales
                "reconstruction": stage.reconstruction_weight * reconstruction_loss,
                "cycle": stage.cycle_weight * cycle_loss,
                "kl": stage.kl_weight * kl_loss,
            },
            "critics": {"critic": discriminator_loss},
        }

    def compute_method_metrics(
        self, model: UNIT, real: list[Tensor], translated: list[Tensor]
    ) -> dict[str, float]:
        ratios = [
            compute_distance_ratio(model.encode(translated[k], 1 - k), model.encode(real[k], k))
            for k in (0, 1)
        ]
        return {"code gap": sum(ratios) / 2}
