"""What a direction does to a photo, decided at the working size.

A small change is added to the photo's own look by the rerenderer. A large one goes through the
state renderer and a color transfer. Then come manual offsets, the new sky's reflection and people.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan.direction import Change, Direction, effects
from trgan.direction import grade as grades
from trgan.direction.direction import EVERYWHERE
from trgan.networks.codes import COLOUR, LOOK, SKY
from trgan.networks.filters import fill, ramp
from trgan.render import manual_offsets, people
from trgan.render import sky as skies
from trgan.render.analysis import Analysis
from trgan.render.grading import regional
from trgan.render.layout import Layout
from trgan.render.look_blending import LookBlender
from trgan.render.sky import PlacedSky
from trgan.render.waypoints import insert_waypoints


@dataclass
class Edit:
    """What to add to each of a photo's layers, and the skies that cover its own."""

    shifts: list[Tensor]  # one alone applies to the whole photo
    skies: list[tuple[PlacedSky, float]] = field(default_factory=list)  # with their opacities
    zones: list[regional.Zone] = field(default_factory=list)  # graded after that, each its own way
    layout: Layout | None = None  # whose layers they are, if there are several


def _taken(direction: Direction, region: str) -> Change:
    """What a direction does in one region."""
    changes = (change for spared, change in direction.parts.items() if region not in spared)
    return sum(changes, Change(torch.zeros(direction.shape)))


@dataclass(frozen=True)
class Editor:
    analysis: Analysis
    rerender: Callable[[Tensor, bool], Tensor]  # a change of codes to a shift, at half size or not
    blender: LookBlender
    waypoints: Mapping[str, Direction]  # by name

    @property
    def layout(self) -> Layout:
        return self.analysis.layout

    def edit(self, direction: Direction) -> Edit | None:
        """All of a direction but its `grading`."""
        edit = self._edit(direction.without(parts=effects.PARTS))
        if not direction.is_graded_by_region:
            return edit and replace(edit, layout=self.layout)
        zones = [
            regional.Zone(regional.grading(change, in_sky), weight, in_sky)
            for change, weight, in_sky in self._groups(direction, sky_apart=True)
        ]
        return replace(
            edit or Edit([]), zones=[zone for zone in zones if zone.grading], layout=self.layout
        )

    def _edit(self, direction: Direction) -> Edit | None:
        layout = self.layout
        new = self._skies(of_sky := _taken(direction, SKY[0]))
        if list(direction.parts) == [EVERYWHERE]:
            shifts = self._shifts(of_sky, new, whole=True)
            return Edit(shifts, new) if shifts else None
        shifts = [torch.zeros_like(layout.picture) for _ in layout.layers]
        for change, weight, has_sky in self._groups(direction):
            if change:
                own = self._shifts(change.without_sky(), new)
                shifts[0] += own[0] * weight
                shifts[1:] = own[1:] if has_sky else shifts[1:]
        return Edit(shifts, new)

    def _groups(
        self, direction: Direction, sky_apart: bool = False
    ) -> Iterator[tuple[Change, Tensor, bool]]:
        """Regions that take the same parts of a direction go together: their change, their part
        of the land layer, and whether the sky is among them.
        """
        masks, groups = self.layout.land_masks(), dict[object, list[str]]()
        for name in masks:
            key = sky_apart and name == SKY[0], *(name in spared for spared in direction.parts)
            groups.setdefault(key, []).append(name)
        areas = torch.stack([torch.stack([masks[x] for x in g]).sum(0) for g in groups.values()])
        weights = F.normalize(ramp(areas, 0.25, 0.75), p=1, dim=0)
        for names, weight in zip(groups.values(), weights, strict=True):
            yield _taken(direction, names[0]), weight, SKY[0] in names

    def _shifts(
        self, change: Change, new: list[tuple[PlacedSky, float]], whole: bool = False
    ) -> list[Tensor]:
        """Of each layer. With `whole`, a change that needs no layers gives one shift, or none."""
        layout, added, has_offset = self.layout, change.added, bool(change.offset[LOOK].any())
        pulls = insert_waypoints(change, self.waypoints)
        # Beside a pull, what is added is small, and can be worked out on fewer pixels.
        shift = self.rerender(added, bool(pulls)) if added[LOOK].abs().max() > 1e-6 else None
        if whole and not pulls and not has_offset:
            return [] if shift is None else [people.light(layout, layout.picture, [shift])]

        plain = [layer.picture for layer in layout.layers]
        edited, relit_land = self.blender.apply_pulls(pulls)
        if shift is not None:
            both = zip(edited, layout.layers, strict=True)
            edited = [(end + fill(shift, layer.known)).clamp(0, 1) for end, layer in both]
        if has_offset:
            both = zip(edited, layout.layers, strict=True)
            edited = [manual_offsets.apply_offset(end, x, change.offset) for end, x in both]
        if new:
            cover = sum(opacity for _, opacity in new)
            drawn = torch.stack([sky.draw(plain[0].shape[1:]) * part for sky, part in new]).sum(0)
            edited[0] = skies.reflect(edited[0], layout, drawn / cover, cover)
        shifts = [end - start for end, start in zip(edited, plain, strict=True)]
        # People keep the state renderer's light, and are shielded only from what follows it.
        later_shifts = [edited[0] - relit_land, *shifts[1:]]
        shifts[0] = relit_land - plain[0] + people.light(layout, relit_land, later_shifts)
        if grey := sum(float(x.weights[COLOUR][1:].min()) for x in pulls if x.after.is_monochrome):
            # People and lamps too, by as much colour as they have left.
            land = plain[0] + shifts[0]
            tints = [x - torch.tensordot(grades.LUMA, x, 1) for x in (plain[0], land)]
            shifts[0] -= (tints[1] - (1 - min(grey, 1)) * tints[0]) * min(1, max(0, 4 * grey))
        return shifts

    def _skies(self, change: Change) -> list[tuple[PlacedSky, float]]:
        """The strongest sky hides the others, unless they are nearly as strong."""
        shown = []
        pulls = insert_waypoints(change, self.waypoints)
        # Finding the sky is costly, and a grade or plain codes have no need of it.
        for pull in pulls if pulls and self.layout.has_sky else ():
            opacity = pull.new_sky * float(pull.weights[LOOK].min())
            if pull.before is None:  # the photo itself is the before
                opacity *= skies.difference(self.analysis.look, pull.after, self.layout.names)
            if pull.after.sky and opacity > 0:
                shown.append((pull.after.sky, opacity))
        cover = float(ramp(torch.tensor(sum(opacity for _, opacity in shown)), 0, 0.9))
        shown = sorted(shown, key=lambda sky: -sky[1])[:3]
        parts = [(opacity / shown[0][1]) ** 6 for _, opacity in shown]
        codes = change.offset[:, [*map(self.layout.names.index, SKY)]] if shown else None
        return [
            (PlacedSky.over(sky, self.layout, codes), cover * part / sum(parts))
            for (sky, _), part in zip(shown, parts, strict=True)
            if cover * part > 0
        ]
