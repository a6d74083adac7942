"""The frozen networks' analysis of each training image, computed once for the renderer's stage."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan import TrGAN
from trgan.networks import filters
from trgan.networks.cielab import to_lab
from trgan.networks.constants import constant
from trgan.networks.resampling import resize
from trgan.networks.state.light import COLOR_GROUPS, compute_light_code
from trgan.networks.state.names import PARSER_CLASSES, get_region_name
from trgan.networks.state.parser import OUTPUT_SIZE
from trgan.training import console
from trgan.training.data.pictures import Pictures
from trgan.training.recipes.state.base import split_batches
from trgan.training.teachers.backbone import TokenCache

MAX_LOG_DEPTH, MAX_SHADING = 8.0, 2.0  # the ranges that are quantized to uint8
_GROUP_MATRIX = torch.tensor(
    [
        [float(get_region_name(name) in group and name != "people") for name in PARSER_CLASSES]
        for group in COLOR_GROUPS.values()
    ],
    device="cpu",
)


class AnalyzedImages(NamedTuple):
    maps: Tensor  # uint8 (images, channels, OUTPUT_SIZE, OUTPUT_SIZE); see `unpack_maps`
    states: Tensor  # (images, STATE_AXES)


@torch.no_grad()
def analyze_images(model: TrGAN, dataset: Pictures, indices: list[int]) -> AnalyzedImages:
    encoder, cache = model.state_encoder, TokenCache(model.state_encoder.backbone)
    cache.precompute(dataset, indices)
    maps, states = [], []
    for batch in console.bar("Analyzing", split_batches(indices), "batch", brief=True):
        images = dataset[batch]
        tokens = cache.load_tokens(dataset, batch).to(images)
        logits, log_depth = encoder.parser(images, tokens)
        small = resize(images, OUTPUT_SIZE)
        shading = model.state_renderer.shading(small) / (2 * MAX_SHADING) + 0.5
        packed = torch.cat([small, logits.softmax(1), log_depth / MAX_LOG_DEPTH, shading], 1)
        maps.append((255 * packed.clamp(0, 1)).round().byte().contiguous().cpu())
        states.append(encoder.predict_state(images, tokens).cpu())
    return AnalyzedImages(torch.cat(maps), torch.cat(states))


def unpack_maps(maps: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the images, class probabilities, log depths and shading of `AnalyzedImages.maps`."""
    images, classes, depth, shading = (maps / 255).split([3, len(PARSER_CLASSES), 1, 1], 1)
    return images, classes, depth * MAX_LOG_DEPTH, (shading - 0.5) * 2 * MAX_SHADING


def compute_group_weights(classes: Tensor) -> Tensor:
    """Return the weights (batch, COLOR_GROUPS, h, w). The horizon is the sky's lowest third."""
    weights = torch.einsum("gk,bkhw->bghw", constant(_GROUP_MATRIX, classes), classes)
    rows = weights[:, 0].sum(2, keepdim=True)
    is_low = filters.ramp(rows.cumsum(1) / (rows.sum(1, keepdim=True) + 1e-6), 0.4, 0.95)
    weights[:, 1] = weights[:, 0] * is_low
    weights[:, 0] -= weights[:, 1]
    return weights


def measure_light_code(images: Tensor, classes: Tensor) -> Tensor:
    weights = compute_group_weights(classes).flatten(2)
    lab = to_lab(filters.to_pixels(images))
    normalized = F.normalize(weights.square() + 1e-7, p=1, dim=2)
    means = normalized @ lab
    variance = (normalized[:, -1] * (lab[..., 0] - means[:, -1, :1]).square()).sum(1)
    return compute_light_code(means, weights.mean(2), variance.sqrt())
