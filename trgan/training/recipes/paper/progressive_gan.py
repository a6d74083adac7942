"""The paper's objective (equation 3), at one resolution of progressive growing.

The mutual information loss uses only generated images, and no network is pretrained.
"""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from PIL import Image
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor, nn

from trgan import TrGAN
from trgan.hub import HubModel
from trgan.training.data import augment
from trgan.training.metrics import scores, sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, Share, Stage, adam
from trgan.training.recipes.critics import log_losses
from trgan.training.recipes.stage import size_fault

R1_INTERVAL = 8  # steps between R1 penalties (lazy regularization), to limit double backward passes


class ProgressiveGANConfig(Stage):
    design = "paper"

    recipe: Literal["growing"]
    size: Literal[4, 8, 16, 32, 64, 128, 256]
    cooldown: Share = 0.0
    fade_in: NonNegativeInt = 0  # number of images over which the new level fades in
    info_weight: NonNegativeFloat = 1.0  # λ in equation 3
    info_std: PositiveFloat = 2.0  # std of the normal distribution P in equation 3
    r1_gamma: NonNegativeFloat = 0.0
    instance_noise: NonNegativeFloat = 0.05  # std of the noise added to the discriminator's inputs

    def fault(self, model: HubModel, earlier: Sequence[Stage]) -> str | None:
        if self.size < (resolution := model.generator.size):
            return (
                f"has size = {self.size}, below the model's resolution of {resolution} px: "
                "skip it with --stages"
            )
        return size_fault(self.size, model)


class ProgressiveGANRecipe(Recipe[TrGAN]):
    settings = ProgressiveGANConfig

    def __init__(self, model: TrGAN, stage: ProgressiveGANConfig, data: Data) -> None:
        self.model, self.stage, self.data = model, stage, data
        self.dataset = data.train.loose()
        self.level_count = stage.size.bit_length() - 2
        self.progressive_networks = model.generator, model.learner.trunk
        self.students = {
            "generator": adam(model.generator, stage.lr, beta1=0.0),
            "learner": adam(nn.ModuleList(model.learner.children()), stage.lr, beta1=0.0),
        }

    def prepare(self) -> None:
        for network in self.progressive_networks:
            # `fade` restarts at 0 only if this stage adds a level.
            network.fade.fill_(float(network.levels == self.level_count))
            network.levels.fill_(self.level_count)

    def batch(self, count: int, seen: int) -> Batch:
        stage = self.stage
        batch = {
            "images": self.dataset.raw(self.dataset.draw(count)),
            "flip_mask": augment.chance(0.5, count, 1, 1, 1),
            "fade": torch.tensor(min(1.0, seen / stage.fade_in) if stage.fade_in else 1.0),
        }
        if stage.r1_gamma and seen // stage.batch_size % R1_INTERVAL == 0:
            batch["r1_gamma"] = torch.tensor(R1_INTERVAL * stage.r1_gamma)
        return batch

    def losses(self, batch: Batch) -> Losses:
        stage, generator, encoder = self.stage, self.model.generator, self.model.learner
        for network in self.progressive_networks:
            network.fade.data.clamp_(min=batch["fade"])

        real = self._preprocess_real_images(batch, generator.fade)
        t = self.model.prior(len(real))
        z = torch.randn(len(real), generator.latent, device=t.device)
        fake = generator.paint(generator.features(z, t, self.level_count))
        features = encoder.trunk(self._add_instance_noise(fake.float()), self.level_count)
        generator_loss, discriminator_loss = log_losses(
            self._compute_logits(real), encoder.verdict(features[0])
        )
        # -log P(D_T(G(z, t)) | t) for a normal P, up to a constant.
        residual = (encoder.predict_codes(features) - t)[:, : self.level_count] / stage.info_std
        info_loss = stage.info_weight * residual.square().sum((1, 2)).mean() / 2

        if "r1_gamma" in batch:
            r1_loss = batch["r1_gamma"] * self._compute_r1_penalty(real)
        else:  # the log requires the same loss terms at every step
            r1_loss = torch.zeros_like(discriminator_loss)
        return {
            "generator": {"adversarial": generator_loss, "information": info_loss},
            "learner": {"critic": discriminator_loss, "information": info_loss, "r1": r1_loss},
        }

    def _preprocess_real_images(self, batch: Batch, fade: Tensor) -> Tensor:
        """Resize, flip, blend with the half-resolution image by `fade`, and add instance noise."""
        images = augment.shrink(batch["images"] / 255, self.stage.size)
        images = images.lerp(images.flip(3), batch["flip_mask"])
        coarse = F.interpolate(F.avg_pool2d(images, 2), scale_factor=2.0)
        return self._add_instance_noise(coarse.lerp(images, fade))

    def _add_instance_noise(self, images: Tensor) -> Tensor:
        """Add noise, so that the generator cannot encode t in a low-amplitude pattern."""
        return images + self.stage.instance_noise * torch.randn_like(images)

    def _compute_logits(self, images: Tensor) -> Tensor:
        encoder = self.model.learner
        return encoder.verdict(encoder.trunk(images, self.level_count)[0])

    @torch.compiler.disable  # compiled graphs do not support double backward
    def _compute_r1_penalty(self, real: Tensor) -> Tensor:
        """Return the unweighted R1 penalty (Mescheder et al. 2018)."""
        real = real.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(self._compute_logits(real).sum(), real, create_graph=True)
        return gradient.square().sum((1, 2, 3)).mean() / 2

    def score(self, model: TrGAN) -> dict[str, float]:
        dataset = self.data.held_out
        metrics = scores.generated(model, dataset, self.stage.size, photos=dataset.loose())
        explained_variances = scores.recovery(model)[: self.level_count]
        return metrics | {
            f"t recovered, layer {layer}": value for layer, value in enumerate(explained_variances)
        }

    def sheet(self, model: TrGAN) -> Image.Image:
        return sheets.scenes(model, cell=max(128, self.stage.size))
