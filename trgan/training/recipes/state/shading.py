"""Training of the shading network on real and on synthetic shadows.

The target for a camera's frame is its ratio to the median of that camera's overcast frames. The
target for an overcast photo is the shadow that is composited onto it.
"""

from typing import Literal

import torch
from PIL import Image
from torch import Tensor

from trgan import TrGAN, TrGANError
from trgan.networks.filters import blur, ramp
from trgan.networks.resampling import resize
from trgan.networks.state.layers import LOG_OFFSET
from trgan.networks.state.names import DUSK, FOG, NIGHT, SNOW, SUN, get_class_indices
from trgan.training.data import augment, occluders
from trgan.training.data.pictures import Pictures
from trgan.training.metrics import sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, Student, float32
from trgan.training.recipes.stage import Share
from trgan.training.recipes.state.base import StateStageConfig, predict_states

CROP_SIZE = 112
REFERENCE_FRAME_COUNT = 8
MAX_OVERCAST_SUN = 0.24  # the highest `sun` score of a photo that receives synthetic shadows
BROAD_SIZE = 5  # variation that an image of this size can show has a lower loss weight
SHADOW_TINT = torch.tensor([1.1, 1.0, 0.8], device="cpu")[:, None, None]  # the sky fills shadows
_SHADOW_RECEIVERS = get_class_indices("grass", "ground", "rock", "road", "buildings")


class ShadingConfig(StateStageConfig):
    """The settings of the recipe `shading`.

    Attributes:
        synthetic_fraction: The fraction of a batch with synthetic shadows on annotated photos.
    """

    needs_cameras = True

    recipe: Literal["shading"]
    synthetic_fraction: Share = 0.3


def _compute_log_luminance(images: Tensor) -> Tensor:
    return (images.mean(-3, keepdim=True) + LOG_OFFSET).log()


class CameraFrames:
    """Daylight frames of fixed cameras, each with its camera's overcast reference."""

    def __init__(self, model: TrGAN, dataset: Pictures, scored: Pictures, data: Data) -> None:
        """`scored` has the frames whose state is predicted if the annotations lack it."""
        self.dataset, self.frames, self.references, weights = dataset, [], [], []
        for frames, selected in zip(dataset.cameras, scored.cameras, strict=True):
            states = data.annotations.get_states(dataset, frames) if data.annotations else None
            if states is None or states.isnan().any():
                frames, states = selected, predict_states(model.state_encoder, dataset, selected)
            obscured = states[:, [NIGHT, FOG]].amax(1) + 0.3 * states[:, DUSK]
            snow_change = (states[:, SNOW] - states[:, SNOW].median()).abs()
            count = min(REFERENCE_FRAME_COUNT, -(-len(frames) // 3))
            overcast = (states[:, SUN] + obscured + snow_change).argsort()[:count].tolist()
            luminance = _compute_log_luminance(dataset.raw([frames[k] for k in overcast]) / 255)
            centered = luminance - luminance.mean((2, 3), keepdim=True)
            self.references.append(centered.quantile(0.5, 0))
            self.frames += [(frame, len(self.references) - 1) for frame in frames]
            weight = (0.08 + states[:, SUN] ** 2) * ramp(obscured + snow_change, 0.7, 0.3) + 1e-4
            weights.append(weight / weight.sum().sqrt())
        self.weights = torch.cat(weights)

    def sample(self, count: int) -> Tensor:
        """Return crops (count, 5, CROP_SIZE, CROP_SIZE): RGB, log shading and loss weight."""
        rows = torch.multinomial(self.weights, count, replacement=True).tolist()
        indices, cameras = zip(*(self.frames[row] for row in rows), strict=True)
        images = self.dataset.raw(indices) / 255
        references = torch.stack([self.references[camera] for camera in cameras])
        # Clouds differ between frames, so only pixels that the reference shows as land count.
        brightest = references.flatten(1)[:, ::61].quantile(0.97, 1)[:, None, None, None]
        height = torch.linspace(0, 1, images.shape[2])[:, None]
        is_sky = ramp(references - brightest, -0.3, -0.15) * ramp(height, 0.65, 0.45)
        maps = [images, _compute_log_luminance(images) - references, 1.02 - is_sky]
        windows = augment.boxes(count, (0.3, 0.7), (0.35, 0.8))
        windows[:, 1, 2] = windows[:, 1, 2].abs()  # the lower part of a frame has more land
        return augment.crop(torch.cat(maps, 1), windows, CROP_SIZE)


class SyntheticShadows:
    """Overcast photos with the shadows of trees, poles and buildings composited on."""

    def __init__(self, model: TrGAN, data: Data, stencil_count: int) -> None:
        assert data.annotations
        self.photos, self.masks = data.annotations.photos, data.annotations.masks
        self.is_receiver = data.annotations.allowed_classes[:, _SHADOW_RECEIVERS].any(1).float()
        states = predict_states(model.state_encoder, self.photos, self.photos.stills)
        areas = self.is_receiver[self.masks[:, ::8, ::8].long()].mean((1, 2))
        self.weights = areas * (states[:, [SUN, NIGHT]].amax(1) < MAX_OVERCAST_SUN) + 1e-6
        self.stencils = occluders.stencils(stencil_count, 2 * CROP_SIZE)

    def sample(self, count: int) -> Tensor:
        """Return crops in the layout of `CameraFrames.sample`."""
        rows = torch.multinomial(self.weights, count, replacement=True).tolist()
        maps = [self.photos.raw(rows) / 255, self.is_receiver[self.masks[rows, None].long()]]
        windows = augment.boxes(count, (0.45, 0.9), (0.5, 0.9))
        images, receivers = augment.crop(torch.cat(maps, 1), windows, CROP_SIZE).split([3, 1], 1)

        # A rotated stencil, foreshortened as on the ground.
        angle = augment.uniform(0, 2 * torch.pi, count)
        rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1)
        scales = torch.stack([augment.uniform(0.3, 1, count), augment.uniform(0.6, 3, count)], 1)
        shift = augment.uniform(-0.6, 0.6, count, 2, 1)
        transform = torch.cat([rotation.view(-1, 2, 2) * scales[:, None], shift], 2)
        stencils = self.stencils[torch.randint(len(self.stencils), (count,))]
        shadows = resize(augment.crop(stencils, transform, 2 * CROP_SIZE), CROP_SIZE)
        shadows = shadows.lerp(blur(blur(shadows)), torch.rand(count, 1, 1, 1) ** 2) * receivers
        depth = augment.uniform(0.4, 1.5, count, 1, 1, 1) * augment.chance(0.85, count, 1, 1, 1)
        sunlit = (images * (0.25 * depth * SHADOW_TINT).exp()).clamp(max=1)
        shaded = sunlit * (-depth * shadows * SHADOW_TINT).exp()
        target = _compute_log_luminance(shaded) - _compute_log_luminance(sunlit)
        return torch.cat([shaded, target, torch.ones_like(target)], 1)


def _compute_error(residual: Tensor, weights: Tensor) -> Tensor:
    """A weighted L2 norm per image, which ignores a constant offset and discounts broad ones."""
    residual = blur(residual)
    offset = (residual * weights).mean((2, 3), keepdim=True) / weights.mean((2, 3), keepdim=True)
    residual = (residual - offset) * weights
    broad = resize(resize(residual, BROAD_SIZE), residual.shape[2])
    return ((residual - 0.7 * broad).square().mean((1, 2, 3)) + 1e-3).sqrt().mean()


class ShadingRecipe(Recipe[TrGAN]):
    settings = ShadingConfig

    def __init__(self, model: TrGAN, stage: ShadingConfig, data: Data) -> None:
        if not data.train.cameras:
            raise TrGANError("The stage shading needs a camera with two frames or more.")
        self.stage, self.network = stage, model.state_renderer.shading
        self.students = {"shading": Student(self.network, stage.lr)}
        train, validation = stage.select_images(data)
        self.frames = CameraFrames(model, data.train, train, data)
        self.validation = self.frames
        if validation.cameras:
            self.validation = CameraFrames(model, data.held_out, validation, data)
        self.synthetic = None
        if data.annotations and stage.synthetic_fraction:
            self.synthetic = SyntheticShadows(model, data, min(400, stage.images))

    def batch(self, count: int, seen: int) -> Batch:
        synthetic_count = int(count * self.stage.synthetic_fraction) if self.synthetic else 0
        samples = [self.frames.sample(count - synthetic_count)] if synthetic_count < count else []
        if self.synthetic and synthetic_count:
            samples.append(self.synthetic.sample(synthetic_count))
        return {"samples": torch.cat(samples), "jitter": 0.8 * torch.rand(count)}

    def losses(self, batch: Batch) -> Losses:
        images, target, weights = batch["samples"].split([3, 1, 1], 1)
        shading = self.network(augment.colour_jitter(images, batch["jitter"]))
        with float32(images):
            terms = {
                "shading": _compute_error(shading - target, weights),
                "offset": 0.05 * shading.square().mean(),
            }
        return {"shading": terms}

    def score(self, model: TrGAN) -> dict[str, float]:
        images, target, weights = self.validation.sample(96).to(model.device).split([3, 1, 1], 1)
        error = _compute_error(model.state_renderer.shading(images) - target, weights)
        return {"relative shading error": (error / _compute_error(target, weights)).item()}

    def sheet(self, model: TrGAN) -> Image.Image:
        samples = self.validation.sample(8)
        if self.synthetic:
            samples = torch.cat([samples, self.synthetic.sample(4)])
        images, target, _ = samples.to(model.device).split([3, 1, 1], 1)
        rows = [
            images * (shading.mean((2, 3), keepdim=True) - shading).exp()
            for shading in (model.state_renderer.shading(images), target)
        ]
        return sheets.rows([images, *rows], down=["photo", "without shading", "target"])
