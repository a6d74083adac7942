"""Color correspondences of a pair: its pixels, clustered into weighted swatches."""

from typing import NamedTuple

import torch
from torch import Tensor

SWATCH_COUNT = 160
# Rows are luma and two axes of chroma, which are 0 for every grey.
OPPONENT = torch.tensor([[0.299, 0.587, 0.114], [0.7, -0.7, 0], [0.4, 0.4, -0.8]], device="cpu")
MIN_CELL_SIZE = torch.tensor(
    [0.012, 0.007, 0.007], device="cpu"
)  # the smallest swatch, along those


def luma(image: Tensor) -> Tensor:
    """(3, ...) to (1, ...)."""
    return torch.tensordot(OPPONENT[:1], image, 1)


class Palette(NamedTuple):
    before: Tensor  # (n, 3) sRGB
    after: Tensor  # (n, 3)
    weights: Tensor  # (n,): about how many flat pixels each stands for

    def gathered(self, max_count: int = SWATCH_COUNT) -> "Palette":
        """Means over cells of colour, as fine as leaves no more than `max_count`."""
        is_retained = self.weights > 1e-3 * self.weights.max().clamp(max=1)
        rows = torch.cat([self.before, self.after, torch.ones_like(self.weights)[:, None]], 1)
        rows, coordinates = (
            (rows * self.weights[:, None])[is_retained],
            self.before[is_retained] @ OPPONENT.T / MIN_CELL_SIZE,
        )
        while True:
            keys = coordinates.round().long() @ torch.tensor([2**20, 2**10, 1])
            cells, members = keys.unique(return_inverse=True)
            if len(cells) <= max_count:
                break
            coordinates /= max(1.1, (len(cells) / max_count) ** 0.36)
        sums = torch.zeros(len(cells), 7).index_add_(0, members, rows)
        return Palette(sums[:, :3] / sums[:, 6:], sums[:, 3:6] / sums[:, 6:], sums[:, 6])

    @staticmethod
    def of(before: Tensor, after: Tensor, weights: Tensor) -> "Palette":
        """Every pixel of two pictures (3, h, w)."""
        return Palette(before.flatten(1).T, after.flatten(1).T, weights.flatten())

    @staticmethod
    def join(palettes: "list[Palette]") -> "Palette":
        return Palette(*map(torch.cat, zip(*palettes, strict=True)))
