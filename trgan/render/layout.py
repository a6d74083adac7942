"""Where things are in a photo: masks at the working size that follow its edges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan.networks import filters
from trgan.networks.codes import PEOPLE, SKY, mask_name, mask_names
from trgan.networks.filters import fill, ramp
from trgan.networks.regions.learner import Segmentation
from trgan.networks.regions.segmenter import Pyramid
from trgan.networks.state import names as classes
from trgan.render import matte

OUTLINED_AT = 288  # the side of a square with as many cells as the sky's matte
LEAST_SKY = 0.004  # of a photo; less is more likely a mistake
GREEN = {"mountain": "trees", "ground": "grass"}  # what these are where they are green
VARIES = {"trees": 0.9, "grass": 0.35}
PARSER_SKY_WEIGHT = 0.5  # of the parser's logit; the learner's has the finer outline
SKY_COLOR_RANGE = 0.25, 0.15  # of the sRGB distance to the nearest certain sky
# A guided filter snaps the parser's maps to edges, in windows of 3 / size of the image.
CLASS_GUIDE_SIZE, DEPTH_GUIDE_SIZE, GUIDE_RIDGE = 56, 28, 0.01
TEXTURE_RETENTION = 0.6  # the fraction of the finest shading that is left in the image


class Parsing(NamedTuple):
    """The output of the state encoder and the shading network for one image, on the CPU."""

    logits: Tensor  # (PARSER_CLASSES, h, w)
    log_depth: Tensor  # (1, h, w)
    state: Tensor  # (STATE_AXES,)
    shading: Tensor  # (1, height, width), at the size of the layout's image


class Layer(NamedTuple):
    """The land or the sky, continued behind the other so that an edit to it has no edge."""

    picture: Tensor  # (3, h, w)
    regions: Tensor  # (regions, h, w), which sum to 1
    known: Tensor  # (1, h, w): 1 where `picture` is the photo itself


def _combine_sky(image: Tensor, learner_sky: Tensor, parser_sky: Tensor, distant: Tensor) -> Tensor:
    """Average two sky probabilities in logits.

    The parser was trained on coarse polygons, so it does not close a gap that has the sky's color,
    except where it finds `distant` water or mountains, which often have that color.
    """
    is_certain = (learner_sky.minimum(parser_sky) > 0.9).float()
    distance = (image - fill(image, is_certain)).abs().amax(0, keepdim=True)
    is_gap = ramp(distance, *SKY_COLOR_RANGE) * ramp(distant, 0.6, 0.3) * (parser_sky < learner_sky)
    weight = PARSER_SKY_WEIGHT * (1 - is_gap)
    return learner_sky.logit(1e-3).lerp(parser_sky.logit(1e-3), weight).sigmoid()


@dataclass(frozen=True, eq=False)
class Layout:
    """Maps are (n, height, width). Each is worked out on first use."""

    picture: Tensor  # sRGB
    names: Sequence[str]
    segmentation: Segmentation  # of this one picture, on the CPU
    has_mattes: bool  # without them the sky is a region like any other
    medium: Tensor  # the picture at a larger size, for outlines
    segment_mattes: Callable[[Tensor], Tensor]  # from that to the segmenter's mattes
    parse: Callable[[Tensor, Tensor], Parsing] | None = None  # takes `medium` and `picture`

    @cached_property
    def parsing(self) -> Parsing:
        assert self.parse
        return self.parse(self.medium, self.picture)

    @property
    def state(self) -> Tensor:
        return self.parsing.state if self.parse else torch.zeros(len(classes.STATE_AXES))

    def _snap_to_edges(self, maps: Tensor, size: int) -> Tensor:
        """Resize the parser's maps to the image, along its edges."""
        return filters.guided(self.picture / (self.picture.mean() + 0.05), maps, size, GUIDE_RIDGE)

    @cached_property
    def land_classes(self) -> Tensor:
        """The probabilities of the parser's classes, given that a pixel is not sky."""
        # Windows are too small for the filter, so they keep their own fraction of the buildings.
        buildings, windows = classes.get_class_indices("buildings", "windows")
        parsed = F.pad(self.parsing.logits[1:].softmax(0), (0, 0, 0, 0, 1, 0))
        parsed[buildings] += parsed[windows]
        fraction = filters.resample(
            parsed[windows] / (parsed[buildings] + 0.05), self.picture.shape[1:]
        )
        land = self._snap_to_edges(parsed[1:windows], CLASS_GUIDE_SIZE).clamp(min=1e-3) ** 2
        land = F.pad(land / land.sum(0), (0, 0, 0, 0, 1, 1))
        land[windows] = fraction * land[buildings]
        land[buildings] -= land[windows]
        return land

    @cached_property
    def log_depth(self) -> Tensor:
        """The land's log depth, continued behind the sky."""
        is_land = filters.erode((self.parsing.logits.softmax(0)[:1] < 0.03).float(), 2)
        return self._snap_to_edges(fill(self.parsing.log_depth, is_land), DEPTH_GUIDE_SIZE)

    @cached_property
    def shading(self) -> Tensor:
        """The land's log shading, continued behind the sky."""
        shading = fill(self.parsing.shading, self.layers[0].known)
        return shading.lerp(filters.blur(shading), TEXTURE_RETENTION)

    def _sum_classes(self, get_name: Callable[[str], str], names: Sequence[str]) -> Tensor:
        """Sum `land_classes` into a map for each of `names`, by `get_name` of each class."""
        matrix = [[float(get_name(x) == name) for x in classes.PARSER_CLASSES] for name in names]
        return torch.tensordot(torch.tensor(matrix), self.land_classes, 1)

    @cached_property
    def mattes(self) -> Tensor:
        """The sky and people. Seen whole, things are recognised; seen closer, they are outlined."""
        mattes = self.segmentation.mattes
        if self.has_mattes and self.medium[0].numel() > 1.5 * Pyramid.side**2:
            close = self.segment_mattes(self.medium).logit(1e-4)
            mattes = close.lerp(
                filters.resample(mattes.logit(1e-4), close.shape[1:]), 0.35
            ).sigmoid()
        sky, people = mattes.split(1)
        if self.parse:
            probabilities = self.parsing.logits.softmax(0)
            indices = classes.get_class_indices(SKY[0], PEOPLE, "water", "mountain")
            parsed = filters.resample(probabilities[indices], sky.shape[1:])
            distant = parsed[2:].sum(0, keepdim=True) / (1.001 - parsed[:1])
            sky = _combine_sky(
                filters.resample(self.medium, sky.shape[1:]), sky, parsed[:1], distant
            )
            people = parsed[1:2]
        return torch.cat(
            [matte.without_frame(filters.resample(self.medium, sky.shape[1:]), sky), people]
        )

    @cached_property
    def has_sky(self) -> bool:
        knows_sky = self.has_mattes and set(SKY) <= set(self.names)
        return knows_sky and bool((self.mattes[0] > 0.9).float().mean() > LEAST_SKY)

    @cached_property
    def _guided(self) -> tuple[Tensor, ...]:
        regions = self.segmentation.regions + 1e-12
        distance = self.segmentation.attributes[1:2]
        if self.has_mattes:  # the land's regions are shares of the land, even where sky is likelier
            regions = F.normalize(regions * ~self.is_sky[:, None, None], p=1, dim=0, eps=1e-30)
        coarse = torch.cat([regions, distance])
        level = self.picture.mean() + 0.05  # edges are as strong as the exposure allows
        fine = filters.guided(self.picture / level, coarse, 32, 0.01).clamp(1e-4, 1)
        return fine.split([len(regions), 1])

    @property
    def is_sky(self) -> Tensor:
        """For each region, whether it is a part of the sky."""
        return torch.tensor([name in SKY for name in self.names])

    @property
    def distance(self) -> Tensor:
        """From 0 at the viewer's feet to 1 at the sky."""
        return self._guided[1]

    @cached_property
    def people(self) -> Tensor:
        if self.mattes[1].max() < 0.5:
            return torch.zeros_like(self.picture[:1])
        return ramp(filters.guided(self.picture, self.mattes[1:], 96, 0.003), 0.15, 0.5)

    @cached_property
    def rough_sky(self) -> Tensor:
        sky = filters.resample(self.mattes[:1], self.picture.shape[1:])
        return sky * (1 - self.people) * self.has_sky

    def fit_matte(self, medium: Tensor) -> Tensor:
        """See `matte.fit`. The picture may be in any colour space."""
        size = filters.scaled(medium.shape[1:], OUTLINED_AT)
        picture, rough = (filters.resample(x, size) for x in (medium, self.mattes[:1]))
        shares = [self.share(self._guided[0], name) for name in ("trees", "buildings")]
        trees, buildings, free = filters.resample(torch.stack([*shares, 1 - self.people]), size)
        prior = matte.align_to_edges(picture, rough, trees, buildings) * free
        return matte.fit(picture, prior, trees * free)

    @cached_property
    def matte(self) -> Tensor:
        return self.fit_matte(self.medium)

    @cached_property
    def sky(self) -> Tensor:
        if not self.has_sky:
            return self.rough_sky
        picture = filters.resample(self.medium, self.matte.shape[2:])
        sky = filters.through(self.matte[:1], picture).clamp(0, 1)
        return filters.resample(sky, self.picture.shape[1:])

    @cached_property
    def _land_regions(self) -> Tensor:
        if self.parse:
            return F.normalize(self._sum_classes(classes.get_region_name, self.names), p=1, dim=0)
        regions = self._guided[0] * ~(self.is_sky & self.has_mattes)[:, None, None]
        if {*GREEN, *GREEN.values()} <= set(self.names):
            red, green, blue = filters.soften(self.picture, 64) + 0.05
            grown = ramp(2 * green / (red + blue), 1.03, 1.13) * ramp(green / red, 0.95, 1.03)
            for bare, plants in GREEN.items():
                self._move(regions, bare, plants, grown)
            # And what is grey among green grass is a path or a stone.
            colour = (green - blue) / green
            usual = filters.mean(colour, self.share(regions, "grass") ** 2)[0]
            stony = ramp(colour / usual.clamp(min=0.1), 0.45, 0.15) * ramp(usual, 0.1, 0.2)
            self._move(regions, "grass", "ground", stony)
        return regions / regions.sum(0)

    def _move(self, regions: Tensor, source: str, target: str, part: Tensor) -> None:
        moved = part * regions[self.names.index(source)]
        regions[self.names.index(source)] -= moved
        regions[self.names.index(target)] += moved

    @cached_property
    def _sky_regions(self) -> Tensor:
        """The horizon is the lowest third of any sky, so that a strip takes a whole sky's look."""
        regions, rows = torch.zeros_like(self._land_regions), self.rough_sky.sum(2, keepdim=True)
        low = ramp(rows.cumsum(1) / (rows.sum() + 1e-6), 0.4, 0.95)
        for name, part in zip(SKY, (1 - low, low), strict=True):
            regions[self.names.index(name)] = part
        return regions

    @cached_property
    def layers(self) -> list[Layer]:
        """The land, and then the sky if there is one."""
        if not self.has_sky:
            return [Layer(self.picture, self._land_regions, 1 - self.sky)]
        pure = ramp(self.sky, 0.06, 0.0), ramp(filters.erode(self.sky, 1), 0.85, 0.98)
        return [
            Layer(fill(self.picture, known), regions, known)
            for regions, known in zip((self._land_regions, self._sky_regions), pure, strict=True)
        ]

    @cached_property
    def noise(self) -> Tensor:
        """A field (1, h, w) with a standard deviation near 1, which varies from plant to plant."""
        land = self.layers[0].picture
        noise = torch.randn(
            1, *filters.scaled(land.shape[1:], 26), generator=torch.Generator().manual_seed(0)
        )
        field = filters.guided(land, filters.soften(noise, 26) + 0.4 * noise, 26, 0.002)
        return (field / (field.square().mean().sqrt() + 1e-6)).tanh() * 1.5

    @property
    def foliage_noise(self) -> Tensor:
        """`noise`, scaled for each region."""
        scales = torch.tensor([VARIES.get(name, 0.0) for name in self.names])
        return self.noise * scales[:, None, None]

    @property
    def weights(self) -> Tensor:
        """How much each pixel counts in the look of each region. A black frame does not."""
        sky = self.rough_sky
        grey = self.picture.mean(0, keepdim=True)
        frame = ramp(filters.dilate(grey, 1), 0.03, 0.015) * ramp(grey.mean(), 0.2, 0.3)
        weights = self._land_regions * ramp(sky, 0.3, 0.05) * (1 - self.people) * (1 - frame)
        return weights + self._sky_regions * ramp(sky, 0.7, 0.95) if self.has_sky else weights

    def share(self, regions: Tensor, *names: str) -> Tensor:
        """The sum (1, h, w) of the named ones among all the regions' maps."""
        return regions[[mask_name(name) in names for name in self.names]].sum(0, keepdim=True)

    def land_masks(self) -> dict[str, Tensor]:
        """What the land layer is made of, by the names that users see. They sum to 1."""
        masks = self.get_region_masks()
        return {name: x * (1 - self.people) for name, x in masks.items()} | {PEOPLE: self.people}

    def get_region_masks(self) -> dict[str, Tensor]:
        """The same without people, continued behind them."""
        names = mask_names(self.names)[:-1]
        if not self.parse:
            names = [name for name in names if name not in classes.EXTRA_REGIONS]
            return {name: self.share(self.layers[0].regions, name) for name in names}
        masks = self._sum_classes(lambda x: x if x in names else classes.get_region_name(x), names)
        return dict(zip(names, F.normalize(masks, p=1, dim=0)[:, None], strict=True))
