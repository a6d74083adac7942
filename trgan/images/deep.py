"""An image of 16 bits per channel, for which Pillow has no mode."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image

from trgan.errors import TrGANError

WHITE = 2**16 - 1
LEVEL = WHITE // 255  # one level of an 8-bit image
STRIP_PIXEL_COUNT = 2**16  # bounds memory use and fits the CPU cache


def strips(samples: np.ndarray) -> list[slice]:
    """Split the rows of (height, width, ...) into slices of about `STRIP_PIXEL_COUNT` pixels."""
    rows = max(1, STRIP_PIXEL_COUNT // samples.shape[1])
    return [slice(top, top + rows) for top in range(0, len(samples), rows)]


@dataclass(eq=False)
class DeepImage:
    """RGB or RGBA in its own colour space. `size`, `mode` and `info` are as a PIL image's."""

    samples: np.ndarray = field(repr=False)  # uint16 (height, width, 3 or 4)
    bits: int = 16  # of the file that it came from
    info: dict[Any, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        dtype, shape = self.samples.dtype, self.samples.shape
        if dtype != np.uint16 or shape[2:] not in ((3,), (4,)) or not all(shape):
            raise TrGANError(
                f"A deep image's samples are uint16 (height, width, 3 or 4), not {dtype} {shape}."
            )

    @classmethod
    def of(cls, image: Image.Image) -> "DeepImage":
        """Convert a loaded 8-bit image to 16 bits."""
        return cls(np.asarray(image) * np.uint16(LEVEL), info=image.info.copy())

    @property
    def width(self) -> int:
        return self.samples.shape[1]

    @property
    def height(self) -> int:
        return self.samples.shape[0]

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def mode(self) -> str:
        return "RGBA"[: self.samples.shape[2]]

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.samples, dtype, copy=copy)

    def with_samples(self, samples: np.ndarray) -> "DeepImage":
        return replace(self, samples=samples, info=self.info.copy())

    def rounded(self, bits: int) -> np.ndarray:
        """Return the samples quantized to the range 0 to 2 ** bits - 1."""
        result = np.empty(self.samples.shape, np.uint16 if bits > 8 else np.uint8)
        for strip in strips(result):
            result[strip] = (self.samples[strip] * np.uint32(2**bits - 1) + WHITE // 2) // WHITE
        return result

    def to_image(self) -> Image.Image:
        """Return a PIL image rounded to 8 bits."""
        image = Image.fromarray(self.rounded(8))
        image.info = self.info.copy()
        return image

    def transpose(self, method: Image.Transpose) -> "DeepImage":
        turned = [np.asarray(Image.fromarray(plane).transpose(method)) for plane in self._planes()]
        return self.with_samples(np.dstack(turned))

    def resize(self, size: tuple[int, int], resample: Image.Resampling) -> "DeepImage":
        """Resize with premultiplied alpha, as Pillow does."""

        def resize_plane(plane: np.ndarray) -> np.ndarray:
            return np.asarray(Image.fromarray(plane).resize(size, resample, reducing_gap=2))

        planes = self._planes()
        alpha = planes.pop() + np.float32(1e-3) if self.mode == "RGBA" else np.float32(1)
        alpha_planes = [resize_plane(alpha)] if isinstance(alpha, np.ndarray) else []
        divisor = alpha_planes[0].clip(min=1e-4) if alpha_planes else 1
        planes = [resize_plane(plane * alpha) / divisor for plane in planes] + alpha_planes
        return self.with_samples(np.dstack(planes).clip(0, WHITE).round().astype(np.uint16))

    def _planes(self) -> list[np.ndarray]:
        return list(np.moveaxis(self.samples, 2, 0))
