"""The scene parser: a class and a depth for each pixel, from backbone tokens and the image."""

import itertools
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trgan.networks.regions.segmenter import Pointwise, positions
from trgan.networks.resampling import resize
from trgan.networks.state.backbone import get_patch_maps
from trgan.networks.state.layers import ResidualBlock, normalize_exposure, upsample_like
from trgan.networks.state.names import PARSER_CLASSES

INPUT_SIZE = 256
OUTPUT_SIZE = INPUT_SIZE // 2
IMAGE_CHANNELS = 16, 32, 64  # at strides 2, 4 and 8
TOKEN_CHANNELS = 128
MEAN_LOG_DEPTH = 3.0  # the output's offset: about 20 m


class ParserOutput(NamedTuple):
    logits: Tensor  # (batch, PARSER_CLASSES, OUTPUT_SIZE, OUTPUT_SIZE)
    log_depth: Tensor  # (batch, 1, OUTPUT_SIZE, OUTPUT_SIZE), of a rough distance in meters


class SceneParser(nn.Module):
    """The tokens supply the semantics, and a small image encoder supplies the boundaries."""

    def __init__(self, token_width: int) -> None:
        super().__init__()
        self.token_projection = Pointwise(token_width + 2, TOKEN_CHANNELS)
        self.token_block = ResidualBlock(TOKEN_CHANNELS)
        self.token_upsampler = nn.Conv2d(TOKEN_CHANNELS, 4 * IMAGE_CHANNELS[-1], 1)
        self.down = nn.ModuleList(
            nn.Conv2d(fine, coarse, 4, 2, 1)
            for fine, coarse in itertools.pairwise((3, *IMAGE_CHANNELS))
        )
        self.blocks = nn.ModuleList(map(ResidualBlock, IMAGE_CHANNELS))
        self.up = nn.ModuleList(
            Pointwise(coarse, fine) for fine, coarse in itertools.pairwise(IMAGE_CHANNELS)
        )
        self.head = Pointwise(IMAGE_CHANNELS[0], len(PARSER_CLASSES) + 1)

    def forward(self, images: Tensor, tokens: Tensor) -> ParserOutput:
        x, skips = normalize_exposure(resize(images, INPUT_SIZE)), []
        for down in self.down:
            skips.append(x := F.relu(down(x)))

        x = F.dropout(get_patch_maps(tokens), 0.15, self.training)
        x = self.token_block(self.token_projection(torch.cat([x, positions(x).to(x)], 1)))
        x = F.pixel_shuffle(self.token_upsampler(F.relu(x)), 2)
        x = self.blocks[-1](skips[-1] + upsample_like(x, skips[-1]))
        for up, block, skip in reversed(list(zip(self.up, self.blocks, skips, strict=False))):
            x = block(skip + upsample_like(up(x), skip))
        output = self.head(x).float()
        return ParserOutput(output[:, :-1], 0.5 * output[:, -1:] + MEAN_LOG_DEPTH)
