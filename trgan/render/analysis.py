"""What the learner makes of one picture. Each part is worked out on first use, and then kept."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

from torch import Tensor

from trgan.direction import Look
from trgan.networks.filters import resample
from trgan.networks.regions.learner import to_points
from trgan.networks.regions.rerenderer import pixel_features
from trgan.render import tones
from trgan.render.layout import Layout

CACHED = 12


@dataclass(frozen=True, eq=False)
class Analysis:
    layout: Layout
    codes: Tensor  # (layers, regions)
    cells: tuple[Tensor, Tensor]  # see `Learner.cells`
    held: Look | None = None  # for a frame of a clip, the look of its whole shot
    _cache: dict[Hashable, Tensor] = field(default_factory=dict, repr=False)

    def cached(self, key: Hashable, make: Callable[[], Tensor]) -> Tensor:
        """`make()`, or what it gave for one of the last few keys."""
        if (found := self._cache.get(key)) is None:
            for old in list(self._cache)[: 1 - CACHED]:
                self._cache.pop(old, None)
            found = self._cache[key] = make()
        return found

    @cached_property
    def without_parser(self) -> "Analysis":
        """The learner's analysis alone, which is enough for a grade and is much faster."""
        if not self.layout.parse:
            return self
        return Analysis(replace(self.layout, parse=None), self.codes, self.cells, self.held)

    @cached_property
    def look(self) -> Look:
        return self.held or tones.measure(self.layout, self.codes)

    @cached_property
    def features(self) -> tuple[Tensor, Tensor]:
        return self._with_features(self.layout.picture)

    @cached_property
    def half_features(self) -> tuple[Tensor, Tensor]:
        height, width = self.layout.picture.shape[1:]
        return self._with_features(resample(self.layout.picture, (-(-height // 2), -(-width // 2))))

    def _with_features(self, picture: Tensor) -> tuple[Tensor, Tensor]:
        """A picture, and its pixels (1, height × width, n) as the rerenderer takes them."""
        return picture, pixel_features(to_points(picture[None]), *self.cells)
