"""The generator's whole scenes.

Part of a batch redraws real photos from their own z and t, which teaches quickly what a place
looks like. The rest is invented from the prior. All of it must pass for photos, to a critic or by
its statistics, and must measure as the t it was given: the paper's mutual information (equation 3).
"""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from trgan import TrGAN
from trgan.hub import HubModel
from trgan.networks import codes
from trgan.networks.regions.generator import TRUNK
from trgan.networks.regions.learner import SEEN_AT
from trgan.training.data.augment import crop, shrink
from trgan.training.metrics import scores
from trgan.training.recipes import Batch, Data, Losses, Share, Stage, float32
from trgan.training.recipes.stage import timm_fault
from trgan.training.recipes.trgan import changes, realism
from trgan.training.recipes.trgan.adversarial import Adversarial, AdversarialSettings
from trgan.training.recipes.trgan.sample import Sample
from trgan.training.recipes.trgan.scene_losses import code_error, fit_prior, overshoot
from trgan.utils.extras import require

DRIFT_WEIGHT = 5.0


class Settings(AdversarialSettings):
    learns_scenes = True

    recipe: Literal["scenes"]
    convnet: str | None = None  # a timm model, in whose features a Fréchet loss is taken
    vit: str | None = None  # a DINOv2 model, for the same beside it
    vit_grid: PositiveInt = 9  # its patches across a picture
    frechet_weight: NonNegativeFloat = 1.0
    frechet_rank: PositiveInt = 256  # principal components whose covariance is matched
    info_weight: NonNegativeFloat = 3.0
    layout_weight: NonNegativeFloat = 1.0
    l1_weight: NonNegativeFloat = 1.0
    moved: float = Field(1 / 3, gt=0, le=1)  # the part of a batch that is drawn again with a change
    carry_weight: NonNegativeFloat = 0.0  # how much a pair's change of look must show in the scene
    prior_fraction: Share = 0.5  # the part of a batch that is invented, not reconstructed
    prior_spread: PositiveFloat = 1.0

    def fault(self, model: HubModel, earlier: Sequence[Stage]) -> str | None:
        if self.vit and not self.convnet:
            return "has a vit, and so needs a convnet"
        if self.vit:
            require("transformers", "train", f"The teacher {self.vit}")
        return super().fault(model, earlier) or timm_fault(self.convnet)


class Scenes(Adversarial):
    settings = Settings
    stage: Settings

    @torch.no_grad()
    def __init__(self, model: TrGAN, stage: Settings, data: Data) -> None:
        generator = model.generator
        unused = generator.blocks[generator.depth(stage.size) :]
        parts = [part for part in generator.children() if part is not generator.blocks]
        blocks = [block for block in generator.blocks if block not in unused]
        learns = nn.ModuleList([model.inverter, *parts, *blocks])
        super().__init__(model, stage, data, learns)
        self.sample = Sample(model.learner, data.train)
        if stage.convnet:
            side = round(stage.size * stage.teacher_scale)
            self.features = realism.Views(stage.convnet, stage.vit, stage.vit_grid, side)
            self.teachers = {**self.teachers, "realism": self.features.to(model.device)}
            example = self._seen(data.train[data.train.draw(2)])
            self.realism = realism.Realism(example, stage.frechet_rank).to(model.device)
            learns.append(self.realism)  # so that its moments are shared and saved
        self.changes = changes.Changes(model, data.train, 100 if stage.carry_weight else 0, 24)

    def _seen(self, photos: Tensor) -> dict[str, Tensor]:
        size = self.stage.size
        windows = realism.windows(len(photos), size)
        return self.features(shrink(photos, size) if photos.shape[2] != size else photos, windows)

    @torch.no_grad()
    def prepare(self) -> None:
        """Fit the prior to the codes of real photos, and measure their statistics."""
        fit_prior(self.model.prior, self.sample.codes)
        if self.stage.convnet:
            self.realism.fit(map(self._seen, self.sample.photos("Measuring features")))

    def batch(self, count: int, seen: int) -> Batch:
        stage = self.stage
        paired = max(1, count - round(count * stage.prior_fraction))
        indices, masks = self.sample.draw(paired)
        others = self.data.train.draw(count - paired) if stage.adversarial_weight else []
        moved = max(1, int(count * stage.moved)) if self.changes.cameras else 0
        return {
            **self.framed(indices + others),
            **(self.changes.draw(moved)._asdict() if moved else {}),
            "masks": masks,
            "z": torch.randn(count - paired, self.model.generator.latent),
            "views": realism.windows(count, stage.size),
        }

    def losses(self, batch: Batch) -> Losses:
        stage, model, generator = self.stage, self.model, self.model.generator
        paired, moved = len(batch["masks"]), len(batch.get("codes", ()))
        count = paired + len(batch["z"])
        photos = crop(batch["photos"] / 255, batch["windows"], max(SEEN_AT, stage.size))
        with float32(photos):
            masks = crop(batch["masks"], batch["windows"][:paired], batch["masks"].shape[2])
            own = model.learner.complete(codes.measure(photos[:paired], masks))
            invented = model.prior(count - paired, spread=stage.prior_spread)
        real = shrink(photos, stage.size)

        z = torch.cat([self.latents(photos[:paired], masks), batch["z"]])
        t = torch.cat([own, invented])
        if moved:  # the last few scenes again with a pair's change, which is where users go
            change = model.rerenderer.ease(t[-moved:], batch["codes"])
            z, t = torch.cat([z, z[-moved:]]), torch.cat([t, t[-moved:] + change])

        noise, middle = changes.twin_noise(moved), min(stage.size, TRUNK)
        trunk = generator.grow(generator.begin(z, t), z, t, (4, middle), noise)
        canvas = generator.grow(trunk, z, t, (middle, stage.size), noise)
        with float32(photos):
            unshaded = generator.colour(canvas, t)
            drawn = codes.shade(unshaded, t)
            logits = codes.resize(trunk.logits.float(), min(stage.size, masks.shape[2]))
            layout = F.cross_entropy(logits[:paired], codes.resize(masks, logits.shape[2]))
            missed = codes.to_pixels(codes.resize(drawn[:paired] - real[:paired], 16))
            terms = {
                "layout": stage.layout_weight * layout,
                "pixels": stage.l1_weight * codes.to_opponent(missed + 0.5).abs().mean(),
                "codes": stage.info_weight * code_error(unshaded, logits.softmax(1), t),
                "range": overshoot(drawn[:count]),
            }
            if stage.size > TRUNK:  # `invert` searches on the trunk, which must show the same scene
                drift = F.avg_pool2d(unshaded, stage.size // TRUNK) - generator.colour(trunk, t)
                terms["drift"] = DRIFT_WEIGHT * drift.square().mean()
            if moved:
                terms["follow"] = stage.carry_weight * changes.carry_error(drawn, batch["look"])

        # Moved scenes are not judged, since few photos are taken at night.
        fake = drawn[:count]
        losses = self.against_critic(real, fake, paired)
        losses["generator"] |= terms
        if stage.convnet:
            views = self.features(fake + (fake.clamp(0, 1) - fake).detach(), batch["views"])
            for name, loss in self.realism(views, count).items():
                losses["generator"][name] = stage.frechet_weight * loss
        return losses

    def score(self, model: TrGAN) -> dict[str, float]:
        if not self.stage.convnet:
            return super().score(model)
        held_out, size = self.data.held_out, self.stage.size
        return scores.generated(model, held_out, size, lambda x: self._seen(x)["pooled"])
