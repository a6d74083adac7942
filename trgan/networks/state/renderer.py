"""The state renderer: a differentiable model of light, foliage, snow, fog and lit windows.

Networks predict only scalar maps and global colors, so it cannot paint colored blotches. The maps
depend on the photo alone, and the parameters on the change of state alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trgan.networks import filters
from trgan.networks.constants import constant
from trgan.networks.filters import blur, ramp
from trgan.networks.resampling import resize
from trgan.networks.state.layers import LOG_OFFSET
from trgan.networks.state.names import BUILDING_CLASSES, PARSER_CLASSES
from trgan.networks.state.parameters import (
    FOG_LAYER,
    GRASS_LAYER,
    MATERIALS,
    SNOW_LAYER,
    TREES_LAYER,
    RenderParameters,
)
from trgan.networks.state.predictor import ParameterPredictor
from trgan.networks.state.shading import ShadingNetwork

RELIEF_CHANNELS = 4  # a constant, fine relief, broad relief and the vertical gradient
SNOW_PRIOR = {  # each class's logit of snow cover, per channel of the relief
    "sky": (0.0, 0.0, 0.0, 0.0),
    "water": (-7.0, 0.0, 0.0, 0.0),
    "mountain": (0.5, 1.5, 1.0, 0.0),
    "trees": (-1.5, 1.6, 0.6, 0.3),
    "grass": (4.0, 1.0, 0.7, 0.0),
    "ground": (3.5, 1.0, 0.7, 0.0),
    "rock": (-0.8, 1.0, 1.2, 0.6),
    "buildings": (-6.0, 0.0, 0.0, 0.5),
    "road": (1.5, 1.0, 1.0, 0.0),
    "vehicles": (-6.0, 0.0, 0.0, 0.5),
    "people": (-12.0, 0.0, 0.0, 0.0),
    "roofs": (5.0, 0.3, 0.0, 0.0),
    "windows": (-8.0, 0.0, 0.0, 0.0),
}
_SNOW_PRIOR = torch.tensor([SNOW_PRIOR[name] for name in PARSER_CLASSES], device="cpu")
_MATERIAL_MATRIX = torch.tensor(
    [[float(name in group) for name in PARSER_CLASSES] for group in MATERIALS.values()],
    device="cpu",
)
_FOLIAGE_VARIATION = torch.tensor([0.1, -0.3, 0.0], device="cpu")  # the prior: yellow to red
_LUMA = torch.tensor([0.3, 0.59, 0.11], device="cpu")[:, None, None]


@dataclass(frozen=True)
class RendererConstants:
    """The parts of the image formation model that the training data does not determine."""

    broad_relief_size: int = 14  # the image size whose detail separates broad relief from light
    relief_floor: float = 0.04  # added to the local standard deviation of log luminance
    greenness_range: tuple[float, float] = (0.0, 0.22)  # log of green over blue, for leaves
    redness_range: tuple[float, float] = (0.45, 0.15)  # log of red over green, which spares flowers
    snow_logit_per_level: float = 6.0
    snow_shading: float = 0.6  # the fraction of the remaining sunlight that shows on snow
    fog_depth_exponent: float = 0.9
    fog_reference_depth: float = 4.0  # in log meters; the scene's own mean has the larger weight
    fog_reference_density: float = 0.75  # the optical depth there
    fog_scene_weight: float = 0.75
    window_logit_offset: float = -0.3
    window_darkness_weight: float = 7.0  # logits per unit of log contrast with the wall around
    window_size: int = 36  # the image size that is too small to show a window
    window_sharpness: float = 2.0
    window_noise_range: tuple[float, float] = (-1.1, -0.3)  # some windows stay dark
    window_color: tuple[float, float, float] = (1.0, 0.76, 0.42)
    window_glow: float = 0.9  # the gain on walls around a lit window
    lamp_range: tuple[float, float] = (0.6, 0.9)  # the brightness of a light that is already on


CONSTANTS = RendererConstants()
_WINDOW_COLOR = torch.tensor(CONSTANTS.window_color, device="cpu")[:, None, None]


class SurfaceMaps(NamedTuple):
    """What the renderer knows of a photo. Each map is (batch, channels, height, width)."""

    classes: Tensor  # probabilities of PARSER_CLASSES
    log_depth: Tensor
    shading: Tensor  # see `ShadingNetwork`
    land: Tensor  # the weight of each pixel in the land's statistics
    noise: Tensor  # smooth, with unit variance; it varies foliage and windows
    darkness: Tensor  # (batch, 1, 1, 1): see `compute_darkness`


def _compute_luminance(images: Tensor) -> Tensor:
    return (images * constant(_LUMA, images)).sum(1, keepdim=True)


def select_classes(classes: Tensor, *names: str) -> Tensor:
    """Return the summed probability (batch, 1, h, w) of the named parser classes."""
    return torch.stack([classes[:, PARSER_CLASSES.index(name)] for name in names], 1).sum(1, True)


def _low_pass(maps: Tensor, size: int) -> Tensor:
    height, width = maps.shape[2:]
    return resize(blur(resize(maps, filters.scaled((height, width), size))), (height, width))


def _as_maps(parameters: Tensor) -> Tensor:
    return parameters[..., None, None]


class StateRenderer(nn.Module):
    """`shading` analyzes a photo, `predictor` a change of state, and `forward` composes them."""

    def __init__(self) -> None:
        super().__init__()
        self.shading = ShadingNetwork()
        self.predictor = ParameterPredictor()
        self.snow_cover = nn.Parameter(torch.zeros(len(PARSER_CLASSES), RELIEF_CHANNELS))
        self.snow_texture = nn.Parameter(torch.zeros(2))
        self.foliage_variation = nn.Parameter(torch.zeros(3))
        self.fog_falloff = nn.Parameter(torch.zeros(1))

    def forward(self, images: Tensor, maps: SurfaceMaps, parameters: RenderParameters) -> Tensor:
        """Return the land `images` (batch, 3, h, w) in the target state. It may exceed [0, 1]."""
        shading = maps.shading - filters.mean(maps.shading, maps.land)
        unshaded = images * (-_as_maps(parameters.shading) * shading).exp()
        relief = self._measure_relief(images, shading)
        materials = torch.einsum("mk,bkhw->bmhw", constant(_MATERIAL_MATRIX, images), maps.classes)
        result = self._adjust_tone(unshaded, materials, maps, parameters)
        result = self._recolor_foliage(result, images, maps, parameters)
        result = result * torch.einsum("bmc,bmhw->bchw", parameters.material_gains, materials).exp()
        # A shoulder, so that a gain above 1 leaves white at 1 and does not clip the highlights.
        excess_gain = _as_maps(parameters.gain.mean(1, True)).expm1().relu()
        result = result / (1 + excess_gain * _compute_luminance(result).clamp(max=1).square())
        result = self._add_snow(result, relief, shading, maps, parameters)
        result = result * _as_maps(parameters.gain).exp()
        result = self._add_lights(result, images, relief, maps, parameters)
        return self.add_fog(result, self._compute_fog_depth(maps), parameters)

    def _measure_relief(self, images: Tensor, shading: Tensor) -> Tensor:
        """Return fine relief, broad relief and the vertical gradient of log luminance."""
        luminance = (_compute_luminance(images) + LOG_OFFSET).log() - shading
        smooth = blur(blur(luminance))
        broad = smooth - _low_pass(luminance, CONSTANTS.broad_relief_size)
        gradient = F.pad(blur(luminance), (0, 0, 1, 1), mode="replicate")
        return torch.cat([luminance - smooth, broad, gradient[:, :, :-2] - gradient[:, :, 2:]], 1)

    def _adjust_tone(
        self, images: Tensor, materials: Tensor, maps: SurfaceMaps, parameters: RenderParameters
    ) -> Tensor:
        contrast, saturation = _as_maps(parameters.tone).split(1, 1)
        saturation = saturation + (_as_maps(parameters.material_saturations) * materials).sum(
            1, True
        )
        luminance = _compute_luminance(images)
        level = (luminance + LOG_OFFSET).log()
        gain = (contrast * (level - filters.mean(level, maps.land))).exp()
        return luminance.lerp(images, saturation.exp()) * gain

    def _recolor_foliage(
        self, images: Tensor, source: Tensor, maps: SurfaceMaps, parameters: RenderParameters
    ) -> Tensor:
        red, green, blue = (source + LOG_OFFSET).log().split(1, 1)
        is_leaf = ramp(green - blue, *CONSTANTS.greenness_range)
        is_leaf = is_leaf * ramp(red - green, *CONSTANTS.redness_range)
        luminance = _compute_luminance(images)
        variation = (
            _as_maps(self.foliage_variation + constant(_FOLIAGE_VARIATION, images)) * maps.noise
        )
        for name, layer in ("trees", TREES_LAYER), ("grass", GRASS_LAYER):
            color = _as_maps(parameters.colors[:, layer])
            # Autumn colors vary from crown to crown, in proportion to how red they are.
            color = color + variation * (color[:, :1] - color[:, 1:2]).relu()
            opacity = _as_maps(parameters.amounts[:, layer, None]).clamp(max=1) * is_leaf
            images = images.lerp(
                luminance * color.exp(), opacity * select_classes(maps.classes, name)
            )
        return images

    def _add_snow(
        self,
        images: Tensor,
        relief: Tensor,
        shading: Tensor,
        maps: SurfaceMaps,
        parameters: RenderParameters,
    ) -> Tensor:
        level = _as_maps(parameters.amounts[:, SNOW_LAYER, None])
        variance = _low_pass(relief.square(), CONSTANTS.broad_relief_size)
        normalized = relief / (variance.clamp(min=1e-8).sqrt() + CONSTANTS.relief_floor)
        weights = constant(_SNOW_PRIOR, images) + self.snow_cover
        weights = torch.einsum("kf,bkhw->bfhw", weights, maps.classes)
        logits = weights[:, :1] + (weights[:, 1:] * normalized).sum(1, keepdim=True)
        logits = logits + CONSTANTS.snow_logit_per_level * (level.clamp(max=1.3) - 1)
        cover = (1.5 * logits).sigmoid() * (4 * level).clamp(max=1)

        sunlight = (1 - _as_maps(parameters.shading)).relu() * CONSTANTS.snow_shading * shading
        texture = (relief[:, :2] * _as_maps(0.25 + 0.2 * self.snow_texture.tanh())).sum(1, True)
        snow = (_as_maps(parameters.colors[:, SNOW_LAYER]) + sunlight + texture).exp()
        return images.lerp(snow, cover)

    def _add_lights(
        self,
        images: Tensor,
        source: Tensor,
        relief: Tensor,
        maps: SurfaceMaps,
        parameters: RenderParameters,
    ) -> Tensor:
        is_lamp = maps.darkness * ramp(source.amax(1, keepdim=True), *CONSTANTS.lamp_range)
        is_lamp = is_lamp * ramp(relief[:, :2].sum(1, keepdim=True), 0.2, 0.6)
        images = images.lerp(images.maximum(source), is_lamp)

        buildings = select_classes(maps.classes, *BUILDING_CLASSES)
        luminance = (_compute_luminance(source) + LOG_OFFSET).log()
        darkness = (_low_pass(luminance, CONSTANTS.window_size) - luminance).clamp(-0.12, 0.45)
        probability = select_classes(maps.classes, "windows")
        logits = probability.logit(2e-3).clamp(max=0.8) + CONSTANTS.window_logit_offset
        logits = logits + CONSTANTS.window_darkness_weight * darkness
        windows = (CONSTANTS.window_sharpness * logits).sigmoid() * buildings
        windows = windows * ramp(maps.noise, *CONSTANTS.window_noise_range)
        windows = windows * _as_maps(parameters.lights).clamp(max=1)
        color = constant(_WINDOW_COLOR, images)
        glow = CONSTANTS.window_glow * _low_pass(windows, 2 * CONSTANTS.broad_relief_size)
        radiance = color * (0.8 + 0.1 * maps.noise - 0.35 * relief[:, :1]).clamp(0.3, 1)
        lit = images + glow * color * _compute_luminance(source).sqrt() * buildings
        return lit.lerp(radiance.maximum(lit), windows)

    def _compute_fog_depth(self, maps: SurfaceMaps) -> Tensor:
        """Return optical depths at unit density. They are partly relative to the scene's scale."""
        reference = CONSTANTS.fog_scene_weight * filters.mean(maps.log_depth, maps.land)
        reference = reference + (1 - CONSTANTS.fog_scene_weight) * CONSTANTS.fog_reference_depth
        exponent = CONSTANTS.fog_depth_exponent + 0.2 * self.fog_falloff.tanh()
        return (exponent * (maps.log_depth - reference)).exp() * CONSTANTS.fog_reference_density

    @staticmethod
    def add_fog(
        images: Tensor, optical_depth: Tensor | float, parameters: RenderParameters
    ) -> Tensor:
        """Apply Koschmieder's law: transmission falls exponentially with optical depth."""
        transmission = (-_as_maps(parameters.amounts[:, FOG_LAYER, None]) * optical_depth).exp()
        airlight = _as_maps(parameters.colors[:, FOG_LAYER] + parameters.gain).exp()
        return images.lerp(airlight, 1 - transmission)
