"""Colour grades: a table of what to add to each colour.

Codes say what happens to sky or trees, and so can only come near such a map. A grade is the map
itself. Tables are (3, blue, green, red), over sRGB from 0 to 1.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan.direction.effects import Effect
from trgan.networks.codes import COLOUR, CONTRAST, LAYERS, to_opponent, to_rgb

LUMA = torch.tensor([0.299, 0.587, 0.114], device="cpu")
SIZE = 33  # entries along each edge
SHAPE = 3, SIZE, SIZE, SIZE
STEP, FARTHEST = 2**-12, 4.0  # entries are whole steps, so that a file holds them exactly
CURVE_SIZE = 16 * 255 + 1  # samples of a LUT's curves, which include every 8-bit level
MAX_LUT_SIZE = 144  # entries along each axis, as in a HaldCLUT of level 12
LUT_TOLERANCE = 1 / 255  # a LUT that a table of `SIZE` matches this closely is not kept
TAKEN = slice(CONTRAST, COLOUR.stop)  # the layers that a grade has a part for


@cache
def lattice(size: int = SIZE) -> Tensor:
    """The colour that each entry of a table is for."""
    edge = torch.linspace(0, 1, size, device="cpu")
    return torch.stack(torch.meshgrid(edge, edge, edge, indexing="ij")[::-1])


def look_up(table: Tensor, colours: Tensor) -> Tensor:
    """A table of any size, read between its entries at colours (3, ...)."""
    places = (2 * colours - 1).flatten(1).T[None, None, None]
    found = F.grid_sample(table[None].to(colours), places, "bilinear", "border", True)
    return found.reshape(len(table), *colours.shape[1:])


def apply(table: Tensor, colours: Tensor) -> Tensor:
    """Grade sRGB colours (3, ...). The result is not clipped."""
    return colours + look_up(table, colours)


def _opponent(table: Tensor) -> Tensor:
    return to_opponent(table.movedim(0, -1))


def quantize(values: Tensor) -> Tensor:
    """Return `values` as int16 multiples of `STEP`."""
    return (values / STEP).round().clamp(-(2**15), 2**15 - 1).short().contiguous()


class LUT:
    """The mapping of a LUT file: a curve (3, n) for each channel, then a table of sRGB outputs."""

    def __init__(self, table: Tensor, curves: Tensor | None = None) -> None:
        if table.shape[1] > MAX_LUT_SIZE:
            table = look_up(table, lattice.__wrapped__(MAX_LUT_SIZE))
        self.table = quantize(table) * STEP
        self.curves = torch.tensor([[0.0, 1.0]] * 3) if curves is None else curves.float()

    def apply(self, colors: Tensor) -> Tensor:
        """Map sRGB `colors` (3, ...). The result is not clipped."""
        curves, last = self.curves.to(colors), self.curves.shape[1] - 1
        positions = colors.flatten(1).clamp(0, 1) * last
        index = positions.detach().long().clamp(0, last - 1)
        shaped = curves.gather(1, index).lerp(curves.gather(1, index + 1), positions - index)
        return look_up(self.table, shaped.view(colors.shape))


class Table:
    """One grade at its full strength, which every multiple of it shares."""

    def __init__(
        self,
        shifts: Tensor,
        evidence: tuple[Tensor, ...] = (),
        raw_table: "Table | None" = None,
        source: LUT | None = None,
    ) -> None:
        self.raw_table = raw_table  # replaces this table on developed RAW files
        self.source = source  # the LUT that `shifts` samples, if it has finer detail
        self.evidence = evidence  # the palette that it was fitted to, for other pairs to join
        self.steps = quantize(shifts.clamp(-FARTHEST, FARTHEST))

    @classmethod
    def from_lut(cls, lut: LUT) -> "Table":
        """Sample `lut`, and keep it as `source` if the samples miss more than `LUT_TOLERANCE`."""
        shifts = lut.apply(lattice()) - lattice()
        grays = torch.linspace(0, 1, CURVE_SIZE).expand(3, -1)
        probes = torch.cat([lattice(50).flatten(1), lattice(17).flatten(1) / 16, grays], 1)
        error = (lut.apply(probes).clamp(0, 1) - apply(shifts, probes).clamp(0, 1)).abs().max()
        return cls(shifts, source=lut if error > LUT_TOLERANCE else None)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(self.steps.numpy().data)
        for tensor in (self.source.curves, self.source.table) if self.source else ():
            digest.update(tensor.numpy().tobytes())
        return digest.hexdigest() + (self.raw_table.digest if self.raw_table else "")

    @cached_property
    def by_layer(self) -> Tensor:
        """Its shifts of contrast, of light and of each tint: (blue, green, red, 4)."""
        shifts = _opponent(self.steps * STEP + 0.5)
        level = shifts[(torch.arange(SIZE),) * 3][:, 0].mean()
        light, tints = shifts.split([1, 2], -1)
        return torch.cat([light - level, level.expand_as(light), tints], -1)

    @cached_property
    def fading(self) -> Tensor:
        """The part of each colour's own tint that it takes away, apart from any toning."""
        shifts, grey = self.steps * STEP, torch.tensordot(LUMA, lattice(), 1).expand(SHAPE)
        change = _opponent(shifts - look_up(shifts, grey) + 0.5)[..., 1:]
        tint = _opponent(lattice())[..., 1:]
        return (-(change * tint).sum(-1, True) / (tint.square().sum(-1, True) + 1e-6)).clamp(-1, 1)


@dataclass(frozen=True, eq=False)
class Grade:
    table: Table
    codes: Tensor = field(repr=False)  # the part of a change's codes that it stands in for
    weights: Tensor = field(default_factory=lambda: torch.ones(4))  # of its parts by layer
    in_scenes: bool = True  # or else generated scenes take the codes

    @property
    def key(self) -> tuple[str, bool]:
        return self.table.digest, self.in_scenes

    def __mul__(self, factor: float) -> "Grade":
        return replace(self, codes=self.codes * factor, weights=self.weights * factor)

    def __add__(self, other: "Grade") -> "Grade":
        return replace(self, codes=self.codes + other.codes, weights=self.weights + other.weights)

    def __bool__(self) -> bool:
        return bool(self.weights.any() or self.codes.any())

    def weight_shifts(self, shifts: Tensor) -> Tensor:
        """Scale sRGB `shifts` (3, ...) by the weights of contrast and of each tint."""
        matrix = to_rgb(to_opponent(torch.eye(3) + 0.5) * self.weights[[0, 2, 3]]) - 0.5
        return torch.tensordot(matrix.T.to(shifts), shifts, 1)

    def only(self, kept: Tensor) -> "Grade":
        # The paper's layers are not qualities, so they cannot part a grade.
        parts = kept[TAKEN] if len(kept) == len(LAYERS) else kept.any()
        return replace(self, codes=self.codes * kept[:, None], weights=self.weights * parts)


def total(grades: Sequence[Grade]) -> Tensor:
    """The table of them all. A tint can be taken away only once, or hues would turn over."""
    if not any(grade.weights.any() for grade in grades):
        return torch.zeros(()).expand(SHAPE)
    parts, faded = torch.zeros(*SHAPE[1:], 4), torch.zeros(*SHAPE[1:], 2)
    for grade in grades:
        parts += grade.weights * grade.table.by_layer
        faded += grade.weights[2:] * grade.table.fading
    tints = parts[..., 2:] + _opponent(lattice())[..., 1:] * (faded - 1).relu()
    shifts = to_rgb(torch.cat([parts[..., :2].sum(-1, True), tints], -1)) - 0.5
    return shifts.movedim(-1, 0).contiguous()


class Grading(NamedTuple):
    """What is done to every pixel last, and at full size: a table, and then effects."""

    table: Tensor = total(())
    effects: tuple[Effect, ...] = ()
    lut_grades: tuple[Grade, ...] = ()  # those in `table` whose source LUT has finer detail

    def __bool__(self) -> bool:
        return bool(self.effects or self.lut_grades or self.table.any())

    def apply_grades(self, colors: Tensor) -> Tensor:
        """Apply `table` and the detail of `lut_grades` to sRGB `colors` (3, ...), unclipped."""
        result, remainder = colors, self.table
        for grade in self.lut_grades:  # evaluate the source LUT instead of its samples
            assert grade.table.source
            result = result + grade.weight_shifts(grade.table.source.apply(colors) - colors)
            remainder = remainder - grade.weight_shifts(grade.table.steps * STEP)
        is_needed = not self.lut_grades or remainder.abs().max() > 1e-5
        return result + look_up(remainder, colors) if is_needed else result


def select_lut_grades(grades: Sequence[Grade]) -> tuple[Grade, ...]:
    """Return the grades for `Grading.lut_grades`."""
    return tuple(grade for grade in grades if grade.table.source and grade.weights.any())
