"""From example pictures to a change: their looks, their skies, or a grade between them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from trgan import images
from trgan.direction import Change, Look, Pull, Sky
from trgan.direction import grade as grades
from trgan.direction.grade import Grade, Table
from trgan.direction.look import LAND
from trgan.networks.codes import COLOUR, LAYERS
from trgan.render import sky as skies
from trgan.render.analysis import Analysis
from trgan.render.grading import camera_rendering, colour_map, copying, grain, pooling
from trgan.render.grading.fit import LEVEL, Fit
from trgan.render.grading.palette import Palette
from trgan.render.photo import Analyser

WHOLE = torch.ones(len(LAYERS), device="cpu")


@dataclass(frozen=True, eq=False)
class Example:
    image: Image.Image  # sRGB, as large as a stored sky
    side: int  # of the square that the learner is shown
    analyse: Analyser

    @cached_property
    def square(self) -> Tensor:
        return images.to_tensor(self._square)

    @cached_property
    def _square(self) -> Image.Image:
        return images.thumbnail(self.image, (self.side, self.side))

    @cached_property
    def thumbnail(self) -> Tensor:
        return images.to_tensor(images.thumbnail(self._square, (128, 128)))

    @cached_property
    def _analysed(self) -> tuple[Tensor, Analysis | None]:
        return self.analyse(self.square, self.square)

    @property
    def codes(self) -> Tensor:
        return self._analysed[0]

    @property
    def analysis(self) -> Analysis:
        _, analysis = self._analysed
        assert analysis
        return analysis

    def is_same(self, other: "Example") -> bool:
        """Whether they differ by no more than two decodings of one picture do."""
        change = other.thumbnail - self.thumbnail
        broad = F.adaptive_avg_pool2d(change, 8)
        return bool(broad.abs().mean() < 0.75 * LEVEL and change.abs().mean() < 1.25 * LEVEL)

    def look(self) -> Look:
        """With its sky, if it shows enough of one."""
        layout, look = self.analysis.layout, self.analysis.look
        shown = look.shares[:LAND][layout.is_sky].sum()
        if look.is_swatch or not layout.has_sky or shown < skies.LEAST:
            return look
        return replace(look, sky=Sky(partial(skies.cut_out, self.image, layout)))


def toward(reference: Example) -> Change:
    look = reference.look()
    pull = Pull(None, look, WHOLE, float(bool(look.sky)))
    return Change(torch.zeros_like(look.codes), pulls=(pull,), relation="one picture")


def between(before: Example, after: Example, grade: bool) -> Change:
    """A copied edit as far as the pair is one photo, and for the rest a pull toward its look."""
    overlap = copying.overlap(before.image, after.image) if grade else None
    if before.is_same(after):
        effects = tuple(grain.find(overlap)) if overlap else ()
        return Change(torch.zeros_like(before.codes), effects=effects, relation=copying.SAME)
    if not overlap:
        return replace(_pulled(before, after), relation="different photos")

    whole = overlap.original.size == before.image.size
    original = before if whole else replace(before, image=overlap.original)
    layout = original.analysis.without_parser.layout
    sky = overlap.carry(layout.sky) if layout.has_sky else None
    fit = Fit.of(overlap, sky if sky is not None and 0.03 < sky.mean() < 0.97 else None)
    other_clouds = sky is not None and fit.has_other_clouds(sky)
    if fit.share < 1 or other_clouds:
        pulled = replace(_pulled(before, after), relation="one view at two times")
        if not fit.share or (other_clouds and pulled.pulls[0].new_sky):
            return pulled

    copied = _copied(fit, before, after, overlap.carry(layout.weights))
    if fit.share < 1:
        copied = copied * fit.share + pulled.without_sky() * (1 - fit.share)
    relation = copying.relation(overlap, before.image, after.image)
    return replace(copied, relation=relation if fit.share > 0.5 else pulled.relation)


def _copied(fit: Fit, before: Example, after: Example, regions: Tensor) -> Change:
    """The grade, the effects, and as codes whatever whole regions have beyond those."""
    left, palette = torch.zeros_like(before.codes), fit.palette
    left[COLOUR] = fit.left(regions)
    change = Change(left, effects=(*fit.effects, *grain.find(fit.overlap)))
    if (
        palette.weights @ (palette.after - palette.before).norm(dim=1)
        < LEVEL * palette.weights.sum()
    ):
        return change
    table = Table(colour_map.table(palette), palette)
    if rebased := camera_rendering.rebase_palette(palette, before.image):
        table = Table(colour_map.table(rebased), rebased, raw_table=table)
    if fit.overlap.copy.size != after.image.size or not fit.overlap.match.is_within(0.01):
        before, after = (replace(before, image=images.to_image(x)) for x in fit.overlap.fine[:2])
    graded = Grade(table, after.codes - before.codes - left)
    return change + Change(torch.zeros_like(left), grades=(graded,))


def _pulled(before: Example, after: Example) -> Change:
    """Skies come along only if the sky is what changed."""
    start, end = before.look(), after.look()
    layouts = before.analysis.layout, after.analysis.layout
    new_sky = skies.difference(start, end, layouts[0].names) if start.sky or end.sky else 0.0
    pull = Pull(start, end, WHOLE, new_sky)
    brings_sky = new_sky and not skies.is_one_sky(*layouts, before.image, after.image)
    return Change(
        torch.zeros_like(before.codes), pulls=(pull if brings_sky else pull.without_sky(),)
    )


def _pooled(found: tuple[Grade, ...]) -> tuple[Grade, ...]:
    """One grade in place of those of several pairs, which fill in each other's colours."""
    if len(found) < 2:
        return found
    tables, raw_table = [grade.table for grade in found], None
    if any(table.raw_table for table in tables):
        raw_table = Table(_pool_shifts([table.raw_table or table for table in tables]))
    table = Table(_pool_shifts(tables), raw_table=raw_table)
    return (replace(sum(found[1:], found[0]), table=table),)


def _pool_shifts(tables: list[Table]) -> Tensor:
    return pooling.table([(Palette(*x.evidence), x.steps * grades.STEP) for x in tables])


def total(changes: Iterable[Change]) -> Change:
    """Their sum. Skies cannot be averaged, so the first pair that has one stands in for all."""
    plain, pulls = [], list[Pull]()
    for change in changes:
        plain.append(replace(change, pulls=()))
        pulls += change.forwards()
        bringing = [pull for pull in pulls if pull.new_sky and pull.after.sky]
        if bringing:  # pair by pair, so that a long list holds no more than one's pictures
            opacity = sum(pull.new_sky for pull in bringing)
            pulls = [
                replace(pull, new_sky=opacity) if pull is bringing[0] else pull.without_sky()
                for pull in pulls
            ]
    summed = sum(plain[1:], plain[0])
    relation = summed.relation if len(plain) == 1 else f"{len(plain)} pairs"
    return replace(summed, pulls=tuple(pulls), grades=_pooled(summed.grades), relation=relation)
