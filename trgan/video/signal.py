"""Color conversion between a clip's Y′CbCr samples and the sRGB in which edits are computed."""

from dataclasses import dataclass
from functools import cached_property

import av
import numpy as np
import torch
from av.video.reformatter import ColorRange
from torch import Tensor

from trgan.images import light
from trgan.images.spaces import REC_709, Space, to_xyz
from trgan.images.video import PEAK, get_color_space

REC_709_MATRIX, REC_601_MATRIX, REC_2020_MATRIX = 1, 6, 9  # ITU-T H.273 code points
# The luma coefficients Kr and Kb of each matrix.
MATRICES = {
    REC_709_MATRIX: (0.2126, 0.0722),
    4: (0.30, 0.11),
    5: (0.299, 0.114),
    REC_601_MATRIX: (0.299, 0.114),
    7: (0.212, 0.087),
    REC_2020_MATRIX: (0.2627, 0.0593),
}


def is_rgb(frame: av.VideoFrame) -> bool:
    return frame.format.is_rgb or frame.format.has_palette


@dataclass(frozen=True)
class Signal:
    """A color encoding. RGB tensors are (rows, 3, columns) in 8-bit levels, as in a shader."""

    space: Space
    matrix: int
    is_full_range: bool
    bits: int

    @classmethod
    def from_frame(cls, frame: av.VideoFrame, has_alpha: bool) -> "Signal":
        """Return the encoding in which the track that starts with `frame` is edited."""
        space, matrix = get_color_space(frame), frame.colorspace
        if is_rgb(frame):
            matrix = REC_709_MATRIX
        elif matrix not in MATRICES:  # inferred as players do
            is_hd = frame.width >= 1280 or frame.height > 576
            default_matrix = REC_709_MATRIX if is_hd else REC_601_MATRIX
            matrix = REC_2020_MATRIX if space.name == "Rec. 2020" else default_matrix
        bits = 10 if space.is_hdr or frame.format.components[0].bits > 8 else 8
        # ProRes, which stores alpha in MOV, has only the limited range.
        is_full_range = frame.color_range == ColorRange.JPEG and not (is_rgb(frame) or has_alpha)
        return cls(space, matrix, is_full_range, bits)

    @property
    def is_srgb(self) -> bool:
        return self.space == Space()

    @cached_property
    def _from_rgb(self) -> tuple[Tensor, Tensor]:
        red, blue = MATRICES[self.matrix]
        luma, eye = torch.tensor([red, 1 - red - blue, blue]), torch.eye(3)
        rows = luma, (eye[2] - luma) / (2 - 2 * blue), (eye[0] - luma) / (2 - 2 * red)
        step = 2 ** (self.bits - 8)
        ranges = [2**self.bits - 1] * 3 if self.is_full_range else [219 * step, *[224 * step] * 2]
        zero = torch.tensor([0 if self.is_full_range else 16, 128.0, 128.0]) * step
        return torch.stack(rows) * torch.tensor(ranges)[:, None] / 255, zero[:, None]

    @cached_property
    def _to_rgb(self) -> Tensor:
        return self._from_rgb[0].inverse()

    def to_rgb(self, luma: Tensor, chroma: Tensor) -> Tensor:
        """Return RGB in the clip's primaries and transfer function. `chroma` may be subsampled."""
        matrix, zero = self._to_rgb.T[..., None], self._from_rgb[1]
        colors = torch.addcmul(-self._to_rgb @ zero, chroma[:, :1], matrix[1])
        colors.addcmul_(chroma[:, 1:], matrix[2])
        if len(chroma) < len(luma):
            colors = torch.complex(colors, colors).view(torch.float32)  # repeats each column
        rows = luma.unflatten(0, (len(chroma), -1))
        return colors[:, None].add(rows, alpha=float(matrix[0, 0])).flatten(0, 1)

    def to_ycbcr_deltas(self, delta: Tensor, is_subsampled: bool) -> tuple[Tensor, Tensor]:
        """Convert the RGB difference `delta` to a luma difference and a chroma difference."""
        matrix = self._from_rgb[0]
        luma = _multiply_matrix(matrix[:1], delta)
        if not is_subsampled:
            return luma, _multiply_matrix(matrix[1:], delta)
        chroma = _multiply_matrix(matrix[1:] / 4, delta[::2] + delta[1::2])
        return luma, chroma[..., ::2] + chroma[..., 1::2]

    def to_ycbcr_maps(self, maps: Tensor) -> Tensor:
        """Convert affine shift `maps` (3, 4, h, w) from RGB in [0, 1] to Y′CbCr samples."""
        matrix, zero = self._from_rgb
        to_rgb = torch.block_diag(self._to_rgb, torch.tensor([[255.0]]))
        to_rgb[:3, 3:] = -self._to_rgb @ zero
        return (torch.kron(matrix, to_rgb.T.contiguous()) @ maps.reshape(12, -1)).view(maps.shape)

    def to_srgb(self, native: Tensor) -> Tensor:
        """Convert `native` RGB to sRGB levels, tone mapped for an SDR display."""
        if self.is_srgb:
            return native.clamp(0, 255)
        return _to_tile(light.to_levels(self._tone_map(self._to_linear(native))))

    def compute_native_delta(self, native: Tensor, before: Tensor, after: Tensor) -> Tensor:
        """Return the change of `native` for the sRGB edit from `before`, its `to_srgb`, to `after`.

        An HDR highlight is preserved unless the edit darkens it, and an out-of-gamut color unless
        the edit desaturates it.
        """
        if self.is_srgb:
            return after - before
        linear = self._to_linear(native)
        start, end = self._tone_map(linear), light.to_linear(_to_pixels(after), "sRGB")
        headroom = (light.brightest(linear) + 1e-4) / (light.brightest(start) + 1e-4)
        gain = ((light.brightest(end) + 1e-4) / (light.brightest(start) + 1e-4)).clip(max=1)
        chroma = [(x.amax(1) - x.amin(1) + 2.5).numpy()[..., None] for x in (before, after)]
        out_of_gamut = (linear / headroom - start) * gain * (chroma[1] / chroma[0]).clip(max=1)
        edited = ((end + out_of_gamut) * headroom**gain) @ np.linalg.inv(self._to_rec_709).T
        levels = light.to_levels(edited.clip(min=0), self.space.transfer)
        return _to_tile(levels.clip(0, 1)) - native.clamp(0, 255)

    @cached_property
    def _to_rec_709(self) -> np.ndarray:
        return np.linalg.solve(to_xyz(REC_709), to_xyz(self.space.primaries)).astype(np.float32)

    def _to_linear(self, native: Tensor) -> np.ndarray:
        """Return linear RGB in the sRGB primaries, without gamut clipping."""
        return light.to_linear(_to_pixels(native), self.space.transfer) @ self._to_rec_709.T

    def _tone_map(self, linear: np.ndarray) -> np.ndarray:
        clipped = linear.clip(min=0)
        return light.roll_off(clipped, PEAK) if self.space.is_hdr else clipped.clip(max=1)


def _multiply_matrix(matrix: Tensor, colors: Tensor) -> Tensor:
    """Compute `matrix @ colors`, faster than `torch.matmul` does."""
    (first, second, third), columns = colors.split(1, 1), matrix.T[..., None]
    return (first * columns[0]).addcmul_(second, columns[1]).addcmul_(third, columns[2])


def _to_pixels(colors: Tensor) -> np.ndarray:
    return (colors / 255).clamp_(0, 1).mT.numpy()


def _to_tile(levels: np.ndarray) -> Tensor:
    return (255 * torch.from_numpy(levels).mT).contiguous()
