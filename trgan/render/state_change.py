"""Applying a direction's changes of state to a photo with the state renderer."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan.direction import Look, Pull
from trgan.direction import state as states
from trgan.direction.look import EDGES, LAND
from trgan.networks.codes import LAYERS, LIGHT, LOOK
from trgan.networks.filters import ramp
from trgan.networks.placement import as_input, own_precision
from trgan.networks.state.light import (
    COLOR_GROUPS,
    ILLUMINATION_WIDTH,
    LAND_LIGHTNESS,
    LIGHTNESS_SCALE,
    compute_light_code,
)
from trgan.networks.state.names import BUILDING_CLASSES, REGIONS, get_class_indices
from trgan.networks.state.parameters import (
    FOG_LAYER,
    SNOW_LAYER,
    RenderParameters,
    blend_parameters,
)
from trgan.networks.state.predictor import compute_darkness
from trgan.networks.state.renderer import StateRenderer, SurfaceMaps
from trgan.render import tones
from trgan.render.analysis import Analysis

SKY_OPTICAL_DEPTH = 2.5  # at unit fog density
MAX_PAINTED_LIGHTNESS = 48.0  # L*
_BUILDINGS = REGIONS.index("buildings")
_GROUP_MATRIX = torch.tensor(
    [[float(name in group) for name in REGIONS] for group in COLOR_GROUPS.values()], device="cpu"
)
_IS_FOLIAGE = torch.tensor([name in ("trees", "grass") for name in REGIONS], device="cpu")
_MAN_MADE = get_class_indices(*BUILDING_CLASSES, "road", "vehicles", "people")


@dataclass(frozen=True)
class ColorFidelity:
    """How far the rendered land is then moved toward the after image's own colors, from 0 to 1.

    The colors of another location's walls and fields are not light, so a pair mostly leaves them.
    """

    lightness: float
    chroma: float
    man_made: float  # a factor on buildings, roads, vehicles and people
    under_weather: float  # a factor, where snow or fog is added


PAIR_FIDELITY = ColorFidelity(lightness=0.85, chroma=0.45, man_made=0.0, under_weather=0.0)
REFERENCE_FIDELITY = ColorFidelity(lightness=1.0, chroma=1.0, man_made=0.6, under_weather=1.0)
SAME_VIEW_FIDELITY = ColorFidelity(lightness=1.0, chroma=1.0, man_made=1.0, under_weather=1.0)
SAME_VIEW_RANGE = 12.0, 7.0  # the mean CIELAB distance between a photo's and a pair's regions


def _choose_fidelity(source: Look, before: Look | None) -> ColorFidelity:
    """A photo whose regions have the colors of the before image should get those of the after."""
    if before is None:
        return REFERENCE_FIDELITY
    distances = (source.tones - before.tones).norm(dim=2) @ EDGES.diff()
    weights = F.normalize((source.shares * before.trust)[:LAND] + 1e-6, p=1, dim=0)
    similarity = float(ramp(weights @ distances[:LAND], *SAME_VIEW_RANGE))
    both = zip(astuple(PAIR_FIDELITY), astuple(SAME_VIEW_FIDELITY), strict=True)
    return ColorFidelity(*(low + similarity * (high - low) for low, high in both))


def get_light_code(look: Look) -> Tensor:
    """Return the light code (LIGHT_CODE_WIDTH,) of a look whose regions are `REGIONS`."""
    weights = _GROUP_MATRIX * (look.shares[:LAND] + 1e-6)
    means = F.normalize(weights, p=1, dim=1) @ (EDGES.diff() @ look.tones[:LAND])
    lightness = look.tones[LAND, :, 0]
    variance = EDGES.diff() @ (lightness - EDGES.diff() @ lightness).square()
    return compute_light_code(means[None], weights.sum(1)[None], variance.sqrt()[None])[0]


@dataclass(frozen=True)
class StateEditor:
    """Images are sRGB (3, h, w) at the working size, on the CPU."""

    analysis: Analysis
    renderer: StateRenderer

    def compute_fraction(self, pull: Pull) -> float:
        """Return the fraction of a pull that the renderer handles. The rest is a color transfer.

        A pull must have all the photo layers to change the state.
        """
        if not pull.has_state:
            return 0.0
        weights = pull.weights[LOOK].abs()
        before = pull.before or self.analysis.look
        change = states.measure_state_change(before.state, pull.after.state)
        return change * float(weights.min() / pull.weights.abs().max())

    def predict_parameters(self, pull: Pull) -> RenderParameters:
        """Return the parameters of a pull at weight 1, with a batch axis of 1."""
        source = self.analysis.look
        before, after = (pull.before or source).state, pull.after.state
        source_light, target_light = get_light_code(source), get_light_code(pull.after)
        # A light wall is paint and not exposure, so it is not darkened to the land's mean.
        excess = (source_light[LAND_LIGHTNESS] - MAX_PAINTED_LIGHTNESS / LIGHTNESS_SCALE).relu()
        source_light[LAND_LIGHTNESS] -= (
            excess * source.shares[_BUILDINGS] / (source.shares[LAND] + 1e-6)
        )
        # A change of season alone keeps the photo's own light.
        light_change = states.measure_light_change(before, after)
        target_light[:ILLUMINATION_WIDTH].lerp_(source_light[:ILLUMINATION_WIDTH], 1 - light_change)
        source_state, target_state = states.compute_render_states(source.state, before, after)
        codes = source_state, source_light, target_state, target_light
        with own_precision(self.renderer):
            parameters = self.renderer.predictor(*(as_input(x[None], self.renderer) for x in codes))
        parameters = RenderParameters(*(as_input(x, self.renderer) for x in parameters))
        return parameters._replace(
            gain=light_change * parameters.gain, tone=light_change * parameters.tone
        )

    def blend_pulls(self, pulls: Sequence[Pull], weights: Sequence[float]) -> RenderParameters:
        return blend_parameters(list(map(self.predict_parameters, pulls)), weights)

    def render_land(self, parameters: RenderParameters) -> Tensor:
        layout = self.analysis.layout
        land = layout.layers[0]
        # Noise is fixed to the frame, so it would slide over the scene in a clip.
        noise = 0 * land.known if self.analysis.held else layout.noise
        darkness = compute_darkness(self.analysis.look.state[None])[..., None]
        maps = layout.land_classes, layout.log_depth, layout.shading, land.known, noise, darkness
        image, *inputs = (as_input(x[None], self.renderer) for x in (land.picture, *maps))
        result = self.renderer(image, SurfaceMaps(*inputs), parameters)
        return result[0].to(land.picture).clamp(0, 1)

    def add_sky_fog(self, sky: Tensor, parameters: RenderParameters) -> Tensor:
        image = as_input(sky[None], self.renderer)
        return self.renderer.add_fog(image, SKY_OPTICAL_DEPTH, parameters)[0].to(sky).clamp(0, 1)

    def compute_color_residual(self, pull: Pull) -> Tensor:
        """Return the log gains (3, h, w) from a pull's rendered land toward its after image."""
        layout, parameters = self.analysis.layout, self.predict_parameters(pull)
        fidelity = _choose_fidelity(self.analysis.look, pull.before)
        weather = float(parameters.amounts[0, [SNOW_LAYER, FOG_LAYER]].sum().clamp(max=1))
        weight = 1 - weather * (1 - fidelity.under_weather)
        if self.analysis.held or not weight:  # one frame's colors would not hold through a shot
            return torch.zeros_like(layout.picture)

        rendered, source = self.render_land(parameters), self.analysis.look
        weights = torch.full((len(LAYERS), 1), fidelity.lightness)
        weights[LIGHT + 1 :] = fidelity.chroma
        if pull.before:
            # Foliage takes the after image's colors in full if the season changes.
            ends = pull.before.state, pull.after.state
            weights = weights * states.measure_light_change(*ends)
            weights = weights.maximum(_IS_FOLIAGE * states.measure_season_change(*ends))
        matched = tones.transfer(
            layout.layers[0]._replace(picture=rendered),
            tones.measure(layout, source.codes, rendered),
            pull.after,
            weights * pull.after.trust[:LAND],
            layout.foliage_noise,
        )
        man_made = layout.land_classes[_MAN_MADE].sum(0, keepdim=True)
        residual = ((matched + tones.BLACK) / (rendered + tones.BLACK)).log()
        return weight * (1 - man_made * (1 - fidelity.man_made)) * residual
