import shutil
import subprocess

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter

from trgan import Direction, TrGANError, lut
from trgan.direction import Change

pytestmark = pytest.mark.filterwarnings("ignore::trgan.export.lut.OmissionWarning")

EDGE = np.linspace(0, 1, lut.SIZE)
IDENTITY = np.stack(np.meshgrid(EDGE, EDGE, EDGE, indexing="ij")[::-1], -1)
NOTHING = Direction({frozenset(): Change(torch.zeros(8, 4))}, "any")


def blobs(seed, low=0, high=256):
    levels = np.random.default_rng(seed).integers(low, high, (12, 12, 3), np.uint8)
    return Image.fromarray(levels).resize((96, 96), Image.Resampling.BILINEAR)


def through(table, image):
    return image.filter(ImageFilter.Color3DLUT(len(table), table))


def distance(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float))


class Grader:
    """A model whose edit is a known function of colour, so the right table is known too."""

    def __init__(self, grade):
        self.grade = grade

    def edit(self, photo, direction=None):
        graded = self.grade(np.asarray(photo.image)[..., :3] / 255)
        return Image.fromarray((graded.clip(0, 1) * 255).round().astype(np.uint8))


def split_tone(rgb):
    return rgb ** np.array([0.8, 1.0, 1.4]) * 0.9 + 0.1 * rgb[..., 1:2] ** 2


def monochrome(rgb):
    return (rgb @ [0.3, 0.6, 0.1])[..., None].repeat(3, -1)


@pytest.fixture
def warmer(model):
    """From a pair of two places, so that it is no mere grade."""
    return model.direction(blobs(0), Grader(split_tone).edit(model.analyse(blobs(9, 0, 200))))


def test_no_change_is_the_identity(model, warmer):
    table = lut.fit(model, warmer, 0, [model.analyse(blobs(1))])
    assert np.abs(table - IDENTITY).max() < 1e-6


def test_a_curved_grade_is_recovered_on_another_picture(model):
    grader, other = Grader(split_tone), model.analyse(blobs(2))
    table = lut.fit(grader, NOTHING, 1, [model.analyse(blobs(1))])
    assert distance(through(table, other.image), grader.edit(other)).mean() < 0.6


def test_colours_that_were_never_seen_follow_the_look(model):
    table = lut.fit(Grader(monochrome), NOTHING, 1, [model.analyse(blobs(1, 60, 190))])
    assert np.abs(table - monochrome(IDENTITY)).mean() < 0.05  # 0.2 for no change


def test_a_grade_reaches_colours_far_from_the_photos(model):
    direction = model.direction(blobs(0), blobs(0).convert("L"))
    table = lut.fit(model, direction, 1, [model.analyse(blobs(1, 120, 130))])
    assert np.ptp(table, axis=-1).max() < 0.03
    assert distance(through(table, blobs(2)), model.edit(blobs(2), direction)).max() <= 2


def test_one_flat_colour_gives_a_plain_shift(model):
    photo = model.analyse(Image.new("RGB", (8, 8), (100, 120, 140)))
    table = lut.fit(Grader(lambda rgb: rgb + 0.2), NOTHING, 1, [photo])
    assert np.abs(table - (IDENTITY + 0.2).clip(0, 1)).max() < 1e-3


def test_an_edit_that_differs_by_place_still_gives_a_smooth_table(model):
    def skies_only(rgb):
        return rgb + 0.25 * (np.arange(len(rgb)) < len(rgb) / 2)[:, None, None]

    table = lut.fit(Grader(skies_only), NOTHING, 1, [model.analyse(blobs(1, 30, 180))])
    unclipped = np.where((table > 0) & (table < 1), table, np.nan)
    assert max(np.nanmax(np.abs(np.diff(unclipped, 2, axis))) for axis in range(3)) < 4 / 255
    assert (np.diff([table[i, i, i].mean() for i in range(lut.SIZE)]) >= 0).all()


def test_hidden_pixels_do_not_count(model):
    pixels = np.full((16, 16, 4), 100, np.uint8)
    pixels[:8, :, 3], pixels[8:, :, 3] = 0, 255
    grader = Grader(lambda rgb: rgb + 0.4 * (np.arange(16) < 8)[:, None, None])
    table = lut.fit(grader, NOTHING, 1, [model.analyse(Image.fromarray(pixels))])
    assert np.abs(table - IDENTITY).max() < 1e-6


def test_without_photos_it_repeats_the_edit_of_generated_scenes(model, warmer):
    scene = model.generate(100)
    edited = model.edit(scene, warmer)
    error = distance(through(lut.fit(model, warmer), scene), edited).mean()
    assert error < distance(scene, edited).mean() / 4


def test_the_file_has_a_safe_title_and_red_runs_fastest(tmp_path):
    lut.save(IDENTITY, tmp_path / "look.cube", title='my "été"\n0 0 0')
    lines = (tmp_path / "look.cube").read_text("ascii").splitlines()
    assert lines[:2] == ['TITLE "my __t___0 0 0"', "LUT_3D_SIZE 33"]
    assert lines[3] == "0.031250 0.000000 0.000000" and len(lines) == 2 + 33**3
    with pytest.raises(TrGANError, match="already exists"):
        lut.save(IDENTITY, tmp_path / "look.cube")


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_ffmpeg_reads_the_file_and_agrees(model, warmer, tmp_path):
    photo = model.analyse(blobs(3))
    table = lut.fit(model, warmer, 1, [photo])
    lut.save(table, tmp_path / "look.cube")
    photo.image.save(tmp_path / "in.png")
    command = "ffmpeg -v error -i in.png -vf lut3d=look.cube out.png"
    subprocess.run(command.split(), cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    with Image.open(tmp_path / "out.png") as result:
        assert distance(result, through(table, photo.image)).max() <= 2
        edited = model.edit(photo, warmer)
        assert distance(result, edited).mean() < distance(photo.image, edited).mean() / 4
