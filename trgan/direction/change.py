"""What a direction does wherever it applies: pulls, grades, effects and free codes."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import torch
from torch import Tensor

from trgan.direction import state as states
from trgan.direction.effects import GRADE, KINDS, Effect
from trgan.direction.grade import Grade
from trgan.direction.look import EDGES, LAND, Look
from trgan.errors import TrGANError
from trgan.networks.codes import LOOK, SKY
from trgan.networks.filters import ramp

LARGEST = 1e6  # far past any visible change, and far short of overflow in the networks
SMALL, LARGE = 8.0, 26.0  # Lab units: below the one a change is added, above the other it arrives


@dataclass(frozen=True, eq=False)
class Pull:
    """Both ends of a pair. Without a `before`, it leads to `after` from wherever a photo starts."""

    before: Look | None
    after: Look
    weights: Tensor = field(repr=False)  # (layers,); below 0 it leads to `before`
    new_sky: float = 0.0  # the opacity, at a weight of 1, of the sky of the end that it leads to

    @property
    def key(self) -> tuple[str, str, float]:
        return self.before.digest if self.before else "", self.after.digest, self.new_sky

    @cached_property
    def has_state(self) -> bool:
        """Whether its state codes are meaningful: no end is monochrome or one flat color."""
        ends = (self.before, self.after) if self.before else (self.after,)
        return not any(end.is_monochrome or end.is_swatch for end in ends)

    @cached_property
    def arrival(self) -> Tensor:
        """For each region, from 0 where the change is added to a photo to 1 where it arrives."""
        before, after = self.before, self.after
        if (
            before is None
            or before.is_monochrome != after.is_monochrome
            or after.is_swatch
            or before.is_swatch
        ):
            return torch.ones(len(after.shares) + LAND)
        size = (after.tones - before.tones).norm(dim=2) @ EDGES.diff()
        both = (before.trust * after.trust)[:LAND]
        shared = both * (before.shares + after.shares)[:LAND]
        usual = (shared @ size[:LAND] + 0.05 * size[LAND]) / (shared.sum() + 0.05)
        arrival = ramp(usual.lerp(size[:LAND], both), SMALL, LARGE)
        if self.has_state:
            # A change of state arrives in full. A model with state codes lists the sky first.
            sky, land = arrival.split([len(SKY), len(arrival) - len(SKY)])
            sky.clamp_(min=states.measure_light_change(before.state, after.state))
            land.clamp_(min=states.measure_state_change(before.state, after.state))
        return arrival

    def reversed(self) -> "Pull":
        """The same pull, told from its other end."""
        assert self.before
        return replace(self, before=self.after, after=self.before, weights=-self.weights)

    def without_sky(self) -> "Pull":
        before = self.before and replace(self.before, sky=None)
        return Pull(before, replace(self.after, sky=None), self.weights)

    def forwards(self) -> Iterator["Pull"]:
        """Its layers of each sign apart. Only a pull without a `before` keeps weights below 0."""
        ahead, back = (
            replace(self, weights=w) for w in (self.weights.relu(), -(-self.weights).relu())
        )
        for pull in ahead, back.reversed() if self.before else back:
            if pull.weights[LOOK].any():
                yield pull


Term = TypeVar("Term", Grade, Effect)


def _merged(terms: Iterable[Term]) -> tuple[Term, ...]:
    merged: dict[object, Term] = {}
    for term in sorted(terms, key=lambda term: term.key):
        merged[term.key] = merged[term.key] + term if term.key in merged else term
    return tuple(term for term in merged.values() if term)


@dataclass(frozen=True, eq=False)
class Change:
    """The terms of an edit, each stored once. Codes are (layers, dims), float32 on the CPU.

    Attributes:
        residual: Measured codes that no pull or grade accounts for. The rerenderer adds them.
        relation: How its example images are related, such as "same photo, cropped".
        offset: Codes that were given explicitly. Each applies to its own region alone.
    """

    residual: Tensor
    pulls: tuple[Pull, ...] = ()
    grades: tuple[Grade, ...] = ()
    effects: tuple[Effect, ...] = ()
    relation: str = ""
    offset: Tensor = field(default_factory=lambda: torch.zeros((), device="cpu"))

    def __post_init__(self) -> None:
        if not all((part.abs() <= LARGEST).all() for part in self._tensors()):
            raise TrGANError(f"A direction's numbers must be finite and within ±{LARGEST:,.0f}.")
        # One order for ends and for pulls, so that a pair cancels its reverse and sums commute.
        merged: dict[tuple[str, str, float], Pull] = {}
        for pull in self.pulls:
            pull = pull.reversed() if pull.key[0] > pull.key[1] else pull
            if twin := merged.get(pull.key):
                pull = replace(twin, weights=twin.weights + pull.weights)
            merged[pull.key] = pull
        pulls = tuple(merged[key] for key in sorted(merged) if merged[key].weights.any())
        object.__setattr__(self, "offset", self.offset.expand_as(self.residual).clone())
        object.__setattr__(self, "pulls", pulls)
        object.__setattr__(self, "grades", _merged(self.grades))
        object.__setattr__(self, "effects", _merged(self.effects))

    def _tensors(self) -> list[Tensor]:
        return [
            self.residual,
            self.offset,
            *(pull.weights for pull in self.pulls),
            *(tensor for grade in self.grades for tensor in (grade.codes, grade.weights)),
            *(effect.amounts for effect in self.effects),
        ]

    def _keys(self) -> list[object]:
        return [term.key for terms in (self.pulls, self.grades, self.effects) for term in terms]

    def __bool__(self) -> bool:
        return any(bool(tensor.any()) for tensor in self._tensors())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Change):
            return NotImplemented
        same = self._keys() == other._keys()
        return same and all(map(torch.equal, self._tensors(), other._tensors()))

    def __add__(self, other: "Change") -> "Change":
        return Change(
            self.residual + other.residual,
            self.pulls + other.pulls,
            self.grades + other.grades,
            self.effects + other.effects,
            self.relation if other.relation == self.relation or not other else "",
            self.offset + other.offset,
        )

    def __mul__(self, factor: float) -> "Change":
        return Change(
            self.residual * factor,
            tuple(replace(pull, weights=pull.weights * factor) for pull in self.pulls),
            tuple(grade * factor for grade in self.grades),
            tuple(effect * factor for effect in self.effects),
            self.relation,
            self.offset * factor,
        )

    def forwards(self) -> list[Pull]:
        return [ahead for pull in self.pulls for ahead in pull.forwards()]

    def without_sky(self) -> "Change":
        return replace(self, pulls=tuple(pull.without_sky() for pull in self.pulls))

    def select_raw_tables(self) -> "Change":
        grades = (
            replace(grade, table=grade.table.raw_table or grade.table) for grade in self.grades
        )
        return replace(self, grades=tuple(grades))

    def only(self, kept: Tensor) -> "Change":
        """Keep the layers that are true in `kept`."""
        return Change(
            self.residual.where(kept[:, None], 0),
            tuple(replace(pull, weights=pull.weights.where(kept, 0)) for pull in self.pulls),
            tuple(grade.only(kept) for grade in self.grades),
            tuple(effect for effect in self.effects if kept[KINDS[effect.name].layer]),
            self.relation,
            self.offset.where(kept[:, None], 0),
        )

    def without(self, parts: Collection[str]) -> "Change":
        """Leave out the grade, or effects, by their names."""
        kept = replace(self, effects=tuple(x for x in self.effects if x.name not in parts))
        return replace(kept, grades=()) if GRADE in parts else kept

    def in_scenes(self) -> tuple["Change", "Change"]:
        """The part that moves a generated scene's codes, and the part that grades its picture."""
        grades = tuple(grade for grade in self.grades if grade.in_scenes)
        others = tuple(grade for grade in self.grades if not grade.in_scenes)
        graded = Change(torch.zeros_like(self.residual), (), grades, self.effects)
        return replace(self, grades=others, effects=()), graded

    def _sum_pair_codes(self, get_weights: Callable[[Pull], Tensor | float]) -> Tensor:
        codes = torch.zeros_like(self.residual)
        for pull in self.pulls:
            if pull.before:
                difference = pull.after.codes - pull.before.codes
                codes += pull.weights[:, None] * get_weights(pull) * difference
        return codes

    @property
    def codes(self) -> Tensor:
        """The change of codes of all terms together."""
        graded = sum(grade.codes for grade in self.grades)
        return self.residual + self.offset + self._sum_pair_codes(lambda _: 1.0) + graded

    @property
    def added(self) -> Tensor:
        """The codes for the rerenderer: the residual, and the small changes of pairs."""
        return self.residual + self._sum_pair_codes(lambda pull: 1 - pull.arrival)
