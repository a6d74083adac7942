"""What the recipes of the generator share: real pictures, a teacher, a critic and the scores."""

from collections.abc import Sequence
from typing import Literal

import torch
from PIL import Image
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.utils import parametrize

from trgan import TrGAN
from trgan.baselines.teacher import Teacher
from trgan.hub import HubModel
from trgan.networks.resampling import resize
from trgan.training.data import augment
from trgan.training.metrics import scores, sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, Share, Stage, Student
from trgan.training.recipes.critics import Critic, critic_loss, generator_loss
from trgan.training.recipes.stage import size_fault, timm_fault
from trgan.training.recipes.trgan.scene_losses import noisy


class AdversarialSettings(Stage):
    least_batch = 2

    size: Literal[16, 32, 64, 128, 256]
    teacher: str | None = None  # a timm model; without one, the critic sees only pixels
    teacher_scale: PositiveFloat = 1.0  # the teacher's input, relative to the picture
    diffaugment: Share = 0.0  # how far the critic's pictures are recoloured and zoomed at random
    beta1: float = Field(0.5, ge=0, lt=1)
    critic_width: PositiveInt = 64
    critic_lr: PositiveFloat = 0.002
    critic_warmup: NonNegativeInt = 0  # images for which only the new critic learns
    adversarial_weight: NonNegativeFloat = 1.0
    style_weight: NonNegativeFloat = 1.0

    def fault(self, model: HubModel, earlier: Sequence[Stage]) -> str | None:
        return size_fault(self.size, model) or timm_fault(self.teacher)


class Adversarial(Recipe[TrGAN]):
    """Cooperative learning against a critic, and guided learning from the critic's teacher."""

    def __init__(
        self, model: TrGAN, stage: AdversarialSettings, data: Data, learns: nn.Module
    ) -> None:
        self.model, self.stage, self.data = model, stage, data
        self.teacher = Teacher(stage.teacher).to(model.device) if stage.teacher else None
        self.teachers = {"features": self.teacher} if self.teacher else {}
        self.students = {
            "generator": Student(learns, stage.lr, stage.beta1, delay=stage.critic_warmup)
        }
        if stage.adversarial_weight:
            critic = Critic(self.teacher.channels if self.teacher else [], stage.critic_width)
            critic = critic.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            self.students["critic"] = Student(critic, stage.critic_lr, beta1=0.0, muon=False)

    def framed(self, indices: list[int]) -> Batch:
        """Real pictures and windows. Cameras lose their margins, where borders and captions are."""
        train = self.data.train
        windows = augment.boxes(len(indices), (0.8, 1), (0.8, 1))
        windows[torch.tensor([index not in train.still_set for index in indices])] *= 0.8
        return {"photos": train.raw(indices), "windows": windows}

    def latents(self, photos: Tensor, masks: Tensor) -> Tensor:
        return noisy(self.model.inverter(photos, masks).float())

    def views(self, pictures: Tensor, windows: Tensor) -> list[Tensor]:
        """The pictures, and their teacher's features of a window on each."""
        pixels = 2 * pictures.contiguous(memory_format=torch.channels_last) - 1
        if self.teacher is None:
            return [pixels]
        side = round(pictures.shape[2] * self.stage.teacher_scale)
        return [pixels, *self.teacher(augment.crop(pictures, windows, side))]

    def against_critic(self, real: Tensor, fake: Tensor, paired: int) -> Losses:
        """The first `paired` fakes are attempts at the first real pictures."""
        losses: Losses = {"generator": {}}
        if not self.stage.adversarial_weight:
            return losses
        # Real and fake are augmented alike (DiffAugment), so that the critic cannot memorise the
        # photos, nor the generator learn where the teacher's strides fall, which draws a grid.
        both = torch.stack([real, fake + (fake.clamp(0, 1) - fake).detach()], 1)
        both = augment.colour_jitter(both, real.new_full((len(real), 1), self.stage.diffaugment))
        both = augment.shift(both.flatten(1, 2), 4).unflatten(1, (2, 3))
        sides = 1 - 0.3 * self.stage.diffaugment, 1.0
        # Never mirrored, or the critic could not see that every slope leans the same way.
        windows = augment.boxes(len(real), sides, sides, mirrored=0, device=real.device)
        real_views, fake_views = (self.views(x, windows) for x in (both[:, 0].detach(), both[:, 1]))
        critic = self.students["critic"].network
        with parametrize.cached():
            on_real, on_fake = critic(real_views), critic(fake_views)
        losses["critic"] = {"critic": critic_loss(on_real, on_fake)}
        losses["generator"]["adversarial"] = self.stage.adversarial_weight * generator_loss(on_fake)
        if self.teacher:
            levels = zip(real_views[1:], fake_views[1:], strict=True)
            style = torch.stack([_style_distance(r[:paired], f[:paired]) for r, f in levels])
            losses["generator"]["style"] = self.stage.style_weight * style.mean()
        return losses

    def score(self, model: TrGAN) -> dict[str, float]:
        """The Fréchet distance is on the teacher's features (without one, on a grid of colours)."""
        summary = self._summary if self.teacher else scores.colour_grid
        return scores.generated(model, self.data.held_out, self.stage.size, summary)

    def _summary(self, pictures: Tensor) -> Tensor:
        assert self.teacher
        enlarged = resize(pictures, max(96, pictures.shape[2]))
        return torch.cat([maps.mean((2, 3)) for maps in self.teacher(enlarged)], 1)

    def sheet(self, model: TrGAN) -> Image.Image:
        return sheets.scenes(model, cell=max(128, self.stage.size))


def _style_distance(real: Tensor, fake: Tensor) -> Tensor:
    """Compare each channel's mean and spread, in each quarter: texture, wherever it lies."""

    def moments(maps: Tensor) -> Tensor:
        mean, square = (
            resize(maps.float(), 2, "area"),
            resize(maps.float().square(), 2, "area"),
        )
        return torch.cat([mean, (square + 1e-4).sqrt()], 1)

    wanted = moments(real)
    return (moments(fake) - wanted).abs().mean() / wanted.mean()
