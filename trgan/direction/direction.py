"""`Direction`: the vector that users hold."""

import os
import reprlib
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from trgan.direction import account, effects, file
from trgan.direction import grade as grades
from trgan.direction.change import LARGEST, Change
from trgan.direction.grade import Grading
from trgan.direction.look import Sky
from trgan.errors import TrGANError
from trgan.networks.codes import FRAME, LAYERS, PEOPLE, SKY, mask_name, mask_names
from trgan.networks.state.names import EXTRA_REGIONS
from trgan.utils.files import read_json, writing

EVERYWHERE: frozenset[str] = frozenset()


class SkyWarning(UserWarning):
    """What is being saved holds the sky of one of the user's pictures."""


@dataclass(frozen=True, eq=False)
class Direction:
    """Add, subtract and scale these: `night + 0.5 * autumn`, `-snow`, `sum(several) / 3`."""

    parts: Mapping[frozenset[str], Change] = field(repr=False)  # by the regions that each spares
    learner: str  # the fingerprint of the codes that it is made of
    model: str = "unnamed"  # the model that found it, for messages
    regions: tuple[str, ...] = field(default=(), repr=False)  # the names of the codes' dims
    layers: tuple[str, ...] = field(default=LAYERS, repr=False)  # and of their rows

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(next(iter(self.parts.values())).residual.shape)

    @property
    def codes(self) -> Tensor:
        """The change of codes (layers, dims)."""
        return sum(
            change.codes * self.reach(spared) for spared, change in self.parts.items()
        ) + torch.zeros(())

    @property
    def account(self) -> str:
        """What was understood, in a line: "same photo, cropped; a grade and a vignette"."""
        return account.write(self.parts.values())

    @property
    def is_graded_by_region(self) -> bool:
        return any(
            (spared and (change.grades or change.effects))
            or any(effect.name == effects.SKY for effect in change.effects)
            for spared, change in self.parts.items()
        )

    @cached_property
    def grading(self) -> Grading:
        """The grade and the effects of the whole of a photo, unless its regions have their own."""
        if self.is_graded_by_region or EVERYWHERE not in self.parts:
            return Grading()
        change = self.parts[EVERYWHERE]
        lut_grades = grades.select_lut_grades(change.grades)
        return Grading(grades.total(change.grades), change.effects, lut_grades)

    @property
    def grade(self) -> Tensor:
        """The table of `grading`: what to add to each sRGB colour (3, blue, green, red)."""
        return self.grading.table

    def in_scenes(self) -> tuple["Direction", "Direction"]:
        """The part that moves a generated scene's codes, and the part that grades its picture."""
        return self._map(lambda x: x.in_scenes()[0]), self._map(lambda x: x.in_scenes()[1])

    @property
    def skies(self) -> list[Sky]:
        ends = (end for c in self.parts.values() for p in c.pulls for end in (p.before, p.after))
        return [end.sky for end in ends if end and end.sky]

    def reach(self, spared: frozenset[str]) -> Tensor:
        """1 for each code (layers, dims) of a part that spares these regions, and otherwise 0."""
        reach = torch.ones(self.shape)
        if spared - {PEOPLE, *EXTRA_REGIONS}:
            reach[:, [mask_name(name) in spared for name in self.regions]] = 0
            reach[FRAME] = 0  # these belong to no region
        return reach

    def check(self, learner: str, model: str, shape: tuple[int, ...]) -> None:
        """Refuse to be used with codes that mean something else."""
        if learner != self.learner:
            raise TrGANError(
                f"This direction was found by the model {self.model!r} (learner {self.learner}) "
                f"and means nothing to {model!r} (learner {learner}); find it again from its pair."
            )
        if self.shape != shape:
            raise TrGANError(
                f"This direction has codes of shape {self.shape}, "
                f"but those of the model {model!r} are {tuple(shape)}."
            )

    def _with(self, parts: Iterable[tuple[frozenset[str], Change]]) -> "Direction":
        merged: dict[frozenset[str], Change] = {}
        for spared, change in parts:
            change = change.without_sky() if SKY[0] in spared else change
            merged[spared] = merged[spared] + change if spared in merged else change
        kept = {spared: merged[spared] for spared in sorted(merged, key=sorted) if merged[spared]}
        relation = "".join(change.relation for change in merged.values() if len(merged) == 1)
        nothing = Change(torch.zeros(self.shape), relation=relation)
        return replace(self, parts=kept or {EVERYWHERE: nothing})

    def _map(self, function: Callable[[Change], Change]) -> "Direction":
        return self._with((spared, function(change)) for spared, change in self.parts.items())

    def __add__(self, other: "Direction") -> "Direction":
        if not isinstance(other, Direction):
            return NotImplemented
        other.check(self.learner, self.model, self.shape)
        named = replace(self, regions=self.regions or other.regions)
        return named._with([*self.parts.items(), *other.parts.items()])

    def __radd__(self, other: int) -> "Direction":
        return self if other == 0 else NotImplemented  # `sum` starts from 0

    def __sub__(self, other: "Direction") -> "Direction":
        return self + -other

    def __neg__(self) -> "Direction":
        return self * -1

    def __mul__(self, factor: float | Tensor) -> "Direction":
        if isinstance(factor, Tensor) and factor.numel() == 1:
            factor = factor.item()
        if not isinstance(factor, Real) or not abs(factor) <= LARGEST:
            raise TrGANError(
                f"A strength must be a finite number within ±{LARGEST:,.0f}, "
                f"not {reprlib.repr(factor)}."
            )
        return self._map(lambda change: change * float(factor))

    __rmul__ = __mul__
    __array_ufunc__ = None  # so that NumPy's numbers leave `number * direction` to this class

    def __truediv__(self, divisor: float) -> "Direction":
        return self * (1 / divisor)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Direction):
            return NotImplemented
        same = self.learner == other.learner and self.parts == other.parts
        return same and [sky.jpeg for sky in self.skies] == [sky.jpeg for sky in other.skies]

    def only(
        self, layers: Iterable[int | str] | None = None, regions: Iterable[str] | None = None
    ) -> "Direction":
        """Keep these layers (by name, or by number from 0) in these regions."""
        chosen = self._layers(range(self.shape[0]) if layers is None else layers)
        kept = self._map(lambda change: change.only(chosen))
        if regions is None:
            return kept
        return kept.without(regions=self._all_regions() - self._regions(regions))

    def without(
        self,
        layers: Iterable[int | str] = (),
        regions: Iterable[str] = (),
        parts: Iterable[str] = (),
    ) -> "Direction":
        """Leave out these layers and these parts of a copied edit, and spare these regions."""
        kept, spared, dropped = ~self._layers(layers), self._regions(regions), _parts(parts)
        left = ((own | spared, x.only(kept).without(dropped)) for own, x in self.parts.items())
        return self._with(part for part in left if not part[0] or part[0] != self._all_regions())

    def without_sky(self) -> "Direction":
        """The same light and colour, with no pixel of any picture."""
        return self._map(Change.without_sky)

    def select_raw_tables(self) -> "Direction":
        """Return the direction as it applies to a developed RAW file, which has no tone curve."""
        return self._map(Change.select_raw_tables)

    def _layers(self, layers: Iterable[int | str]) -> Tensor:
        names = self.layers
        chosen = torch.zeros(len(names), dtype=torch.bool)
        for layer in [layers] if isinstance(layers, str | int) else layers:
            index = names.index(layer) if layer in names else layer
            if not isinstance(index, Integral) or not 0 <= int(index) < len(names):
                known = ", ".join(f"{number} ({name})" for number, name in enumerate(names))
                raise TrGANError(f"There is no layer {layer!r}: the layers are {known}.")
            chosen[int(index)] = True
        return chosen

    def _all_regions(self) -> frozenset[str]:
        if self.layers != LAYERS:
            raise TrGANError(f"The model {self.model!r} has no regions.")
        if not self.regions:
            raise TrGANError(
                "This direction's file does not name its regions: pass it through the model's "
                "`adopt`, or find it again from its pair."
            )
        return frozenset(mask_names(self.regions))

    def _regions(self, regions: Iterable[str]) -> frozenset[str]:
        chosen = [regions] if isinstance(regions, str) else list(regions)
        for name in chosen:
            if not isinstance(name, str) or name not in self._all_regions():
                known = ", ".join(mask_names(self.regions))
                raise TrGANError(f"There is no region {name!r}: the regions are {known}.")
        return frozenset(chosen)

    def to_dict(self) -> dict[str, Any]:
        """The direction as its file holds it."""
        return file.write(self.parts, self.learner, self.model, self.regions, self.layers)

    @classmethod
    def from_dict(cls, stored: Any, source: object = "This") -> "Direction":
        """The reverse of `to_dict`. Errors name `source`."""
        return cls(*file.read(stored, source))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = True) -> None:
        """Write a JSON file. It warns if that holds the sky of one of your pictures."""
        with writing(path, overwrite) as draft:
            draft.write_bytes(file.dumps(self.to_dict(), path))
        _warn_of_skies([self], str(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Direction":
        return cls.from_dict(read_json(Path(path), file.MAX_BYTES), path)


def _parts(parts: Iterable[str]) -> list[str]:
    chosen = [parts] if isinstance(parts, str) else list(parts)
    for name in chosen:
        if not isinstance(name, str) or name not in effects.PARTS:
            known = ", ".join(effects.PARTS)
            raise TrGANError(f"There is no part {name!r}: the parts of an edit are {known}.")
    return chosen


def _warn_of_skies(directions: Iterable[Direction], holder: str) -> None:
    if any(not sky.credit for direction in directions for sky in direction.skies):
        warnings.warn(
            f"{holder} holds the sky of a picture that it was made from; "
            "`without_sky()` or --keep-sky leaves that out.",
            SkyWarning,
            stacklevel=3,
        )


def save_named(directions: dict[str, Direction], path: Path) -> None:
    """Write the directions that travel with a model."""
    path.write_bytes(file.dumps({name: d.to_dict() for name, d in directions.items()}, path.name))
    _warn_of_skies(directions.values(), "One of the model's directions")


def load_named(path: Path) -> dict[str, Direction]:
    stored = read_json(path, file.MAX_BYTES)
    return {name: Direction.from_dict(d, f"{name!r} in {path}") for name, d in stored.items()}
