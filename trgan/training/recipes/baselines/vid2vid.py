"""vid2vid (Wang et al. 2018): a frame discriminator, a clip discriminator and flow losses."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from PIL import Image
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from trgan.baselines import Vid2Vid
from trgan.baselines.paired import warp
from trgan.baselines.teacher import Teacher
from trgan.hub import HubModel
from trgan.training.metrics import sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, Stage, adam
from trgan.training.recipes.baselines.clips import (
    compute_clip_metrics,
    compute_warping_error,
    get_ground_truth_flow,
    sample_panning_clips,
    sample_validation_clips,
)
from trgan.training.recipes.baselines.discriminators import MultiScaleDiscriminator
from trgan.training.recipes.baselines.losses import (
    compute_feature_matching_loss,
    compute_lsgan_losses,
    compute_pixel_loss,
)
from trgan.training.recipes.baselines.pix2pix import PairedConfig
from trgan.training.recipes.stage import timm_fault

TRAIN_FRAME_COUNT = 3


class Vid2VidConfig(PairedConfig):
    trains = Vid2Vid

    recipe: Literal["sequential"]
    teacher: str  # timm model name of the feature extractor
    feature_weight: NonNegativeFloat = 10.0  # weight of the perceptual and feature matching losses
    flow_weight: NonNegativeFloat = 10.0
    warp_weight: NonNegativeFloat = 10.0

    def fault(self, model: HubModel, earlier: Sequence[Stage]) -> str | None:
        return timm_fault(self.teacher)


def _compute_conditional_gan_losses(
    discriminator: MultiScaleDiscriminator, condition: Tensor, real: Tensor, fake: Tensor
) -> Tensor:
    """Return the generator, feature matching and discriminator losses, stacked in that order."""
    *real_features, real_logits = discriminator.forward_features(torch.cat([condition, real], 1))
    *fake_features, fake_logits = discriminator.forward_features(torch.cat([condition, fake], 1))
    generator_loss, discriminator_loss = compute_lsgan_losses(real_logits, fake_logits)
    matching_loss = compute_feature_matching_loss(fake_features, real_features)
    return torch.stack([generator_loss, matching_loss, discriminator_loss])


def _generate_clips(model: Vid2Vid, source: Tensor) -> Tensor:
    return torch.stack([frame.drawn for frame in model.play(source.unbind(1))], 1)


class Vid2VidRecipe(Recipe[Vid2Vid]):
    settings = Vid2VidConfig

    def __init__(self, model: Vid2Vid, stage: Vid2VidConfig, data: Data) -> None:
        self.model, self.stage, self.data, self.size = model, stage, data, model.config["size"]
        self.feature_extractor = Teacher(stage.teacher, range(3))
        self.frame_discriminator = MultiScaleDiscriminator(6, stage.critic_width)
        self.clip_discriminator = MultiScaleDiscriminator(
            2 + 3 * TRAIN_FRAME_COUNT, stage.critic_width
        )
        discriminators = nn.ModuleList([self.frame_discriminator, self.clip_discriminator])
        self.teachers = {"features": self.feature_extractor}
        self.students = {
            "generator": adam(model, stage.lr),
            "critics": adam(discriminators, stage.lr),
        }

    def batch(self, count: int, seen: int) -> Batch:
        dataset = self.data.train
        return sample_panning_clips(
            dataset, dataset.draw(count), self.stage.input_half, self.size, TRAIN_FRAME_COUNT
        )

    def losses(self, batch: Batch) -> Losses:
        stage, source, target = self.stage, batch["source"], batch["target"]
        frames, flow = self.model.play(source.unbind(1)), get_ground_truth_flow(batch)
        predicted = torch.stack([frame.drawn for frame in frames], 1)
        # The per-frame losses use only the first and last frame of each clip.
        condition, real, fake = (
            clips[:, :: TRAIN_FRAME_COUNT - 1].flatten(0, 1)
            for clips in (source, target, predicted)
        )
        frame_losses = _compute_conditional_gan_losses(
            self.frame_discriminator, condition, real, fake
        )
        clip_losses = _compute_conditional_gan_losses(
            self.clip_discriminator, flow / 4 + 0.5, target.flatten(1, 2), predicted.flatten(1, 2)
        )
        generator_loss, matching_loss, discriminator_loss = frame_losses + clip_losses
        perceptual_loss = compute_feature_matching_loss(
            self.feature_extractor(fake), self.feature_extractor(real)
        )
        predicted_flow = torch.cat(
            [frame.flow for frame in frames if frame.flow is not None]
        ).float()
        previous_frames, next_frames = (
            clips.transpose(0, 1).flatten(0, 1) for clips in (target[:, :-1], target[:, 1:])
        )
        flow_loss = F.l1_loss(predicted_flow, flow.repeat(TRAIN_FRAME_COUNT - 1, 1, 1, 1))
        warp_loss = compute_pixel_loss(warp(previous_frames, predicted_flow), next_frames)
        return {
            "generator": {
                "adversarial": generator_loss,
                "matching": stage.feature_weight * matching_loss,
                "perceptual": stage.feature_weight * perceptual_loss,
                "flow": stage.flow_weight * flow_loss,
                "warp": stage.warp_weight * warp_loss,
                "steadiness": stage.warp_weight * compute_warping_error(predicted, flow),
            },
            "critics": {"critic": discriminator_loss},
        }

    def score(self, model: Vid2Vid) -> dict[str, float]:
        clips = sample_validation_clips(self.data.held_out, self.stage.input_half, self.size, 40)
        return compute_clip_metrics(_generate_clips(model, clips["source"]), clips)

    def sheet(self, model: Vid2Vid) -> Image.Image:
        clips = sample_validation_clips(self.data.held_out, self.stage.input_half, self.size, 2)
        rows = clips["source"], clips["target"], _generate_clips(model, clips["source"])
        return sheets.rows([row.flatten(0, 1) for row in rows], down=["input", "truth", "output"])
