"""A frozen vision transformer with the architecture of DINOv2 (Oquab et al. 2023).

It is implemented here because importing `transformers` takes seconds. Its matrices are stored as
int8, which keeps DINOv2-small at 22 MB.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trgan.networks.regions.mobilenet import normalise
from trgan.networks.resampling import resize

PATCH_SIZE = 14
GRID_SIZE = 18  # patches along each side of the input
HEAD_WIDTH = 64
INT8_MAX = 127


class QuantizedLinear(nn.Module):
    """A frozen linear layer whose int8 weights have one scale per output channel."""

    weight: Tensor
    scale: Tensor
    bias: Tensor

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(out_features, in_features, dtype=torch.int8))
        self.register_buffer("scale", torch.zeros(out_features))
        self.register_buffer("bias", torch.zeros(out_features))

    def set_weights(self, weight: Tensor, bias: Tensor) -> None:
        """Quantize and store `weight` (out_features, in_features) and `bias` (out_features,)."""
        self.scale.copy_(weight.abs().amax(1).clamp(min=1e-12) / INT8_MAX)
        self.weight.copy_((weight / self.scale[:, None]).round())
        self.bias.copy_(bias)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight * self.scale[:, None], self.bias)


class TransformerBlock(nn.Module):
    """A pre-norm block. The affine parameters of its norms are folded into the linear layers."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = QuantizedLinear(width, 3 * width)
        self.projection = QuantizedLinear(width, width)
        self.fc1 = QuantizedLinear(width, 4 * width)
        self.fc2 = QuantizedLinear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(normalize_tokens(x)).unflatten(2, (3, -1, HEAD_WIDTH))
        attention = F.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4))
        x = x + self.projection(attention.transpose(1, 2).flatten(2))
        return x + self.fc2(F.gelu(self.fc1(normalize_tokens(x))))


def normalize_tokens(tokens: Tensor) -> Tensor:
    return F.layer_norm(tokens, tokens.shape[-1:], eps=1e-6)


class VisionTransformer(nn.Module):
    """Maps images (batch, 3, height, width) to tokens (batch, 1 + GRID_SIZE², 2 × width).

    The class token comes first. Each token concatenates the normalized outputs of the middle block
    and of the last block.
    """

    position_embedding: Tensor

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.patch_embedding = nn.Conv2d(3, width, PATCH_SIZE, PATCH_SIZE)
        self.register_buffer("position_embedding", torch.zeros(1 + GRID_SIZE**2, width))
        self.blocks = nn.ModuleList(TransformerBlock(width) for _ in range(depth))
        self.norm = nn.LayerNorm(width, eps=1e-6)

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        patches = self.patch_embedding(normalise(resize(images, PATCH_SIZE * GRID_SIZE)))
        # Row 0 of the position embedding includes the class token.
        x = F.pad(patches.flatten(2).mT, (0, 0, 1, 0)) + self.position_embedding
        middle = x
        for index, block in enumerate(self.blocks, 1):
            x = block(x)
            if index == len(self.blocks) // 2:
                middle = x
        return torch.cat([normalize_tokens(middle), self.norm(x)], 2)


def get_patch_maps(tokens: Tensor) -> Tensor:
    """Return the patch tokens as maps (batch, channels, GRID_SIZE, GRID_SIZE)."""
    return tokens[:, 1:].mT.unflatten(2, (GRID_SIZE, GRID_SIZE))
