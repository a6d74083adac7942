"""One end of a change: how a picture looks, with nothing of what it shows but its sky."""

import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
from PIL import Image
from torch import Tensor

# A region's pixels are sorted by lightness and cut at these quantiles. The ends are cut finer.
EDGES = torch.tensor([0, 0.04, *(k / 8 for k in range(1, 8)), 0.96, 1], device="cpu")
BINS = len(EDGES) - 1
LAND = -1  # the index of the row that follows the regions' rows
SKY_SIDE = 2048  # the most pixels along either side of a stored sky


class Sky:
    """A picture's sky down to its horizon, with all else painted out, as a JPEG.

    It is cut out on first use, since most pairs need only one of their two.
    """

    def __init__(self, make: Callable[[], bytes], credit: str = "") -> None:
        self._make, self.credit = make, credit  # a credit marks a sky that is public

    @cached_property
    def jpeg(self) -> bytes:
        jpeg = self._make()
        self._make = lambda: jpeg  # lets go of the whole picture
        return jpeg

    @cached_property
    def image(self) -> Image.Image:
        return Image.open(io.BytesIO(self.jpeg), formats=["JPEG"]).convert("RGB")

    def __reduce__(self) -> tuple[object, ...]:
        return Sky.of, (self.jpeg, self.credit)

    @staticmethod
    def of(jpeg: bytes, credit: str = "") -> "Sky":
        return Sky(lambda: jpeg, credit)


@dataclass(frozen=True, eq=False)
class Look:
    """Rows are the model's regions, and then all the land."""

    codes: Tensor = field(repr=False)  # (layers, regions)
    shares: Tensor = field(repr=False)  # (rows,): the part of the picture that each covers
    tones: Tensor = field(repr=False)  # (rows, BINS, 3): mean Lab, from shadow to highlight
    scatter: Tensor = field(repr=False)  # (rows, 2, 2): the covariance of a* and b* about those
    state: Tensor = field(repr=False)  # (STATE_AXES,); zeros from a model without a state encoder
    sky: Sky | None = None

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {
            name: getattr(self, name) for name in ("codes", "shares", "tones", "scatter", "state")
        }

    @cached_property
    def digest(self) -> str:
        numbers = torch.cat([tensor.flatten() for tensor in self.tensors.values()])
        return hashlib.sha256(numbers.numpy().data).hexdigest()

    @property
    def trust(self) -> Tensor:
        """Near 1 for the rows that are large enough to measure, else near 0."""
        return 1 / (1 + (0.015 / (self.shares + 1e-6)) ** 4)

    @property
    def is_swatch(self) -> bool:
        """One flat colour, whose regions are only the learner's fancy."""
        return bool((self.tones - self.tones[LAND, 0]).abs().max() < 3)

    @property
    def is_monochrome(self) -> bool:
        """Black and white, or toned: colour is a function of lightness, and a weak one."""
        weights = self.shares[:LAND] / self.shares[:LAND].sum()
        scatter = weights @ self.scatter[:LAND].diagonal(dim1=1, dim2=2).sum(1)
        return bool(scatter < 1 and weights @ self.tones[:LAND, :, 1:].norm(dim=2).mean(1) < 2)

    @staticmethod
    def mean(looks: Sequence["Look"]) -> "Look":
        """Each row is averaged over the pictures that show it."""
        codes, shares, tones, scatter, states = map(
            torch.stack, zip(*(look.tensors.values() for look in looks), strict=True)
        )
        weights = (shares + 1e-6) / (shares + 1e-6).sum(0)
        tones, scatter = ((weights[..., None, None] * x).sum(0) for x in (tones, scatter))
        return Look(codes.mean(0), shares.mean(0), tones, scatter, states.mean(0))
