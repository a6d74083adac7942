"""A photo arrives at the after picture's look. The bundled model runs these."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from trgan import Direction, TrGAN, TrGANError, images
from trgan.cli import main
from trgan.direction.look import EDGES
from trgan.networks import codes
from trgan.networks.cielab import from_lab, to_lab
from trgan.render import people, tones
from trgan.training.metrics.scores import distance, lab

EXAMPLES = Path(__file__).parents[1] / "trgan/studio/examples"
NAMES = "meadow", "peaks", "stream", "sunset"


@pytest.fixture(scope="module")
def landscape():
    return TrGAN.from_pretrained("landscape")


def example(name, size=(300, 200)):
    return images.thumbnail(EXAMPLES / f"{name}.jpg", size)


def mean(image, mask):
    return lab(image)[torch.from_numpy(np.array(mask)) > 200].mean(0)


def test_tones_are_the_means_between_quantiles():
    picture = torch.rand(3, 40, 50, generator=torch.Generator().manual_seed(0))
    found, _ = tones.distribution(picture, torch.ones(1, 40, 50))
    colours = to_lab(picture.flatten(1).T)
    parts = colours[colours[:, 0].argsort()].split((EDGES.diff() * 2000).round().long().tolist())
    torch.testing.assert_close(found[0], torch.stack([x.mean(0) for x in parts]), atol=0.05, rtol=0)
    torch.testing.assert_close(from_lab(colours), picture.flatten(1).T, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["meadow", "peaks"])
def test_one_reference_brings_its_sky_and_land(landscape, name):
    photo, reference = example(name), example("sunset")
    own, theirs = (landscape.masks(x)["sky"] for x in (photo, reference))
    result = landscape.edit(photo, landscape.look(reference), keep_sky=True)
    assert (mean(result, own) - mean(reference, theirs)).norm() < 6
    start, end, wanted = (lab(x)[-60:, :, 0].mean() for x in (photo, result, reference))
    assert abs(end - wanted) < 0.5 * abs(start - wanted)


def test_a_large_change_arrives_wherever_a_photo_starts_and_a_small_one_is_added(landscape):
    photo = example("meadow")
    dim = photo.point(lambda level: 0.7 * level)
    night = landscape.directions["night"]
    assert distance(landscape.edit(photo, night), landscape.edit(dim, night)) < 0.25 * distance(
        photo, dim
    )
    before = example("peaks", (330, 220))
    after = before.point(lambda level: 0.93 * level).crop((20, 10, 320, 210))
    slight = landscape.direction(before, after, grade=False)
    assert not slight.grade.any() and not slight.skies
    assert distance(landscape.edit(photo, slight), photo) < 7


@pytest.mark.parametrize("name", NAMES)
def test_a_monochrome_reference_gives_monochrome(landscape, name):
    result = landscape.edit(example(name), landscape.look(example("peaks").convert("L")))
    assert lab(result)[..., 1:].norm(dim=-1).quantile(0.99) < 2.5


def test_black_to_white_lightens_and_white_to_black_darkens(landscape, model):
    black, white, photo = (
        Image.new("RGB", (64, 64)),
        Image.new("RGB", (64, 64), "white"),
        example("peaks"),
    )
    for each in landscape, model:
        lighter, darker = (
            each.edit(photo, each.direction(*x)) for x in [(black, white), (white, black)]
        )
        level = lab(photo)[..., 0].mean()
        assert lab(lighter)[..., 0].mean() > level + 15 and lab(darker)[..., 0].mean() < level - 15


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 8), min_size=2, max_size=2, unique=True))
def test_any_two_greys_move_the_photo_their_way(landscape, steps):
    pair, photo = (
        [Image.new("L", (64, 64), min(32 * step, 255)) for step in steps],
        example("peaks"),
    )
    moved = (lab(landscape.edit(photo, landscape.direction(*pair))) - lab(photo))[..., 0].mean()
    assert moved / (steps[1] - steps[0]) > 3


def test_snow_and_fog_know_the_ground_and_the_distance(landscape):
    photo = example("peaks")
    foggy = lab(landscape.edit(photo, landscape.directions["fog"]))[..., 0]
    kept = [
        foggy[rows].diff().std() / lab(photo)[rows, :, 0].diff().std()
        for rows in (slice(60, 90), slice(170, 200))
    ]
    assert kept[0] < 0.5 * kept[1]
    photo = example("meadow")
    masks, snowy = landscape.masks(photo), landscape.edit(photo, landscape.directions["snow"])
    assert mean(snowy, masks["grass"])[0] > 75 > 60 > mean(snowy, masks["trees"])[0]
    assert mean(snowy, masks["grass"])[1:].norm() < 12


def test_night_keeps_a_lamp_that_was_on(landscape):
    photo = example("meadow", (600, 400)).point(lambda level: 0.45 * level)
    ImageDraw.Draw(photo).rectangle((300, 320, 314, 334), (255, 225, 150))
    night = lab(landscape.edit(photo, landscape.directions["night"]))
    grey = landscape.edit(
        photo, landscape.look(example("peaks").convert("L").point(lambda x: x / 3))
    )
    assert lab(grey)[324:331, 304:311, 1:].abs().max() < 4
    assert night[324:331, 304:311, 0].mean() > 60 > 25 > night[360:, :, 0].mean()
    assert night[324:331, 304:311, 2].mean() > 8  # still yellow


@pytest.mark.parametrize(
    "shift", [(-0.1, 0.3, -0.1), (0.5, 0.5, 0.55), (-0.3, -0.3, 0.1), (0.2, -0.1, -0.2)]
)
def test_skin_is_never_grey_or_green(landscape, shift):
    layout = landscape.analyse(example("meadow")).analysis.layout
    vars(layout)["people"] = mask = torch.zeros_like(layout.people)
    mask[:, -40:, :40] = 1
    land = layout.picture.lerp(torch.tensor([0.8, 0.58, 0.47])[:, None, None], mask)
    shifts = [torch.tensor(shift)[:, None, None].expand_as(land), torch.zeros_like(land)]
    light, red, yellow = to_lab((land + people.light(layout, land, shifts))[:, -1, 0])
    assert red > 10 and 10 < yellow < 45 and light < 70


def test_masks_are_the_photos_size_and_share_it_out(landscape):
    photo = example("meadow", (901, 603))
    masks = landscape.masks(photo)
    assert list(masks) == landscape.regions and {"sky", "people"} <= set(masks)
    assert {(mask.mode, mask.size) for mask in masks.values()} == {("L", photo.size)}
    assert np.abs(sum(np.asarray(mask, int) for mask in masks.values()) - 255).max() < 12
    assert masks["sky"].getpixel((450, 10)) > 250 < masks["grass"].getpixel((450, 560)) + 20
    assert not np.any(landscape.masks(example("stream"))["sky"])


def test_only_and_without_leave_the_rest_exactly(landscape):
    photo, night = example("meadow", (600, 400)), landscape.directions["night"]
    grey = landscape.direction(photo, photo.convert("L"))
    for change in night, grey, landscape.direction_from_codes(night.codes):
        sky, land = (
            np.asarray(landscape.edit(photo, x), int) - photo
            for x in (change.only(regions="sky"), change.without(regions=["sky"]))
        )
        assert not sky[200:].any() and sky[:20].any()
        assert not land[:20].any() and land[300:].any()
    with pytest.raises(TrGANError, match=r"no region 'skies'.* sky, water"):
        night.only(regions=["skies"])


def test_pairs_cancel_reverse_and_commute(landscape):
    day, dusk = example("peaks"), example("sunset")
    there, back, snow = (
        landscape.direction(day, dusk),
        landscape.direction(dusk, day),
        landscape.directions["snow"],
    )
    assert -there == back and there + snow == snow + there
    assert there + back == 0 * snow
    assert pickle.loads(pickle.dumps(there)) == there
    assert landscape.edit(day, there, 0).tobytes() == day.tobytes()


def test_strength_is_continuous_with_a_new_sky(landscape):
    photo, sunset = landscape.analyse(example("peaks")), landscape.directions["sunset"]
    for start in -0.02, 0.49, 0.99:
        steps = [np.asarray(landscape.edit(photo, sunset, start + k / 100), int) for k in range(4)]
        assert np.abs(np.diff(steps, axis=0)).mean((1, 2, 3)).max() < 2
    for direction in sunset, landscape.directions["autumn"]:
        assert (
            np.abs(np.asarray(landscape.edit(photo, direction, 1e-5), int) - photo.image).max() <= 1
        )


def test_parts_that_spare_different_regions_add_up(landscape):
    photo, sunset = landscape.analyse(example("peaks")), landscape.directions["sunset"]
    night, sky = 0.6 * landscape.directions["night"], sunset.only(regions="sky")
    for first, second in [
        (sunset - sky, sunset.without(regions="sky")),
        (sunset - sunset.without(regions="sky"), sky),
        (sunset + night.without(regions="people"), sunset + night),
    ]:
        assert distance(landscape.edit(photo, first), landscape.edit(photo, second)) < 0.1
    assert (night + sky).only(layers=iter([1, 3])) == (night + sky).only(layers=[1, 3])
    assert not sunset.without(regions="sky").skies


def test_another_models_analysis_is_not_taken_over(landscape):
    photo = landscape.analyse(example("peaks"))
    assert (
        landscape.analyse(photo) is photo is not TrGAN.from_pretrained("landscape").analyse(photo)
    )


def test_a_reference_draws_a_scene_to_its_look(landscape):
    """Region by region, since the scene keeps its own share of each."""
    reference = example("sunset").point(lambda level: 0.5 * level)
    dark, wanted = landscape.look(reference), landscape.encode(reference)[codes.LIGHT]
    plain, changed = (
        codes.shares(t[None])[0] @ (t[codes.LIGHT] - wanted).abs()
        for t in (landscape.encode(landscape.generate(1, dark, s)) for s in (0, 1))
    )
    assert changed < 0.4 * plain


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    st.sampled_from([1, 2, 7, 130, 700]),
    st.sampled_from([1, 3, 90, 500]),
    st.sampled_from(NAMES),
    st.floats(-100, 100),
)
def test_any_size_and_strength_gives_a_picture(landscape, width, height, name, strength):
    photo = example(name, (width, height))
    photo.putalpha(128)
    change = landscape.look(photo.transpose(0)) + landscape.directions["sunset"].without(
        regions="water"
    )
    result = landscape.edit(photo, change, strength)
    assert (result.size, result.getchannel("A").getextrema()) == (photo.size, (128, 128))
    assert Direction.from_dict(change.to_dict()) == change


def test_the_command_line_takes_a_reference_and_regions(landscape, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example("peaks").save("photo.png")
    example("sunset").save("like.png")
    look = landscape.look("like.png")
    for options, direction in [
        ([], look),
        (["--keep-sky"], look.without_sky()),
        (["--only", "sky,water"], look.only(regions=["sky", "water"])),
        (["--protect", "people", "--protect", "grass"], look.without(regions=["people", "grass"])),
    ]:
        assert (
            main(
                [
                    "edit",
                    "photo.png",
                    "--like",
                    "like.png",
                    *options,
                    "-o",
                    "out.png",
                    "--overwrite",
                ]
            )
            == 0
        )
        assert distance(Image.open("out.png"), landscape.edit("photo.png", direction)) < 0.05
    assert main(["edit", "photo.png", "--like", "like.png", "-o", "like.png", "--overwrite"]) == 1


def test_an_analysed_photo_gives_each_edit_as_if_it_were_the_first(landscape):
    photo, night = example("meadow", (90, 60)), landscape.directions["night"].without_sky()
    analysed = landscape.analyse(photo)
    for change in night, night.only(["light"]), 0.5 * night:
        assert landscape.edit(analysed, change).tobytes() == landscape.edit(photo, change).tobytes()
