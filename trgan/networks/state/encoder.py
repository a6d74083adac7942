"""The state encoder: a frozen backbone, with heads for the state code and for scene parsing."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trgan.networks.resampling import resize
from trgan.networks.state.backbone import VisionTransformer
from trgan.networks.state.layers import LOG_OFFSET
from trgan.networks.state.names import STATE_AXES
from trgan.networks.state.parser import SceneParser

BAND_COUNT = 4  # horizontal bands in which colors are measured
COLOR_FEATURE_COUNT = 6 * BAND_COUNT
HIDDEN_WIDTH = 64


def pool_tokens(tokens: Tensor) -> Tensor:
    """Concatenate the class token and the mean patch token: (batch, 2 × channels)."""
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)


def measure_band_colors(images: Tensor) -> Tensor:
    """Return the mean and the standard deviation of log luminance and chroma in each band.

    DINOv2 is trained to ignore color, which sunset and autumn depend on.
    """
    red, green, blue = (resize(images, 8 * BAND_COUNT, "area") + LOG_OFFSET).log().unbind(1)
    opponent = torch.stack([green + 1, 4 * (red - green), 3 * (blue - green)], 1)
    statistics = torch.std_mean(opponent.reshape(len(images), 3 * BAND_COUNT, -1), 2)
    return torch.cat(statistics, 1)


class StateHead(nn.Module):
    """Maps pooled tokens and band colors to one logit for each of `STATE_AXES`."""

    def __init__(self, token_width: int) -> None:
        super().__init__()
        self.token_projection = nn.Linear(2 * token_width, HIDDEN_WIDTH)
        self.color_projection = nn.Linear(COLOR_FEATURE_COUNT, HIDDEN_WIDTH)
        self.output = nn.Linear(HIDDEN_WIDTH, len(STATE_AXES))

    def forward(self, pooled_tokens: Tensor, band_colors: Tensor) -> Tensor:
        hidden = self.token_projection(0.1 * pooled_tokens) + self.color_projection(band_colors)
        return self.output(F.gelu(hidden)).float()


class StateEncoder(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.backbone = VisionTransformer(width, depth)
        self.head = StateHead(2 * width)
        self.parser = SceneParser(2 * width)

    def predict_state(self, images: Tensor, tokens: Tensor) -> Tensor:
        """Return state codes (batch, STATE_AXES), with each axis from 0 to 1."""
        return self.head(pool_tokens(tokens), measure_band_colors(images)).sigmoid()
