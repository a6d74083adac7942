"""A photo's regions at full size, for users to see."""

import torch
from PIL import Image, ImageChops
from torch import Tensor

from trgan import images
from trgan.networks import filters
from trgan.networks.codes import PEOPLE, SKY
from trgan.render.layout import Layout
from trgan.render.photo import Photo
from trgan.render.upsampling import Grid, affine, centres, paint


def _carry(maps: Tensor, image: Image.Image) -> tuple[Image.Image, ...]:
    """Up to three masks, from their affine maps (n, 4, h, w) of the image's colours."""
    maps = maps[[0, len(maps) // 2, -1]].transpose(0, 1).contiguous()
    maps[3] = 255 * maps[3] + 0.5
    grid = Grid(maps.flatten(0, 1), *map(centres, image.size))
    return paint(image, lambda tile, colours: affine(grid[tile], colours)).split()[:3]


def draw(photo: Photo, layout: Layout) -> dict[str, Image.Image]:
    """Return each region's mask. One that peaks at 1 is cleared, or it would be read as binary."""
    return {
        name: Image.new("L", mask.size) if mask.getextrema()[1] == 1 else mask
        for name, mask in _render_masks(photo, layout).items()
    }


def _render_masks(photo: Photo, layout: Layout) -> dict[str, Image.Image]:
    """The land's masks are smooth, and are cut off along the exact outlines of sky and people."""
    masks = {
        name: images.to_image(mask).resize(photo.image.size, Image.Resampling.BILINEAR)
        for name, mask in layout.get_region_masks().items()
    }
    if not layout.has_mattes:
        return masks
    people = filters.regress(photo.native, layout.people, 1e-3)
    matte = layout.fit_matte(photo.native_medium)[:1] if layout.has_sky else 0 * people
    sky, person, _ = _carry(
        torch.cat([matte, filters.resample(people, matte.shape[2:])]), photo.image
    )
    person = ImageChops.multiply(person, ImageChops.invert(sky))
    rest = ImageChops.invert(ImageChops.add(sky, person))
    masks = {name: ImageChops.multiply(mask, rest) for name, mask in masks.items()}
    return masks | {PEOPLE: person} | ({SKY[0]: sky} if SKY[0] in masks else {})
