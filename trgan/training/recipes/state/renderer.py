"""Training of the state renderer on aligned camera frames and on unpaired photos.

A camera's frame is rendered into the state of another frame, and compared pixel by pixel. A photo
is rendered into the state of another photo, and compared by the color distribution of each region.
"""

from dataclasses import replace
from typing import Literal

import torch
import torch.nn.functional as F
from PIL import Image
from pydantic import NonNegativeFloat
from torch import Tensor

from trgan import TrGAN, TrGANError
from trgan.networks import filters
from trgan.networks.codes import to_opponent
from trgan.networks.resampling import resize
from trgan.networks.state.names import AUTUMN, FOG, NIGHT, SNOW, SUNSET
from trgan.networks.state.parameters import RenderParameters
from trgan.networks.state.parser import OUTPUT_SIZE
from trgan.networks.state.predictor import compute_darkness
from trgan.networks.state.renderer import StateRenderer, SurfaceMaps, select_classes
from trgan.training.data import augment
from trgan.training.data.pictures import Pictures
from trgan.training.metrics import sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, adam, float32
from trgan.training.recipes.stage import Share
from trgan.training.recipes.state import analysis
from trgan.training.recipes.state.base import StateStageConfig, get_indices

CROP_SIZE = 80
QUANTILE_COUNT, PROJECTION_COUNT = 96, 8  # of the sliced Wasserstein distance
MAX_ANNOTATED_SOURCES = 500
CANDIDATE_COUNT = 6  # an unpaired target is the one of so many whose layout is nearest
_RARE_AXES = [NIGHT, SUNSET, FOG, SNOW, AUTUMN]
_MATCHED_REGIONS = [  # their color distributions are matched, also between different locations
    ("trees",),
    ("grass",),
    ("water",),
    ("mountain", "ground", "rock"),
]


class RendererConfig(StateStageConfig):
    """The settings of the recipe `renderer`.

    Attributes:
        unpaired_fraction: The fraction of a batch that has no aligned target.
        distribution_weight: The weight of matching color distributions. L1 alone flattens images.
        prior_weight: The weight of the priors on material gains and snow cover.
        source_jitter: The strength of the random exposure and saturation of source images.
    """

    needs_cameras = True

    recipe: Literal["renderer"]
    unpaired_fraction: Share = 0.4
    distribution_weight: NonNegativeFloat = 1.0
    prior_weight: NonNegativeFloat = 1.0
    source_jitter: NonNegativeFloat = 1.0


class PairSampler:
    """Samples a source and a target. Rare states are targets more often, and sources less often."""

    def __init__(self, model: TrGAN, dataset: Pictures, sources: Pictures | None = None) -> None:
        parts = [analysis.analyze_images(model, dataset, get_indices(dataset))]
        if sources:
            parts.append(analysis.analyze_images(model, sources, sources.stills))
        self.maps, self.states = (torch.cat(tensors) for tensors in zip(*parts, strict=True))
        rows = torch.arange(len(self.states))
        counts = [len(dataset.stills), *map(len, dataset.cameras)]
        self.photos, *self.cameras, extra_sources = rows.split([*counts, len(rows) - sum(counts)])
        self.sources = torch.cat([self.photos, extra_sources])
        rarity = self.states[:, _RARE_AXES].amax(1)
        self.source_weights = 1.15 - rarity
        self.target_weights = 0.15 + rarity**2 + 2 * self.states[:, AUTUMN] ** 2
        self.layouts = analysis.unpack_maps(self.maps[..., ::8, ::8])[1].mean((2, 3)).sqrt()

    def sample_aligned(self) -> tuple[int, int]:
        frames = self.cameras[int(torch.randint(len(self.cameras), ()))]
        source = frames[torch.multinomial(self.source_weights[frames], 1)]
        distances = (self.states[frames] - self.states[source]).square().sum(1) + 0.05
        target = frames[torch.multinomial(distances * self.target_weights[frames], 1)]
        return int(source), int(target)

    def sample_unpaired(self) -> tuple[int, int]:
        source = self.sources[torch.multinomial(self.source_weights[self.sources], 1)]
        rows = torch.multinomial(self.target_weights[self.photos], CANDIDATE_COUNT, True)
        candidates = self.photos[rows]
        distances = (self.layouts[candidates] - self.layouts[source]).norm(dim=1)
        return int(source), int(candidates[distances.argmin()])

    def sample(self, count: int, unpaired_fraction: float, jitter: float) -> Batch:
        unpaired_count = int(count * unpaired_fraction) if len(self.photos) else 0
        pairs = [self.sample_aligned() for _ in range(count - unpaired_count)]
        pairs += [self.sample_unpaired() for _ in range(unpaired_count)]
        source, target = torch.tensor(pairs).T
        is_aligned = torch.arange(count) < count - unpaired_count
        # Photos are more saturated than webcam frames.
        saturation = (jitter * is_aligned * (0.15 * torch.randn(count) + 0.2)).exp()
        exposure = (jitter * 0.2 * torch.randn(count)).exp()
        margin = OUTPUT_SIZE - CROP_SIZE
        return {
            "source": self.maps[source],
            "target": self.maps[target],
            "source_state": self.states[source],
            "target_state": self.states[target],
            "is_aligned": is_aligned.float(),
            "lighting": torch.stack([saturation, 0 * exposure, *[exposure] * 3], 1),
            "target_lighting": torch.stack([saturation, 0 * exposure, *[exposure**0] * 3], 1),
            "rows": torch.arange(CROP_SIZE) + torch.randint(margin // 2, margin + 1, ()),
            "columns": torch.arange(CROP_SIZE) + torch.randint(margin + 1, ()),
            "noise": torch.randn(count, 1, 12, 12),
        }


def _render_batch(
    renderer: StateRenderer, batch: Batch, is_cropped: bool = True
) -> tuple[Tensor, Tensor, SurfaceMaps, Tensor, RenderParameters]:
    """Return the result, the target, the source's maps, the target's classes and the parameters."""

    def crop_maps(maps: Tensor) -> Tensor:
        return maps[:, :, batch["rows"][:, None], batch["columns"]] if is_cropped else maps

    images, classes, _, _ = analysis.unpack_maps(batch["source"][..., ::3, ::3])
    source_light = analysis.measure_light_code(augment.light(images, batch["lighting"]), classes)
    images, classes, _, _ = analysis.unpack_maps(batch["target"][..., ::3, ::3])
    target_light = analysis.measure_light_code(
        augment.light(images, batch["target_lighting"]), classes
    )
    parameters = renderer.predictor(
        batch["source_state"], source_light, batch["target_state"], target_light
    )
    # Two locations differ in their surfaces, so unpaired samples do not train tone or illuminant.
    is_aligned = batch["is_aligned"][:, None]
    level = parameters.gain.mean(1, keepdim=True)
    chroma = parameters.gain - level
    parameters = parameters._replace(
        tone=parameters.tone.detach().lerp(parameters.tone, is_aligned),
        shading=parameters.shading.detach().lerp(parameters.shading, is_aligned),
        gain=level + chroma.detach().lerp(chroma, is_aligned),
    )
    images, classes, log_depth, shading = analysis.unpack_maps(crop_maps(batch["source"]))
    target, target_classes, _, _ = analysis.unpack_maps(crop_maps(batch["target"]))
    target = augment.light(target, batch["target_lighting"])
    noise = 1.4 * resize(batch["noise"], images.shape[2])
    darkness = compute_darkness(batch["source_state"])[..., None, None]
    maps = SurfaceMaps(classes, log_depth, shading, 1 - classes[:, :1], noise, darkness)
    result = renderer(augment.light(images, batch["lighting"]), maps, parameters)
    return result, target, maps, target_classes, parameters


def _compute_features(images: Tensor) -> Tensor:
    """Return (batch, 4, h, w): opponent colors, and the magnitude of the fine detail."""
    colors = to_opponent(images.movedim(1, -1)).movedim(-1, 1)
    detail = (colors[:, :1] - filters.blur(colors[:, :1])).abs()
    return torch.cat([colors[:, :1], 0.6 * colors[:, 1:], 2 * detail], 1)


def _compute_sliced_distance(
    features: Tensor, weights: Tensor, target_features: Tensor, target_weights: Tensor
) -> Tensor:
    """Return the sliced Wasserstein distance (batch, regions) between weighted pixel samples."""
    axes = F.normalize(
        torch.randn(features.shape[1], PROJECTION_COUNT, device=features.device), dim=0
    )
    quantiles = (torch.arange(QUANTILE_COUNT, device=features.device) + 0.5) / QUANTILE_COUNT

    def sample_sorted(maps: Tensor, region_weights: Tensor) -> Tensor:
        cumulative = F.normalize(region_weights.flatten(2) ** 2 + 1e-8, p=1, dim=2).cumsum(2)
        indices = torch.searchsorted(cumulative, quantiles.repeat(*cumulative.shape[:2], 1))
        indices = indices.clamp(max=cumulative.shape[2] - 1).flatten(1)[:, None]
        samples = maps.flatten(2).gather(2, indices.expand(-1, maps.shape[1], -1)).mT @ axes
        return samples.unflatten(1, (-1, QUANTILE_COUNT)).sort(2).values

    difference = sample_sorted(features, weights) - sample_sorted(target_features, target_weights)
    return difference.abs().mean((2, 3))


def _get_region_weights(classes: Tensor) -> Tensor:
    """Return the weights of `_MATCHED_REGIONS`, and last those of all other land."""
    regions = torch.stack([select_classes(classes, *names)[:, 0] for names in _MATCHED_REGIONS], 1)
    return torch.cat([regions, (1 - classes[:, :1] - regions.sum(1, keepdim=True)).relu()], 1)


def _compute_pixel_error(result: Tensor, target: Tensor, land: Tensor) -> Tensor:
    error = to_opponent((result - target + 0.5).movedim(1, -1)).abs().mean(3)
    return (error * land[:, 0]).mean((1, 2)) / (land.mean((1, 2, 3)) + 0.05)


class RendererRecipe(Recipe[TrGAN]):
    settings = RendererConfig

    def __init__(self, model: TrGAN, stage: RendererConfig, data: Data) -> None:
        if not data.train.cameras:
            raise TrGANError("The stage renderer needs a camera with two frames or more.")
        self.stage, self.renderer = stage, model.state_renderer
        self.students = {"renderer": adam(self.renderer, stage.lr, beta1=0.9)}
        train, validation = stage.select_images(data)
        sources = None
        if data.annotations:
            photos = data.annotations.photos
            stride = -(-len(photos.stills) // MAX_ANNOTATED_SOURCES)
            sources = replace(photos, stills=photos.stills[::stride])
        self.sampler = PairSampler(model, train, sources)
        self.validation = PairSampler(model, validation) if validation.cameras else self.sampler

    def batch(self, count: int, seen: int) -> Batch:
        return self.sampler.sample(count, self.stage.unpaired_fraction, self.stage.source_jitter)

    def losses(self, batch: Batch) -> Losses:
        with float32(batch["noise"]):
            raw, target, maps, target_classes, parameters = _render_batch(self.renderer, batch)
            result = raw + (raw.clamp(0, 1) - raw).detach()
            is_aligned = batch["is_aligned"]
            target_classes = target_classes.lerp(maps.classes, is_aligned[:, None, None, None])
            weights, target_weights = map(_get_region_weights, (maps.classes, target_classes))
            distances = _compute_sliced_distance(
                _compute_features(result), weights, _compute_features(target), target_weights
            )
            overlap = weights.mean((2, 3)).minimum(target_weights.mean((2, 3)))
            # The colors of one location's buildings say nothing about those of another's.
            overlap = torch.cat([overlap[:, :-1], overlap[:, -1:] * is_aligned[:, None]], 1)
            overlap = overlap * filters.ramp(overlap, 0.02, 0.1) / (overlap.sum(1, True) + 0.2)
            # Errors are more visible in a dark image.
            visibility = (
                filters.mean(target.mean(1, True), maps.land).flatten() + 0.2
            ).rsqrt() * 0.7
            distribution = (visibility * (distances * overlap).sum(1)).mean()
            prior = 0.3 * parameters.material_gains.square().mean()
            prior = prior + 1.5 * parameters.material_gains.var(2).mean()
            prior = prior + 0.05 * parameters.material_saturations.square().mean()
            prior = prior + 0.004 * self.renderer.snow_cover.square().mean()
            pixel_error = _compute_pixel_error(result, target, maps.land)
            terms = {
                "pixels": (is_aligned * visibility * pixel_error).mean(),
                "distribution": 2 * self.stage.distribution_weight * distribution,
                "range": 5 * (raw - raw.clamp(0, 1.05)).square().mul(maps.land).mean(),
                "prior": self.stage.prior_weight * prior,
            }
        return {"renderer": terms}

    def _render_validation(
        self, model: TrGAN, count: int, unpaired_fraction: float
    ) -> list[Tensor]:
        """Return the source, the result, the target and the land weights of whole frames."""
        batch = self.validation.sample(count, unpaired_fraction, jitter=0)
        batch = {name: tensor.to(model.device) for name, tensor in batch.items()}
        result, target, maps, _, _ = _render_batch(model.state_renderer, batch, is_cropped=False)
        source = analysis.unpack_maps(batch["source"])[0]
        return [source, result.clamp(0, 1), target, maps.land]

    def score(self, model: TrGAN) -> dict[str, float]:
        source, result, target, land = self._render_validation(model, 128, unpaired_fraction=0)
        error, unedited = (_compute_pixel_error(x, target, land).mean() for x in (result, source))
        return {"relative land error": (error / unedited).item()}

    def sheet(self, model: TrGAN) -> Image.Image:
        source, result, target, land = self._render_validation(model, 12, unpaired_fraction=0.5)
        rows = [source, source.lerp(result, land), target]
        return sheets.rows(rows, down=["photo", "rendered land", "target"])
