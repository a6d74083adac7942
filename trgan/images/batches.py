"""Conversion of images to and from lists, tensors and arrays."""

import reprlib
from collections.abc import Iterator, Sequence
from typing import Literal, TypeVar, cast, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from trgan import images
from trgan.errors import TrGANError

T = TypeVar("T")
D = TypeVar("D")
Strengths = float | Tensor | Sequence[float]
Pixels = Tensor | NDArray[np.generic]  # (3, height, width), but an array is (height, width, 3)
OutputType = Literal["pil", "pt", "np"]
Output = Image.Image | list[Image.Image] | Pixels

MAX_OVERSHOOT = 0.5  # values further outside [0, 1] are rejected as a different scale


def is_batch(items: object, item_ndim: int = 3) -> bool:
    if isinstance(items, Tensor | np.ndarray):
        return items.ndim == item_ndim + 1
    return isinstance(items, Sequence) and not isinstance(items, str | bytes)


def listed(items: T | Sequence[T], item_ndim: int = 3) -> list[T]:
    """Return the items of a batch, or a single item in a list."""
    return list(cast(Sequence[T], items)) if is_batch(items, item_ndim) else [cast(T, items)]


def _broadcast_values(values: T | Sequence[T], count: int, name: str) -> list[T]:
    """Return `count` values, repeating a single one. `name` labels them in errors."""
    broadcast: list[T] = listed(values, 0)
    if len(broadcast) not in (1, count):
        raise TrGANError(f"There are {len(broadcast)} {name} for a batch of {count}.")
    return broadcast * count if len(broadcast) == 1 else broadcast


def jobs(
    subjects: list[T], direction: D | Sequence[D], strength: Strengths
) -> Iterator[tuple[T, D, float | Tensor]]:
    """Pair each item of a batch with its direction and strength."""
    if not subjects:
        raise TrGANError("A batch needs at least one picture or scene.")
    directions: list[D] = _broadcast_values(direction, len(subjects), "directions")
    strengths: list[float | Tensor] = _broadcast_values(strength, len(subjects), "strengths")
    return zip(subjects, directions, strengths, strict=True)


def to_picture(pixels: Pixels) -> Tensor:
    """Convert one image to float32 (3, height, width) in [0, 1] on the CPU, keeping gradients."""
    is_array = isinstance(pixels, np.ndarray)
    if pixels.ndim != 3 or pixels.shape[2 if is_array else 0] != 3 or 0 in pixels.shape:
        expected = "an array (height, width, 3)" if is_array else "a tensor (3, height, width)"
        raise TrGANError(f"A picture must be {expected}, not {tuple(pixels.shape)}.")
    image = pixels if isinstance(pixels, Tensor) else torch.tensor(pixels.copy()).movedim(2, 0)
    if image.dtype == torch.uint8:
        return image.cpu() / 255
    if not image.is_floating_point():
        raise TrGANError(f"A picture's numbers must be floats or uint8, not {image.dtype}.")
    image = image.to("cpu", torch.float32)
    low, high = map(float, image.detach().aminmax())
    if not -MAX_OVERSHOOT <= low <= high <= 1 + MAX_OVERSHOOT:
        raise TrGANError(f"A picture's floats must be from 0 to 1, not {low:.3g} to {high:.3g}.")
    return image.clamp(0, 1)


def type_of(pictures: object) -> OutputType:
    """Return the `output_type` that matches the type of `pictures`."""
    first = next(iter(listed(pictures)), None)
    return "pt" if isinstance(first, Tensor) else "np" if isinstance(first, np.ndarray) else "pil"


def check_type(output_type: object) -> None:
    if output_type not in get_args(OutputType):
        raise TrGANError(f"output_type is {reprlib.repr(output_type)}, not 'pil', 'pt' or 'np'.")


def output(
    pictures: Sequence[Tensor | Image.Image], output_type: OutputType, as_batch: bool
) -> Output:
    """Convert results to `output_type`. Tensors and arrays are sRGB without alpha."""
    if output_type == "pil":
        pil_images = [images.to_image(x) if isinstance(x, Tensor) else x for x in pictures]
        return pil_images if as_batch else pil_images[0]
    tensors = [
        x if isinstance(x, Tensor) else images.to_tensor(images.to_srgb(x))[:3] for x in pictures
    ]
    if len(sizes := {tuple(x.shape[1:]) for x in tensors}) != 1:
        raise TrGANError(
            f"A batch of output_type {output_type!r} needs pictures of one size, "
            f"and these have {len(sizes)} sizes."
        )
    batch = torch.stack([x.to(tensors[0]) for x in tensors]) if as_batch else tensors[0]
    return batch if output_type == "pt" else batch.movedim(-3, -1).float().numpy(force=True)
