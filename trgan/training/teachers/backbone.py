"""Loading DINOv2 into the state encoder's backbone, and caching that backbone's tokens."""

import hashlib
from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from trgan.networks.state.backbone import (
    GRID_SIZE,
    PATCH_SIZE,
    QuantizedLinear,
    TransformerBlock,
    VisionTransformer,
)
from trgan.training import console
from trgan.training.data.cache import cached
from trgan.training.data.pictures import Pictures


@torch.no_grad()
def load_dinov2(backbone: VisionTransformer, name: str) -> None:
    """Copy the Hub model `name` into `backbone`, which has its width and at most its depth."""
    from transformers import AutoModel

    source = AutoModel.from_pretrained(name, use_safetensors=True)
    size, embeddings = PATCH_SIZE * GRID_SIZE, source.embeddings
    placeholder = torch.zeros(1, *backbone.position_embedding.shape)
    positions = embeddings.interpolate_pos_encoding(placeholder, size, size)[0].clone()
    positions[0] += embeddings.cls_token[0, 0]
    backbone.position_embedding.copy_(positions)
    backbone.patch_embedding.load_state_dict(embeddings.patch_embeddings.projection.state_dict())
    backbone.norm.load_state_dict(source.layernorm.state_dict())
    for block, layer in zip(backbone.blocks, source.encoder.layer, strict=False):
        assert isinstance(block, TransformerBlock)
        *qkv, projection, fc1, fc2 = (x for x in layer.modules() if isinstance(x, nn.Linear))
        _fold_norm(block.qkv, qkv, layer.norm1)
        _fold_norm(block.fc1, [fc1], layer.norm2)
        _fold_layer_scale(block.projection, projection, layer.layer_scale1.lambda1)
        _fold_layer_scale(block.fc2, fc2, layer.layer_scale2.lambda1)


def _fold_norm(target: QuantizedLinear, layers: list[nn.Linear], norm: nn.LayerNorm) -> None:
    weight, bias = torch.cat([x.weight for x in layers]), torch.cat([x.bias for x in layers])
    target.set_weights(weight * norm.weight, bias + weight @ norm.bias)


def _fold_layer_scale(target: QuantizedLinear, layer: nn.Linear, scale: Tensor) -> None:
    target.set_weights(layer.weight * scale[:, None], layer.bias * scale)


class TokenCache:
    """Computes a backbone's tokens once per image, and stores them on disk in float16."""

    def __init__(self, backbone: VisionTransformer) -> None:
        self.backbone = backbone
        weights = backbone.position_embedding.numpy(force=True).round(2) + 0
        self.namespace = f"tokens-{len(backbone.blocks)}-{hashlib.sha1(weights).hexdigest()[:12]}"

    def load_tokens(self, dataset: Pictures, indices: Iterable[int]) -> Tensor:
        """Return the tokens (images, 1 + GRID_SIZE², channels) of `indices`, on the CPU."""
        return torch.from_numpy(np.stack([self._load_array(dataset, index) for index in indices]))

    def precompute(self, dataset: Pictures, indices: list[int]) -> None:
        """Fill the cache for `indices`, with a progress bar."""
        for index in console.bar("Extracting features", indices, "image", brief=True):
            self._load_array(dataset, index)

    def _load_array(self, dataset: Pictures, index: int) -> np.ndarray:
        key = hashlib.sha1(dataset.pixels[index].tobytes()).hexdigest()
        return cached(self.namespace, key, partial(self._compute_array, dataset, index))

    def _compute_array(self, dataset: Pictures, index: int) -> np.ndarray:
        return self.backbone(dataset[[index]])[0].half().numpy(force=True)
