"""Validated reading and compact writing of the fields of a direction's JSON.

Readers raise ValueError with the second half of a sentence, which `file.read` completes.
"""

import reprlib
from typing import Any

import torch
from torch import Tensor

from trgan.direction.change import LARGEST

MAX_LIST_LENGTH = 1000
MAX_TEXT_LENGTH = 300


def encode_tensor(tensor: Tensor) -> Any:
    """Return nested lists, with the fewest digits that read back as the same float32."""
    return tensor.float().numpy(force=True).astype(str).astype(float).tolist()


def _check_object(stored: Any) -> None:
    if not isinstance(stored, dict):
        raise ValueError(f"it has {reprlib.repr(stored)} in place of an object.")


def check_keys(stored: Any, *known: str) -> None:
    _check_object(stored)
    if unknown := stored.keys() - set(known):
        raise ValueError(f"it has the unknown key {reprlib.repr(min(unknown))}.")


def read_text(value: Any, key: str) -> str:
    if not isinstance(value, str) or not value.isprintable() or len(value) > MAX_TEXT_LENGTH:
        raise ValueError(f"{key!r} must be a short line of text.")
    return value


def read_list(stored: dict[str, Any], key: str, max_length: int = MAX_LIST_LENGTH) -> list[Any]:
    if not isinstance(items := stored.get(key, []), list) or len(items) > max_length:
        raise ValueError(f"{key!r} must be a list of at most {max_length} items.")
    return items


def read_tensor(
    stored: Any,
    key: str,
    shape: tuple[int, ...] | None,
    low: float = -LARGEST,
    high: float = LARGEST,
) -> Tensor:
    """Read numbers from `low` to `high` in `shape`, or in any matrix if `shape` is None."""
    _check_object(stored)
    sizes = "rows of equally many" if shape is None else " rows of ".join(map(str, shape or [1]))
    message = f"{key!r} must be {sizes} numbers."
    try:
        tensor = torch.tensor(stored.get(key), dtype=torch.float32)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise ValueError(message) from error
    if not tensor.numel() or (tensor.ndim != 2 if shape is None else tensor.shape != shape):
        raise ValueError(message)
    if not ((low <= tensor) & (tensor <= high)).all():
        raise ValueError(f"{key!r} must be finite, and from {low:,.0f} to {high:,.0f}.")
    return tensor
