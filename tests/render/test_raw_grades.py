"""A grade from a RAW file and its export, applied to RAW files and to the camera's JPEGs."""

import numpy as np
import pytest
from raw_support import to_sensor_values, write_dng

from benchmarks import looks
from benchmarks.grades import distance
from trgan import Direction, TrGAN, images
from trgan.render import painted
from trgan.studio.storage import EXAMPLES


def write_shot(directory, name):
    """Return a DNG's path, the camera's JPEG of that shot, and its edited export."""
    flat = 0.8 * looks.to_array(images.thumbnail(EXAMPLES[name], (150, 100)))
    rendered = 1 - (1 - flat**1.3) ** 2.2
    jpeg, export = looks.to_image(rendered), looks.to_image(rendered ** (0.8, 1, 1.3))
    path = write_dng(directory / f"{name}.dng", to_sensor_values(flat), preview=np.asarray(jpeg))
    return path, jpeg, export


@pytest.mark.parametrize("names", [["peaks"], ["peaks", "stream"]])
def test_saved_raw_grade_matches_export_on_raw_and_jpeg(model, tmp_path, names):
    befores, _, afters = zip(*(write_shot(tmp_path, name) for name in names), strict=True)
    (direction := model.direction(befores, afters)).save(tmp_path / "look.json")
    assert (loaded := Direction.load(tmp_path / "look.json")) == direction
    path, jpeg, expected = write_shot(tmp_path, "meadow")
    for source in path, images.load(path), jpeg:
        assert distance(model.edit(source, loaded), expected) < 0.3 * distance(jpeg, expected)


def test_masks_of_absent_regions_are_not_read_as_binary():
    model = TrGAN.from_pretrained("landscape")
    for example in EXAMPLES.values():
        for mask in model.masks(images.thumbnail(example, (96, 64))).values():
            assert np.array_equal(painted.read(mask), mask)
