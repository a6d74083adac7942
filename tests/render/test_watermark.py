"""Copying an edit from a pair that has a tiled watermark."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from benchmarks import looks
from benchmarks.grades import distance
from trgan import TrGAN, images
from trgan.render.grading import copying
from trgan.studio.storage import EXAMPLES

SIZE = 360, 240
PEAKS, MEADOW = (images.thumbnail(EXAMPLES[name], SIZE) for name in ("peaks", "meadow"))


def apply_grade(image):
    return looks.to_image(looks.preset(3)(looks.to_array(image)))


def tile_text(image, color=(255, 255, 255, 128), font_size=16, angle=30):
    side, font = 2 * max(image.size), ImageFont.load_default(font_size)
    layer = Image.new("RGBA", (side, side), (*color[:3], 0))
    for y in range(0, side, 2 * font_size):
        for x in range(0, side, 5 * font_size):
            ImageDraw.Draw(layer).text((x, y), "© Proof", color, font)
    box = side // 4, side // 4, side // 4 + image.width, side // 4 + image.height
    layer = layer.rotate(angle, Image.Resampling.BICUBIC).crop(box)
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


@pytest.fixture(scope="module")
def landscape():
    return TrGAN.from_pretrained("landscape")


@pytest.mark.parametrize(
    ("options", "is_cropped"),
    [
        ({}, False),
        ({"color": (0, 0, 0, 255), "font_size": 28, "angle": 0}, True),
        ({"color": (220, 30, 30, 150), "font_size": 12, "angle": -45}, False),
    ],
)
def test_direction_copies_grade_under_tiled_watermark(landscape, options, is_cropped):
    after = looks.cropped(apply_grade(PEAKS)) if is_cropped else apply_grade(PEAKS)
    direction = landscape.direction(PEAKS, tile_text(after, **options))
    assert direction.account.startswith("same photo") and direction.account.endswith("; a grade")
    expected = apply_grade(MEADOW)
    assert distance(landscape.edit(MEADOW, direction), expected) < 0.4 * distance(MEADOW, expected)


def test_direction_copies_no_grade_from_different_photos_with_one_watermark(landscape):
    direction = landscape.direction(tile_text(PEAKS), tile_text(MEADOW))
    assert direction.account.startswith("different photos")


def test_overlap_keeps_pixels_of_sharpened_periodic_scene():
    before = tile_text(PEAKS)
    after = apply_grade(before).filter(ImageFilter.UnsharpMask(2))
    assert np.array_equal(copying.overlap(before, after).copy, after)
