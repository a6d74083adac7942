"""Taking the sky out of one picture, and hanging it over another."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
import torch.nn.functional as F
from PIL import Image, ImageFilter
from torch import Tensor

from trgan import images
from trgan.direction.look import EDGES, Look, Sky
from trgan.networks import filters
from trgan.networks.codes import SKY, TEXTURE
from trgan.networks.filters import blur, dilate, erode, fill, ramp
from trgan.render import manual_offsets
from trgan.render.grading import alignment
from trgan.render.layout import Layout

LEAST = 0.06  # of a picture; a smaller sky is too little to make another of
CLEANED_AT = 384  # holes are found and filled at about this size


def _rows(sky: Tensor, least: float) -> float:
    """How far down a picture, from 0 to 1, the sky still takes up that part of a row."""
    rows = (sky[0] > 0.5).float().mean(1)
    reached = (rows >= least * rows.max()) & (rows.cumsum(0) - rows <= 0.995 * rows.sum())
    return (int(reached.nonzero().max()) + 1) / len(rows)


def _clutter(grey: Image.Image, size: tuple[int, int], sky: Tensor) -> Tensor:
    """1 around whatever has edges too sharp for a cloud: wires, birds, aerials and lettering."""
    reach = max(1, round(grey.width / 1000))
    levels, around = (images.to_tensor(x) for x in (grey, grey.filter(ImageFilter.BoxBlur(reach))))
    detail = levels - around
    sharp = F.adaptive_max_pool2d(detail.abs(), size)
    # The smaller the picture, the sharper its clouds. A faint wire shows only on a smooth sky.
    stark = 0.1 * max(1, 600 / grey.width) ** 0.6
    usual = filters.soften(F.adaptive_avg_pool2d(detail.abs(), size).clamp(max=0.02), 16)
    found = (sharp > (14 * usual).clamp(0.03, stark)).float() * sky
    # Stars are bright specks on a dark sky, each alone.
    dark = filters.resample(around, size) < 0.45
    bright = F.adaptive_max_pool2d(detail, size) >= sharp
    found = found * ~(dark & bright & (blur(blur(blur(found))) < 0.42))
    # The sun is a small blank disc, wider than the stroke of a letter.
    disc = erode((filters.resample(levels, size) > 0.85).float(), 2)
    sun = dilate(disc, 5) * (disc.sum() < 0.01 * sky.sum())
    return erode(dilate(found * (1 - sun), 5), 2)


def cut_out(picture: Image.Image, layout: Layout) -> bytes:
    """The sky of an sRGB picture as a JPEG, in which nothing else is left."""
    bottom = _rows(layout.rough_sky, 0.4)
    margin = round(0.012 * picture.width), round(0.012 * picture.height)  # where frames are
    box = *margin, picture.width - margin[0], max(margin[1] + 1, round(bottom * picture.height))
    whole = filters.scaled(picture.size[::-1], CLEANED_AT)
    sky = erode((filters.resample(layout.mattes[:1], whole) > 0.8).float(), 3)
    across, down = whole[1] / picture.width, whole[0] / picture.height
    rows = slice(int(box[1] * down), max(int(box[1] * down) + 1, round(box[3] * down)))
    sky = sky[:, rows, int(box[0] * across) : max(1, round(box[2] * across))]

    picture, size = picture.crop(box), (sky.shape[1], sky.shape[2])
    known = sky * (1 - _clutter(picture.convert("L"), size, sky))
    small = images.to_tensor(picture.resize(size[::-1], Image.Resampling.BOX))
    holes = ramp(blur(blur(known)), 0.95, 0.5).maximum(1 - known)
    patch, mask = (
        images.to_image(x).resize(picture.size, Image.Resampling.BILINEAR)
        for x in (_inpaint(small, known), holes)
    )
    picture.paste(patch, mask=mask)
    picture.info = {}
    picture.save(file := io.BytesIO(), "JPEG", quality=92)
    return file.getvalue()


def _inpaint(picture: Tensor, known: Tensor) -> Tensor:
    """A sky changes far more from top to bottom than across, so a hole takes its row's colour."""
    counts = known.sum(2, keepdim=True)
    rows = fill((picture * known).sum(2, keepdim=True) / (counts + 1e-6), (counts / 8).clamp(max=1))
    rows = filters.resample(filters.resample(rows, (-(-rows.shape[1] // 8), 1)), rows.shape[1:])
    return rows + fill(picture - rows, known)


def difference(before: Look, after: Look, names: Sequence[str]) -> float:
    """From 0 for two skies that hardly differ to 1 for those that are clearly others."""
    rows = [names.index(name) for name in SKY if name in names]
    weights = after.shares[rows] * before.trust[rows] + 1e-6
    colour = (after.tones[rows] - before.tones[rows]).norm(dim=2) @ EDGES.diff()
    clouds = (after.codes[TEXTURE, rows] - before.codes[TEXTURE, rows]).abs()
    return float(ramp(weights @ (colour + 6 * clouds) / weights.sum(), 17, 21))


def is_one_sky(first: Layout, second: Layout, *pictures: Image.Image) -> bool:
    """Whether their two pictures show the same clouds, or are one photo of a plain sky."""
    size = 64, 64
    before, after = (
        filters.resample(torch.cat([x.picture.mean(0, keepdim=True), x.rough_sky]), size)
        for x in (first, second)
    )
    before, known = (alignment.find(*pictures) or alignment.IN_PLACE).warp(before, size)
    for maps in before, after:
        maps[0] = torch.from_numpy(alignment.detail(maps[0].contiguous().numpy(), 0.8))
    inside = erode(known.float(), 3) > 0.99
    sky = inside & (erode(before[1] * after[1], 4) > 0.8)
    clouds, whole = (F.cosine_similarity(before[0][x], after[0][x], 0) for x in (sky, inside))
    return bool(clouds > 0.8 or whole > 0.93)


@lru_cache(maxsize=8)  # a slider asks for the same again and again
def _shrunk(sky: Sky, width: int) -> Image.Image:
    if width >= sky.image.width:
        return sky.image
    size = width, max(1, round(width * sky.image.height / sky.image.width))
    return sky.image.resize(size, Image.Resampling.HAMMING, reducing_gap=2)


@dataclass(frozen=True)
class PlacedSky:
    """A sky over one photo, with its foot on the photo's horizon."""

    sky: Sky
    horizon: float  # from 0 at the photo's top to 1
    aspect: float  # the photo's height over its width
    codes: Tensor | None = None  # (layers, 2), set by hand for the sky and the horizon

    @classmethod
    def over(cls, sky: Sky, layout: Layout, codes: Tensor | None = None) -> "PlacedSky":
        height, width = layout.picture.shape[1:]
        return cls(sky, _rows(layout.sky, 0.05), height / width, codes)

    def columns(self, x: Tensor) -> Tensor:
        """Places across the photo, from 0 to 1, as places across the sky."""
        return 0.5 + (x - 0.5) / self._zoom

    def rows(self, y: Tensor) -> Tensor:
        """The sky keeps its proportions at the horizon, where the sun is, and gives above it."""
        tall, needed = self._height * self._zoom, self.horizon * self.aspect
        up = (self.horizon - y).relu() * self.aspect
        return 1 - up / (1 + up * (1 / min(tall, 1.35 * needed) - 1 / needed)) / tall

    @property
    def _height(self) -> float:
        return self.sky.image.height / self.sky.image.width

    @property
    def _zoom(self) -> float:
        return max(1.0, self.horizon * self.aspect / (1.6 * self._height))

    def source(self, width: int) -> Image.Image:
        """The sky, no finer than a photo that wide can show."""
        image = _shrunk(self.sky, round(width * self._zoom))
        if self.codes is None or not self.codes.any():
            return image
        return images.to_image(manual_offsets.apply_sky_offset(images.to_tensor(image), self.codes))

    def draw(self, size: tuple[int, ...]) -> Tensor:
        y, x = ((torch.arange(n) + 0.5) / n for n in size)
        grid = torch.stack(torch.meshgrid(self.columns(x), self.rows(y), indexing="xy"), 2)
        source = images.to_tensor(self.source(size[1]))[None]
        return F.grid_sample(source, 2 * grid[None] - 1, "bilinear", "border", False)[0]


def reflect(land: Tensor, layout: Layout, sky: Tensor, opacity: float) -> Tensor:
    """Mirror a new `sky` in the water of an edited land layer: sharply where it is calm."""
    plain, regions, known = layout.layers[0]
    water = ramp(layout.share(regions, "water"), 0.4, 0.8) * known
    wet = (water[0].mean(1) > 0.4 * water[0].mean(1).max()).nonzero()
    if water.mean() < 0.01:
        return land
    mirrored = 2 * int(wet.min()) - 1 - torch.arange(land.shape[1])
    seen = torch.cat([sky, layout.sky])[:, mirrored.clamp(0, land.shape[1] - 1)]

    grey = plain.mean(0, keepdim=True) + 0.05
    ripples = grey / blur(blur(grey))
    calm = ramp(filters.mean((ripples - 1).abs(), water), 0.045, 0.012)
    seen = filters.soften(seen, 12).lerp(filters.soften(seen, 72), calm)
    # Water is darker than what it mirrors, and the more so the more steeply it is seen.
    image = seen[:3] * (0.5 + 0.4 * layout.distance) * ripples
    # What mirrored dark land in the photo still does.
    bright = ramp(grey / filters.mean(grey, water), 0.45, 0.9)
    return land.lerp(image, opacity * (0.3 + 0.45 * calm) * water * seen[3:] * bright)
