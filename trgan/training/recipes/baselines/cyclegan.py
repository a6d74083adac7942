"""CycleGAN: two generators and two discriminators, trained on two unpaired domains.

Equation numbers refer to the survey cited in `docs/survey.md`.
"""

from typing import Literal

from pydantic import NonNegativeFloat
from torch import Tensor, nn

from trgan.baselines import Translator
from trgan.training.recipes import Batch, Data, Losses, adam
from trgan.training.recipes.baselines.losses import compute_pixel_loss
from trgan.training.recipes.baselines.unpaired import UnpairedConfig, UnpairedRecipe
from trgan.training.recipes.critics import Patches, log_losses


class CycleGANConfig(UnpairedConfig):
    trains = Translator

    recipe: Literal["cycle"]
    cycle_weight: NonNegativeFloat = 10.0
    identity_weight: NonNegativeFloat = 5.0


class CycleGANRecipe(UnpairedRecipe[Translator, CycleGANConfig]):
    settings = CycleGANConfig

    def __init__(self, model: Translator, stage: CycleGANConfig, data: Data) -> None:
        super().__init__(model, stage, data)
        self.discriminators = nn.ModuleList(
            Patches(3, stage.critic_width) for _ in self.train_domains
        )
        self.students = {
            "translators": adam(model.networks, stage.lr),
            "critics": adam(self.discriminators, stage.lr),
        }

    def compute_direction_losses(
        self, direction: int, source: Tensor, target: Tensor, batch: Batch
    ) -> Losses:
        generator = self.model.networks[direction]
        reverse_generator = self.model.networks[1 - direction]
        fake = generator(source)
        real_logits, fake_logits = map(self.discriminators[direction], (target, fake))
        generator_loss, discriminator_loss = log_losses(real_logits, fake_logits)  # equation 6
        cycle_loss = compute_pixel_loss(reverse_generator(fake), source)  # equation 8
        identity_loss = compute_pixel_loss(generator(target), target)  # equation 19
        return {
            "translators": {
                "adversarial": generator_loss,
                "cycle": self.stage.cycle_weight * cycle_loss,
                "identity": self.stage.identity_weight * identity_loss,
            },
            "critics": {"critic": discriminator_loss},
        }
