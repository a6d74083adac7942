"""The full generator, on whole pictures, against a critic on frozen features. It wants a GPU.

A batch has three parts. The first redraws photos from their own z, t and sketch, which teaches
texture quickly and is what `invert` relies on. The second is drawn from the prior. The third is the
end of the second again, moved by the change between two frames of a camera, which it must follow.
"""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import torch
import torch.nn.functional as F
from PIL import Image
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.utils import parametrize

from trgan import TrGAN
from trgan.baselines.teacher import Teacher
from trgan.hub import HubModel
from trgan.networks import codes
from trgan.networks.regions.generator import SKETCH, Canvas
from trgan.networks.resampling import resize
from trgan.training.data import augment
from trgan.training.metrics import scores, sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, Share, Stage, Student, float32
from trgan.training.recipes.critics import critic_loss, generator_loss
from trgan.training.recipes.projected_critic import Features, ProjectedCritic
from trgan.training.recipes.stage import timm_fault
from trgan.training.recipes.trgan import changes
from trgan.training.recipes.trgan.scene_losses import code_error, fit_prior, noisy, overshoot
from trgan.training.teachers.dino import DINO, Tokens
from trgan.utils.extras import require

MEASURED = 10_000  # at most this many photos' codes are measured, to fit the prior to
NEAR = 0.02  # the part of those that count as lit like a given scene
SEEN_AT = 256  # the side of the teachers' pictures
JITTER = 8  # pixels by which the pixel head's pictures move


class Settings(Stage):
    least_batch = 4
    learns_scenes = True
    replayable = True

    recipe: Literal["projected"]
    convnet: str = "efficientnet_lite0.ra_in1k"  # a timm model
    vit: str = DINO
    beta1: float = Field(0.5, ge=0, lt=1)
    critic_width: int = Field(64, ge=2)
    critic_lr: PositiveFloat = 0.0006
    critic_warmup: NonNegativeInt = 0  # images for which only the new critic learns
    diffaugment: Share = 0.6  # how far the critic's pictures are relit, and how often cut out
    redrawn: float = Field(0.2, gt=0, le=0.4)  # the part of a batch that reconstructs photos
    moved: float = Field(0.2, ge=0, le=0.3)  # the part that follows a pair
    l1_weight: NonNegativeFloat = 1.0
    perceptual_weight: NonNegativeFloat = 3.0
    layout_weight: NonNegativeFloat = 0.3
    info_weight: NonNegativeFloat = 3.0
    carry_weight: NonNegativeFloat = 4.0  # on a pair's change of look
    direction_weight: NonNegativeFloat = 0.5  # on its change of ViT features (Gal et al. 2022)
    scored: PositiveInt = 2000  # scenes, for the Fréchet distance

    def fault(self, model: HubModel, earlier: Sequence[Stage]) -> str | None:
        require("transformers", "train", f"The teacher {self.vit}")
        if not model.config["generator_full"]:
            return "trains a full generator: set full = true under [generator]"
        return timm_fault(self.convnet)


class Projected(Recipe[TrGAN]):
    settings = Settings

    def __init__(self, model: TrGAN, stage: Settings, data: Data) -> None:
        self.model, self.stage, self.held_out = model, stage, data.held_out
        self.train = data.train if data.train.stills else data.train.loose()
        self.convnet = Teacher(stage.convnet, (1, 2, 3, 4))
        self.vit = Tokens(stage.vit).to(model.device)
        self.teachers = {"convnet": self.convnet, "vit": self.vit}
        self.critic = ProjectedCritic(self.convnet.channels, self.vit.width, stage.critic_width)
        self.critic.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        learners = nn.ModuleList([model.generator, model.inverter])
        self.students = {
            "generator": Student(learners, stage.lr, stage.beta1, delay=stage.critic_warmup),
            "critic": Student(self.critic, stage.critic_lr, beta1=0.0, muon=False),
        }
        self.ease = copy.deepcopy(model.rerenderer).cpu().ease
        self.photos = torch.tensor(self.train.stills)
        self.measured = self.photos[:: len(self.photos) // MEASURED + 1]
        with torch.no_grad():
            pictures = (self.train[part.tolist()] for part in self.measured.split(64))
            both_ways = [
                torch.stack([model.learner(x), model.learner(x.flip(3))]) for x in pictures
            ]
            self.codes = torch.cat(both_ways, 1).cpu()
            self.lighting = _lighting(self.codes[0])
        self.changes = changes.Changes(model, data.train, 200, 64, lambda x: self.vit(x)[:, 0])

    def prepare(self) -> None:
        fit_prior(self.model.prior, self.codes.flatten(0, 1))

    @cached_property
    def prior(self) -> nn.Module:
        """A copy for the CPU, made once it is fitted."""
        return copy.deepcopy(self.model.prior).cpu()

    def batch(self, count: int, seen: int) -> Batch:
        redrawn = max(1, round(count * self.stage.redrawn))
        moved = int(count * self.stage.moved + 0.25) if self.changes.cameras else 0
        t = self.prior(count - moved - redrawn)
        chosen = self.photos[torch.randint(len(self.photos), (count - moved,))]
        batch = {}
        if moved:
            change = self.changes.draw(moved)
            arrived = t[-moved:] + self.ease(t[-moved:], change.codes)
            t, chosen = torch.cat([t, arrived]), torch.cat([chosen, self._lit_like(arrived)])
            batch = {"look": change.look, "summary": change.summary}
        # DiffAugment (Zhao et al. 2020), alike for a scene, its photo and its moved twin. It never
        # mirrors, or the critic could not see that every slope leans the same way.
        diffaugment = {
            "light": augment.lighting(torch.full((count,), self.stage.diffaugment)),
            "windows": augment.boxes(count, (0.7, 1.1), (0.7, 1.1), mirrored=0),
            "holes": augment.holes(count, self.stage.diffaugment),
        }
        return {
            **batch,
            **{name: changes.twinned(draws, moved) for name, draws in diffaugment.items()},
            "photos": self.train.raw(chosen.tolist()),
            "mirrored": augment.chance(0.5, count, 1, 1, 1).bool(),
            "z": changes.twinned(torch.randn(len(t), self.model.generator.latent), moved),
            "t": t,
            "jitter": torch.randint(JITTER, (2, 1)),
        }

    def _lit_like(self, t: Tensor) -> Tensor:
        """A photo for each moved scene. Beside any photos, night would be a sign of a fake."""
        apart = torch.cdist(_lighting(t), self.lighting)
        near = apart.topk(int(NEAR * len(self.lighting)) + 1, largest=False).indices
        return self.measured[near.gather(1, torch.randint(near.shape[1], (len(t), 1)))[:, 0]]

    def losses(self, batch: Batch) -> Losses:
        stage, model, photos = self.stage, self.model, batch["photos"]
        redrawn, moved = len(photos) - len(batch["t"]), len(batch.get("look", ()))
        with float32(photos):
            # Photos are not cropped, since resampling would soften the detail that is to be learnt.
            real = photos.flip(3).where(batch["mirrored"], photos) / 255
            if real.shape[2] != model.generator.size:
                real = augment.shrink(real, model.generator.size)
            masks, own = model.learner.analyse(real[:redrawn])
        z = torch.cat([noisy(model.inverter(real[:redrawn], masks).float()), batch["z"]])
        t = torch.cat([own, batch["t"]])
        coarse, canvas = self._draw(z, t, model.inverter.sketcher(real[:redrawn], masks), moved)
        with float32(photos):
            unshaded = model.generator.colour(canvas, t)
            fake = codes.shade(unshaded, t)

        with torch.no_grad():
            on_real = self._features(real, batch)
            found = model.learner.segment(fake[redrawn:].clamp(0, 1)).regions
        on_fake = self._features(fake + (fake.clamp(0, 1) - fake).detach(), batch)
        with parametrize.cached():
            real_logits, fake_logits = self.critic(on_real), self.critic(on_fake)

        with float32(photos):
            logits = resize(canvas.logits, masks.shape[2])
            layout = F.cross_entropy(logits, torch.cat([masks, resize(found, masks.shape[2])]))
            layout += F.cross_entropy(coarse.logits[:redrawn], resize(masks, SKETCH[1]))
            missed = resize(fake[:redrawn] - real[:redrawn], 64).movedim(1, -1)
            terms = {
                "adversarial": generator_loss(fake_logits),
                "layout": stage.layout_weight * layout,
                "codes": stage.info_weight * code_error(unshaded, logits.softmax(1), t),
                "l1": stage.l1_weight * codes.to_opponent(missed + 0.5).abs().mean(),
                "perceptual": stage.perceptual_weight * _apart(on_real, on_fake, redrawn),
                "range": overshoot(fake),
            }
            if moved:
                terms["carry"] = stage.carry_weight * changes.carry_error(fake, batch["look"])
                error = changes.direction_error(on_fake.summary, batch["summary"])
                terms["direction"] = stage.direction_weight * error
        return {"generator": terms, "critic": {"critic": critic_loss(real_logits, fake_logits)}}

    def _draw(self, z: Tensor, t: Tensor, sketch: Tensor, moved: int) -> tuple[Canvas, Canvas]:
        """The canvases before the sketch and at the end."""
        generator, noise = self.model.generator, changes.twin_noise(moved)
        coarse = generator.grow(generator.begin(z, t), z, t, (4, SKETCH[1]), noise)
        canvas = generator.trace(coarse, sketch)
        return coarse, generator.grow(canvas, z, t, (SKETCH[1], generator.size), noise)

    def _features(self, pictures: Tensor, batch: Batch) -> Features:
        with float32(pictures):
            pictures = augment.light(pictures, batch["light"])
            view = resize(pictures, SEEN_AT) if pictures.shape[2] > SEEN_AT else pictures
            view = augment.cutout(augment.crop(view, batch["windows"], SEEN_AT), batch["holes"])
        # Whole pixels: a head that always saw them at one offset would have a grid drawn for it.
        places = torch.arange(pictures.shape[2] - JITTER, device=pictures.device)
        rows, columns = batch["jitter"] + places
        pixels = pictures.index_select(2, rows).index_select(3, columns)
        return Features(pixels, self.convnet(view), *self.vit.maps(view))

    def score(self, model: TrGAN) -> dict[str, float]:
        """The Fréchet distance is on the ViT's class token, to the photos that it learns from."""
        real, fake = [], []
        for part in self.photos[: self.stage.scored].split(50):
            t = model.prior(len(part))
            drawn = model.generator(torch.randn(len(t), model.generator.latent).to(t), t)
            real.append(self.vit(self.train[part.tolist()])[:, 0])
            fake.append(self.vit(drawn.clamp(0, 1))[:, 0])
        pairs = scores.frame_pairs(self.held_out, most=min(40, self.stage.scored))
        distance = scores.frechet(torch.cat(real), torch.cat(fake))
        return {"distance": distance} | scores.scene_scores(pairs, scores.draw(model, pairs))

    def sheet(self, model: TrGAN) -> Image.Image:
        return sheets.scenes(model, cell=model.generator.size)


def _lighting(t: Tensor) -> Tensor:
    """The colour of the whole scene beside that of its first region, the sky."""
    colour = t[:, codes.COLOUR]
    return torch.cat([(colour * codes.shares(t)[:, None]).sum(2), 0.5 * colour[:, :, 0]], 1)


def _apart(real: Features, fake: Features, count: int) -> Tensor:
    """A perceptual distance (Zhang et al. 2018) between the first `count` pictures of each."""
    maps = ([x[:count].float() for x in (*f.stages[:3], *f.patches[:2])] for f in (real, fake))
    return (
        1
        - torch.stack(
            [F.cosine_similarity(*both).mean() for both in zip(*maps, strict=True)]
        ).mean()
    )
