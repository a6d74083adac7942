"""Copying a real edit: what is recognised, what is copied, and where it applies."""

import shlex

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFilter, ImageOps
from test_looks import example, landscape  # noqa: F401

from benchmarks import looks
from benchmarks.grades import distance
from benchmarks.looks import to_array, to_image
from trgan import Direction, TrGANError, images
from trgan.cli import main
from trgan.render.grading import alignment

SIZE = 420, 280
FILM = looks.preset(3)


def monochrome(x):
    return (x @ [[0.5], [0.4], [0.1]]).repeat(3, 2) ** 1.2


def through(image, *steps):
    x = to_array(image)
    for step in steps:
        x = step(x)
    return to_image(x)


def tint(image):
    return np.ptp(np.asarray(image), axis=2).max()


@pytest.fixture(scope="module")
def peaks():
    return example("peaks", SIZE)


@pytest.fixture(scope="module")
def meadow():
    return example("meadow", (240, 160))


@pytest.fixture(scope="module")
def grey(landscape, peaks):
    return landscape.direction(peaks, looks.exported(looks.cropped(through(peaks, monochrome))))


@pytest.fixture(scope="module")
def finished(landscape, peaks):
    """A grade with three effects."""
    after = looks.grainy(through(peaks, monochrome, looks.clarity, looks.vignette))
    return landscape.direction(peaks, after)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.floats(-8, 8), st.floats(0.12, 0.25), st.booleans(), st.booleans())
def test_a_copy_is_found_to_a_pixel(peaks, angle, margin, mirrored, negative):
    left, top = round(margin * SIZE[0]), round(0.15 * SIZE[1])
    box = left, top, SIZE[0] - left, SIZE[1] - top
    copy = through(peaks, FILM).rotate(angle, Image.Resampling.BICUBIC).crop(box)
    copy = ImageOps.mirror(copy) if mirrored else copy
    match = alignment.find(peaks, ImageOps.invert(copy) if negative else copy)
    assert match.is_mirrored == mirrored and match.turn == pytest.approx(abs(angle), abs=0.2)
    assert np.abs(match.corners.mean(0) - 0.5).max() < 1 / SIZE[1]
    width = np.linalg.norm((match.corners[1] - match.corners[0]) * SIZE)
    assert width == pytest.approx(copy.width, abs=1)


def test_a_border_is_cut_off_and_dark_edges_are_not(peaks):
    inner = alignment.crop_border(ImageOps.expand(peaks, (9, 9, 9, 60), "white"))
    assert np.abs(np.subtract(inner.size, SIZE)).max() <= 6
    fading = np.sin(np.linspace(0, np.pi, SIZE[1]))[:, None, None] ** 4
    assert alignment.crop_border(through(peaks, lambda x: x * fading)).size == SIZE


def test_a_dark_photo_is_cut_out_of_a_dark_border(peaks):
    framed = ImageOps.expand(through(peaks, lambda x: 0.2 * x), 20, (15, 15, 15))
    assert np.abs(np.subtract(alignment.crop_border(framed).size, SIZE)).max() <= 6


def test_a_lens_correction_is_followed(peaks):
    match = alignment.find(peaks, looks.undistorted(through(peaks, FILM)))
    assert match.agreement > 0.9 and match.turn < 0.25
    assert np.abs(match.corners - (0.03 + 0.94 * alignment.CORNERS)).max() < 0.005


def test_a_strip_for_a_caption_is_a_border_and_no_crop(landscape, peaks):
    after = ImageOps.expand(through(peaks, FILM), (0, 0, 0, 40), "white")
    assert landscape.direction(peaks, after).account == "same photo, bordered; a grade"


def test_a_cropped_monochrome_pair_gives_monochrome(landscape, grey, meadow):
    assert grey.account == "same photo, cropped and straightened; a grade"
    result = landscape.edit(meadow, grey)
    assert tint(result) <= 1 and distance(result, through(meadow, monochrome)) < 1.5


def test_neither_frame_nor_signature_nor_retouching_is_copied(landscape, peaks, meadow):
    after = through(peaks, FILM)
    clean, framed = (landscape.direction(peaks, x) for x in (after, looks.framed(after)))
    assert framed.account == "same photo, mirrored and bordered; a grade"
    truth = through(meadow, FILM)
    errors = [distance(landscape.edit(meadow, x), truth) for x in (clean, framed)]
    assert max(errors) < 0.4 * distance(meadow, truth)


def test_effects_are_copied_and_each_can_be_left_out(landscape, finished, meadow):
    assert finished.account == "same photo; a grade, a vignette, local contrast and grain"
    for left_out, steps in [
        (["grain"], [monochrome, looks.clarity, looks.vignette]),
        (["grain", "vignette"], [monochrome, looks.clarity]),
        (["grain", "clarity"], [monochrome, looks.vignette]),
        (["grain", "clarity", "grade"], [looks.vignette]),
    ]:
        result = landscape.edit(meadow, finished.without(parts=left_out))
        assert distance(result, through(meadow, *steps)) < 1.5
    with pytest.raises(TrGANError, match=r"no part 'bloom'.*vignette"):
        finished.without(parts="bloom")


@pytest.mark.parametrize(("scale", "levels"), [(1, 7.6), (0.5, 3.8), (3, 7.6)])
def test_grain_is_as_large_beside_the_picture_as_it_was(landscape, finished, scale, levels):
    flat = Image.new("RGB", (round(scale * SIZE[0]), round(scale * SIZE[1])), "grey")
    result = landscape.edit(flat, finished.without(parts=["vignette"]))
    assert np.asarray(result).std() == pytest.approx(levels, rel=0.2)


def test_a_graduated_filter_is_copied(landscape, peaks, meadow):
    direction = landscape.direction(peaks, through(peaks, looks.graduated))
    assert "a graduated filter" in direction.account
    assert distance(landscape.edit(meadow, direction), through(meadow, looks.graduated)) < 1.5


def test_a_change_to_the_sky_alone_stays_in_the_sky(landscape, peaks, meadow):
    def darker(image):
        sky = np.asarray(landscape.masks(image)["sky"])[..., None] / 255
        return through(image, lambda x: looks.expose(x, -0.8 * sky))

    direction = landscape.direction(peaks, darker(peaks))
    assert "a change to the sky" in direction.account
    assert distance(landscape.edit(meadow, direction), darker(meadow)) < 1.5
    assert distance(landscape.edit(meadow, direction.without(parts="sky")), meadow) < 1


def test_dodging_and_burning_do_not_lose_the_grade(landscape, peaks, meadow):
    stops = Image.fromarray(np.random.default_rng(0).normal(0, 0.6, (4, 5)).astype("f"))
    stops = np.asarray(stops.resize(SIZE, Image.Resampling.BICUBIC))[..., None]
    after = through(peaks, monochrome, lambda x: looks.expose(x, stops))
    assert tint(landscape.edit(meadow, landscape.direction(peaks, after))) <= 2


def test_a_new_sky_over_the_same_land_is_brought(landscape, peaks):
    after = landscape.edit(peaks, landscape.directions["sunset"])
    direction = landscape.direction(peaks, after)
    assert direction.skies and direction.account.endswith("a new sky")


def test_another_day_at_one_place_is_no_grade(landscape, peaks):
    light = Image.fromarray(np.random.default_rng(0).integers(0, 256, SIZE[::-1], np.uint8))
    shadows = (to_array(light.filter(ImageFilter.GaussianBlur(2))) > 0.5) - 0.9
    direction = landscape.direction(peaks, through(peaks, lambda x: looks.expose(x, shadows)))
    assert not direction.grade.any() and "a look for each region" in direction.account


def test_pairs_fill_in_each_others_colours(model):
    def look(x):
        return x + (x[..., :1] - x[..., 2:]).clip(0) * [0, 0.4, 0] - [0.2, 0, 0] * x[..., 2:] ** 3

    noise = np.random.default_rng(0).random((2, 9, 12, 3)) * [
        [[[0.6, 0.4, 0.2]]],
        [[[0.2, 0.4, 0.6]]],
    ]
    noise += [[[[0.4, 0.1, 0]]], [[[0, 0.1, 0.4]]]]
    befores = [to_image(x).resize((200, 150), Image.Resampling.BILINEAR) for x in noise]
    afters = [through(x, look) for x in befores]
    both, mean = model.direction(befores, afters), sum(map(model.direction, befores, afters)) / 2
    assert both.account == "2 pairs; a grade"
    for before, after in zip(befores, afters, strict=True):
        assert (
            distance(model.edit(before, both), after)
            < 1
            < distance(model.edit(before, mean), after)
        )


def test_a_grade_applies_wherever_a_direction_does(landscape, grey, meadow):
    assert tint(landscape.generate(3, grey)) <= 1
    assert tint(landscape.edit(meadow, grey.only(["green to red", "blue to yellow"]))) <= 1
    assert distance(landscape.edit(meadow, grey.only(["texture"])), meadow) == 0
    for stronger in 2 * grey, grey + grey.only([4, 5]), grey + landscape.directions["sunset"]:
        assert tint(landscape.edit(meadow, stronger)) <= 2


def test_a_grade_and_its_effects_spare_regions(landscape, finished, meadow):
    sky = np.asarray(landscape.masks(meadow)["sky"])
    sunset = landscape.directions["sunset"]
    result = np.asarray(landscape.edit(meadow, finished.without(regions=["sky"])))
    assert np.abs(result.astype(int) - meadow)[sky == 255].max() <= 1
    assert np.ptp(result[-60:], axis=2).max() <= 1
    assert tint(landscape.edit(meadow, sunset + finished.without(regions=["people"]))) <= 2


def test_every_output_shows_the_same_edit(landscape, finished, meadow):
    for direction in finished, finished.without(regions=["sky"]):
        pixels = images.to_tensor(meadow).requires_grad_()
        plain, tensor = landscape.edit(meadow, direction), landscape.edit(pixels, direction)
        assert distance(landscape.edit_deep(meadow, direction).to_image(), plain) < 0.3
        assert distance(images.to_image(tensor), plain) < 0.3
        assert torch.autograd.grad(tensor.sum(), pixels)[0].mean() > 0.5


def test_a_copied_edit_is_a_vector_and_a_file(finished, grey, tmp_path):
    assert (finished - finished).account.endswith("no change")
    assert finished + grey == grey + finished and finished + finished == 2 * finished
    (mixed := 0.3 * finished + grey.only(regions=["water"])).save(tmp_path / "d.json")
    assert Direction.load(tmp_path / "d.json") == mixed
    assert (tmp_path / "d.json").stat().st_size < 150_000


def test_the_command_says_what_it_understood(peaks, meadow, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    peaks.save("plain.png"), meadow.save("photo.png")
    through(peaks.crop((30, 0, 400, 250)), monochrome, looks.vignette).save("edited.jpg")
    main(shlex.split("edit photo.png --pair plain.png edited.jpg --without vignette -o out.png"))
    assert "edited.jpg: same photo, cropped; a grade and a vignette\n" in capsys.readouterr().err
    result = images.load("out.png")
    assert distance(result, through(meadow, monochrome)) < 1.5
