"""A fingerprint of the transformation encoder's weights that is independent of their precision."""

import hashlib
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from trgan.networks.codes import RELEASED, code_space


def of(encoder: nn.Module, aliases: Mapping[str, str]) -> str:
    digest = _compute_digest(_list_weights(encoder))
    return code_space(RELEASED[digest]) if digest in RELEASED else aliases.get(digest, digest)


def for_rounded(encoder: nn.Module, fingerprint: str) -> dict[str, str]:
    """Return an alias that preserves `fingerprint` in bfloat16, since the hash covers float16."""
    rounded = (x.bfloat16() if x.is_floating_point() else x for x in _list_weights(encoder))
    return {_compute_digest(rounded): fingerprint}


def _list_weights(encoder: nn.Module) -> list[Tensor]:
    return [tensor for _, tensor in sorted(encoder.state_dict().items())]


def _compute_digest(tensors: Iterable[Tensor]) -> str:
    weights = torch.cat([tensor.half().flatten() for tensor in tensors])
    return hashlib.sha256(weights.cpu().numpy().data).hexdigest()[:16]
