"""Building blocks of progressive growing (Karras et al. 2018)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

STYLED = 5  # K in the paper: the number of levels with codes, from 4 to 64 px


def layer_names(count: int) -> tuple[str, ...]:
    """Return the names of the first `count` code layers, which are their resolutions."""
    return tuple(f"{4 << level} px" for level in range(count))


class EqualizedLayer(nn.Module):
    """Equalized learning rate: unit-variance weights, scaled by gain / sqrt(fan-in) at run time."""

    def __init__(self, *shape: int, gain: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(shape))
        self.bias = nn.Parameter(torch.zeros(shape[0]))
        self.scale = gain / torch.Size(shape[1:]).numel() ** 0.5


class EqualizedConv2d(EqualizedLayer):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 3,
        stride: int = 1,
        gain: float = 2**0.5,
    ) -> None:
        super().__init__(out_channels, in_channels, kernel_size, kernel_size, gain=gain)
        self.stride, self.padding = stride, kernel_size // 2

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.weight * self.scale, self.bias, self.stride, self.padding)


class EqualizedLinear(EqualizedLayer):
    def __init__(self, in_features: int, out_features: int, gain: float = 1.0) -> None:
        super().__init__(out_features, in_features, gain=gain)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight * self.scale, self.bias)


def build_activation() -> nn.Module:
    return nn.LeakyReLU(0.2, inplace=True)


class ProgressiveNetwork(nn.Module):
    """A network with `levels` active levels, of which the last is blended in with weight `fade`.

    Reading `levels` synchronizes with the device, so callers may pass `level_count` instead.
    """

    levels: Tensor
    fade: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("levels", torch.tensor(1))
        self.register_buffer("fade", torch.tensor(1.0))

    @property
    def size(self) -> int:
        """The current resolution in pixels."""
        return 2 ** (int(self.levels) + 1)
