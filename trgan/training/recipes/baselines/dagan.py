"""DA-GAN (Ma et al. 2018): translation that preserves the latent codes of attended instances."""

from typing import Literal

import torch.nn.functional as F
from PIL import Image
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from trgan.baselines import DAGAN
from trgan.training.metrics import sheets
from trgan.training.recipes import Batch, Data, Losses, adam
from trgan.training.recipes.baselines.discriminators import PatchDiscriminator
from trgan.training.recipes.baselines.losses import compute_pixel_loss
from trgan.training.recipes.baselines.metrics import compute_distance_ratio
from trgan.training.recipes.baselines.unpaired import UnpairedConfig, UnpairedRecipe
from trgan.training.recipes.critics import log_losses


class DAGANConfig(UnpairedConfig):
    trains, direction_count = DAGAN, 1

    recipe: Literal["attending"]
    consistency_weight: NonNegativeFloat = 10.0
    symmetry_weight: NonNegativeFloat = 10.0
    reconstruction_weight: NonNegativeFloat = 10.0  # prevents collapse of the latent codes


class DAGANRecipe(UnpairedRecipe[DAGAN, DAGANConfig]):
    settings = DAGANConfig

    def __init__(self, model: DAGAN, stage: DAGANConfig, data: Data) -> None:
        super().__init__(model, stage, data)
        self.discriminators = nn.ModuleList(
            PatchDiscriminator(3, stage.critic_width) for _ in self.train_domains
        )
        self.students = {
            "translator": adam(model, stage.lr),
            "critics": adam(self.discriminators, stage.lr),
        }

    def _translate_and_reencode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return `images` translated to domain B, and the MSE between input and output codes."""
        codes = self.model.encode(images)
        translated = self.model.decode(codes, images)
        return translated, F.mse_loss(self.model.encode(translated).float(), codes.float())

    def compute_direction_losses(
        self, direction: int, source: Tensor, target: Tensor, batch: Batch
    ) -> Losses:
        stage = self.stage
        fake, consistency_loss = self._translate_and_reencode(source)
        reconstructed, symmetry_loss = self._translate_and_reencode(target)
        generator_loss_a, discriminator_loss_a = log_losses(
            *map(self.discriminators[0], (target, fake))
        )
        generator_loss_b, discriminator_loss_b = log_losses(
            *map(self.discriminators[1], (target, reconstructed))
        )
        return {
            "translator": {
                "adversarial": generator_loss_a + generator_loss_b,
                "consistency": stage.consistency_weight * consistency_loss,
                "symmetry": stage.symmetry_weight * symmetry_loss,
                "reconstruction": stage.reconstruction_weight
                * compute_pixel_loss(reconstructed, target),
            },
            "critics": {"critic": discriminator_loss_a + discriminator_loss_b},
        }

    def compute_method_metrics(
        self, model: DAGAN, real: list[Tensor], translated: list[Tensor]
    ) -> dict[str, float]:
        return {
            "code gap": compute_distance_ratio(model.encode(translated[0]), model.encode(real[0]))
        }

    def sheet(self, model: DAGAN) -> Image.Image:
        images_a, images_b = self.sample_validation_images(8)
        attention = images_a.lerp(sheets.tint(model.attend(images_a)).clamp(0, 1), 0.5)
        rows = [images_a, attention, model.translate(images_a), images_b, model.translate(images_b)]
        return sheets.rows(rows, down=["A", "attention", "as B", "B", "B again"])
