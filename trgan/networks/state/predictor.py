"""The network that maps a source and a target state to render parameters."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trgan.networks.cielab import from_lab
from trgan.networks.constants import constant
from trgan.networks.filters import ramp
from trgan.networks.state import light
from trgan.networks.state.layers import LOG_OFFSET
from trgan.networks.state.names import (
    AUTUMN,
    DUSK,
    FOG,
    FOLIAGE,
    NIGHT,
    SNOW,
    STATE_AXES,
    SUN,
    SUNSET,
)
from trgan.networks.state.parameters import LAYER_COUNT, MATERIALS, RenderParameters

HIDDEN_WIDTH = 96
OUTPUT_WIDTHS = 3, 3 * len(MATERIALS), len(MATERIALS), 3, 2, LAYER_COUNT, 3 * LAYER_COUNT
# Below the first score a layer is absent, so that the encoder's noise adds no veil.
SNOW_RANGE, FOG_RANGE, DARKNESS_RANGE = (0.2, 0.7), (0.25, 0.7), (0.3, 0.8)
SEASON_CHANGE_RANGE = 0.05, 0.45
DUSK_DARKNESS = 0.45  # the weight of the `dusk` axis in darkness; `night` has the weight 1
# Without these limits, least error removes a photo's own colors and tints it like the target.
MAX_DAYLIGHT_CHROMA, MAX_TWILIGHT_CHROMA = 0.03, 0.19  # all are in log units
MAX_MATERIAL_SATURATION = 0.5
MAX_EXPOSURE_RESIDUAL, MAX_MATERIAL_GAIN = 0.55, 0.3
MAX_TINT = 0.04
_MAGENTA_AXIS = F.normalize(torch.tensor([1.0, -2.0, 1.0], device="cpu"), dim=0)
_MAX_TONE = torch.tensor([0.2, 0.14], device="cpu")  # contrast and saturation, by day
_COLOR_RESIDUAL_SCALES = torch.tensor([[1.0], [1.0], [1.0], [0.0]], device="cpu")  # fog is exact
SUN_MARGIN = 0.05
_SHADING_TINT = torch.tensor([1.1, 1.0, 0.85], device="cpu")  # shadows are lit by the blue sky
_CHROMA_TO_LOG_RGB = torch.tensor([[0.55, -0.2, 0.0], [0.15, 0.03, -0.55]], device="cpu")


def compute_darkness(state: Tensor) -> Tensor:
    """Return (batch, 1): 0 in daylight, and 1 when artificial lights are on."""
    return ramp(state[:, NIGHT, None] + DUSK_DARKNESS * state[:, DUSK, None], *DARKNESS_RANGE)


def _soft_clamp(values: Tensor, limit: Tensor | float) -> Tensor:
    return limit * (values / limit).tanh()


def _limit_tint(log_gains: Tensor) -> Tensor:
    """Natural illuminants vary from warm to cool, and hardly from green to magenta."""
    axis = constant(_MAGENTA_AXIS, log_gains)
    tint = (log_gains * axis).sum(1, keepdim=True)
    return log_gains + (_soft_clamp(tint, MAX_TINT) - tint) * axis


def _to_log_gray(light_code: Tensor) -> Tensor:
    lightness = light_code[:, light.LAND_LIGHTNESS, None] * light.LIGHTNESS_SCALE / 100
    return (lightness.clamp(min=0) + LOG_OFFSET).log()


class ParameterPredictor(nn.Module):
    """An MLP whose outputs are residuals to physically plausible values.

    It does not see the colors of the source's surfaces. Otherwise the frames of fixed cameras would
    teach it to copy the target's surface colors, and not the target's light.
    """

    def __init__(self) -> None:
        super().__init__()
        input_width = 2 * len(STATE_AXES) + light.ILLUMINATION_WIDTH + light.LIGHT_CODE_WIDTH
        self.layers = nn.Sequential(
            nn.Linear(input_width, HIDDEN_WIDTH),
            nn.SiLU(),
            nn.Linear(HIDDEN_WIDTH, HIDDEN_WIDTH),
            nn.SiLU(),
            nn.Linear(HIDDEN_WIDTH, sum(OUTPUT_WIDTHS)),
        )

    def forward(
        self, source_state: Tensor, source_light: Tensor, target_state: Tensor, target_light: Tensor
    ) -> RenderParameters:
        """States are (batch, STATE_AXES), and light codes (batch, LIGHT_CODE_WIDTH)."""
        illumination = source_light[:, : light.ILLUMINATION_WIDTH]
        inputs = [2 * source_state - 1, 2 * target_state - 1, illumination, target_light]
        outputs = 0.5 * self.layers(torch.cat(inputs, 1)).float()
        with torch.autocast(outputs.device.type, enabled=False):
            gain, materials, saturations, shading, tone, amounts, colors = outputs.split(
                OUTPUT_WIDTHS, 1
            )
            level = gain.mean(1, keepdim=True)
            twilight = source_state.maximum(target_state)[:, NIGHT : SUNSET + 1].amax(1, True)
            max_chroma = MAX_DAYLIGHT_CHROMA + MAX_TWILIGHT_CHROMA * ramp(twilight, 0.2, 0.8)
            chroma = _limit_tint(_soft_clamp(gain - level, max_chroma))
            gain = _soft_clamp(level, MAX_EXPOSURE_RESIDUAL) + chroma
            gain = gain + _to_log_gray(target_light) - _to_log_gray(source_light)
            sun_loss = (source_state - target_state)[:, SUN, None]
            sun_loss = (sun_loss / (source_state[:, SUN, None] + SUN_MARGIN)).clamp(min=-0.3)
            shading = sun_loss * (constant(_SHADING_TINT, shading) + _soft_clamp(shading, 0.15))
            lights = compute_darkness(target_state) - compute_darkness(source_state)
            return RenderParameters(
                gain,
                _soft_clamp(0.5 * materials, MAX_MATERIAL_GAIN).unflatten(1, (-1, 3)),
                _soft_clamp(saturations, MAX_MATERIAL_SATURATION),
                shading,
                _soft_clamp(tone, constant(_MAX_TONE, tone) * (1 + 1.5 * lights.relu())),
                lights.relu(),
                _compute_amounts(amounts, source_state, target_state),
                _compute_colors(colors.unflatten(1, (-1, 3)), target_light, gain),
            )


def _compute_amounts(outputs: Tensor, source: Tensor, target: Tensor) -> Tensor:
    season_change = (target - source).abs().unbind(1)
    season = season_change[AUTUMN].maximum(season_change[FOLIAGE]).maximum(season_change[SNOW])
    foliage = ramp(season, *SEASON_CHANGE_RANGE)[:, None] * (2 * outputs[:, :2] + 1.5).sigmoid()
    snow, fog = (
        (ramp(target[:, axis], *limits) - ramp(source[:, axis], *limits)).relu()
        for axis, limits in ((SNOW, SNOW_RANGE), (FOG, FOG_RANGE))
    )
    weather = torch.stack([snow, fog], 1) * (0.2 * outputs[:, 2:].tanh()).exp()
    return torch.cat([foliage, weather], 1)


def _compute_colors(outputs: Tensor, target_light: Tensor, gain: Tensor) -> Tensor:
    """Foliage colors are ratios to a pixel's luminance. Snow and fog have absolute colors."""
    plants = target_light[:, light.ILLUMINATION_WIDTH : -2].unflatten(1, (2, -1))
    foliage = plants[..., 1:3] @ constant(_CHROMA_TO_LOG_RGB, plants)
    snow = F.logsigmoid(2.2 * _to_log_gray(target_light) + 2.8).expand(-1, 3) - gain
    fog = (from_lab(light.get_horizon_lab(target_light)) + 0.01).log() - gain
    residuals = outputs * constant(_COLOR_RESIDUAL_SCALES, outputs)
    return torch.cat([foliage, snow[:, None], fog[:, None]], 1) + residuals
