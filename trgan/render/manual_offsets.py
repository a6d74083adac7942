"""Applying codes that were given explicitly, each to its own region and to no other.

The rerenderer was trained on real changes of light, in which regions change together, so it would
spread the change of one region over the others.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan.networks.codes import COLOUR, CONTRAST, TEXTURE, to_rgb
from trgan.networks.filters import mean, ramp, soften
from trgan.render.layout import Layer

MAX_OFFSET = 10.0  # at which a region is black or white
LOGIT_MARGIN = 0.04  # keeps the logits of black and white finite


def apply_offset(image: Tensor, layer: Layer, codes: Tensor) -> Tensor:
    """Add `codes` (layers, regions) to `image` (3, h, w), in logits so that nothing clips."""
    regions = F.normalize(ramp(layer.regions, 0.1, 0.7), p=1, dim=0)
    local = torch.tensordot(codes, regions, 1).clamp(-MAX_OFFSET, MAX_OFFSET)
    logits = (LOGIT_MARGIN + (1 - 2 * LOGIT_MARGIN) * image).logit()
    gray = logits.mean(0, keepdim=True)
    region_mean = (mean(gray, regions * layer.known) * regions).sum(0)
    # `codes.measure` gives contrast and texture as 1.5 times a logarithm.
    edited = logits + (local[CONTRAST] / 1.5).expm1() * (gray - region_mean)
    edited += (local[TEXTURE] / 1.5).expm1() * (gray - soften(gray, 64))
    edited += 4 * (to_rgb(local[COLOUR].movedim(0, -1)) - 0.5).movedim(-1, 0)  # exact at mid-gray
    return (image + (edited.sigmoid() - logits.sigmoid()) / (1 - 2 * LOGIT_MARGIN)).clamp(0, 1)


def apply_sky_offset(sky: Tensor, codes: Tensor) -> Tensor:
    """Add `codes` (layers, 2), for the sky and the horizon, to a new `sky` (3, h, w)."""
    low = ramp(torch.linspace(0, 1, sky.shape[1]), 0.4, 0.95)[None, :, None].expand_as(sky[:1])
    return apply_offset(sky, Layer(sky, torch.cat([1 - low, low]), torch.ones_like(low)), codes)
