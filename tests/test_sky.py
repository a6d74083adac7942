"""New skies: what comes along, where it lands, and what a saved direction gives away."""

import base64
import copy
import io
import json
import warnings

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from test_looks import example, landscape  # noqa: F401

from trgan import Direction, TrGANError, images
from trgan.cli import main
from trgan.direction.direction import SkyWarning
from trgan.images import colour
from trgan.render import sky as skies
from trgan.training.metrics.scores import distance, lab

SIZE = 1800, 1200


def levels(image):
    return np.asarray(image, float)


@pytest.fixture(scope="module")
def field():
    """A meadow under a clear sky, with a bare tree and a railing; and their exact outline."""
    rows = np.linspace(0, 1, SIZE[1])[:, None, None]
    sky = np.broadcast_to([90, 140, 220] + rows * [150, 120, 40], (*SIZE[::-1], 3))
    outline = Image.new("L", SIZE)
    draw = ImageDraw.Draw(outline)
    draw.rectangle((0, 700, *SIZE), 255)
    draw.line((450, 700, 450, 300), 255, 22)
    for k in range(12):
        draw.line((450, 620 - 28 * k, 450 + (-1) ** k * (240 - 12 * k), 480 - 28 * k), 255, 6)
    draw.line((1000, 560, 1800, 560), 255, 12)
    for x in range(1000, 1800, 70):
        draw.line((x, 560, x, 700), 255, 10)
    land = Image.new("RGB", SIZE, (45, 38, 30))
    land.paste(example("meadow", (1800, 1600)).crop((0, 1100, 1800, 1600)), (0, 700))
    outline = outline.filter(ImageFilter.GaussianBlur(0.8))
    return Image.composite(land, Image.fromarray(sky.astype("B")), outline), outline


def test_sky_shows_between_branches_and_rails_without_a_halo(landscape, field):
    photo, outline = field
    night = copy.deepcopy(landscape.directions["night"])
    night.skies[0].image = Image.new("RGB", (90, 40), (40, 60, 110))  # without its stars
    result = levels(landscape.edit(photo, night))[:690].mean(2)
    solid, clear = (
        levels(outline.filter(f))[:690]
        for f in (ImageFilter.MinFilter(3), ImageFilter.MaxFilter(3))
    )
    open_sky = np.median(result[:, 800:950], 1, keepdims=True)
    near = (clear == 0) & (levels(outline.filter(ImageFilter.BoxBlur(20)))[:690] > 0)
    assert np.quantile(np.abs(result - open_sky)[near], 0.97) < 6
    assert np.quantile((result - open_sky)[(clear > 0)], 0.99) < 6  # no bright rim
    assert np.quantile((result / open_sky)[solid > 240], 0.95) < 0.7  # nothing is eaten


def test_a_new_sky_takes_the_photos_grain(landscape, field):
    found = []
    for spread in 0, 5:
        grain = np.random.default_rng(0).normal(0, spread, (*SIZE[::-1], 1))
        photo = Image.fromarray((levels(field[0]) + grain).round().clip(0, 255).astype("B"))
        found.append(
            np.diff(levels(landscape.edit(photo, landscape.directions["dusk"]))[20:150, :, 1]).std()
            / 2**0.5
        )
    assert found[0] < 1 and 3.5 < found[1] < 6


def test_clouds_come_unless_the_sky_is_kept_or_there_is_none(landscape, field):
    clouds = landscape.directions["clouds"]
    new, kept = (
        levels(landscape.edit(field[0], clouds, keep_sky=k))[:200].std(1).mean()
        for k in (False, True)
    )
    assert new > 15 and kept < 2
    woods = example("stream")
    assert (
        landscape.edit(woods, clouds).tobytes()
        == landscape.edit(woods, clouds, keep_sky=True).tobytes()
    )


def test_a_black_frame_is_not_sky(landscape):
    framed = ImageOps.expand(example("peaks", (500, 340)), (30, 20, 30, 80))
    sky = levels(landscape.masks(framed)["sky"])
    assert sky[-70:].max() < 10 and sky[:, :20].mean() < 10 and sky[35, 300] > 250
    assert lab(landscape.look(framed).skies[0].image)[..., 0].min() > 30


def test_a_sky_that_was_only_recoloured_stays(landscape):
    before = example("peaks")
    sky = landscape.masks(before)["sky"]
    for after in (
        Image.composite(Image.merge("RGB", before.split()[::-1]), before, sky),
        before.convert("L"),
    ):
        assert not landscape.direction(before, after).skies
    for name in "peaks", "meadow", "sunset":
        photo = example(name, (600, 400))
        after = Image.merge("RGB", photo.split()[::-1]).crop((25, 8, 590, 380))
        assert not landscape.direction(photo, after).skies
    assert landscape.direction(before, example("sunset")).skies


def test_the_first_pair_with_a_sky_brings_it(landscape):
    photo, afters = example("meadow"), [example("stream"), example("sunset")]
    for order in afters, afters[::-1]:
        change = landscape.direction([example("peaks")] * 2, order)
        assert (
            distance(landscape.edit(photo, change), landscape.edit(photo, change, keep_sky=True))
            > 0.2
        )


def test_wires_birds_and_lettering_stay_behind(landscape, field):
    clean = landscape.edit(field[0], landscape.directions["dusk"])
    marked = clean.copy()
    draw = ImageDraw.Draw(marked)
    draw.line((0, 90, 1800, 170), (30, 30, 30), 2)
    draw.line([(900, 250), (912, 258), (924, 249)], (20, 20, 20), 4)
    draw.text((1200, 300), "© Example Studio", "white", font_size=40)
    taken, expected = (landscape.look(x).skies[0].image for x in (marked, clean))
    assert np.abs(levels(taken)[:400] - levels(expected)[:400]).max() < 16
    assert lab(taken)[..., 0].min() > 0.8 * lab(clean)[:250, :, 0].min()  # nor the tree


def test_calm_water_mirrors_the_new_sky(landscape, field):
    layout = landscape.analyse(field[0].resize((240, 160))).analysis.layout
    land, sky = layout.layers
    lake = torch.zeros_like(land.regions)
    lake[layout.names.index("water"), 100:], lake[layout.names.index("grass"), :100] = 1, 1
    layout.layers[0] = land._replace(picture=torch.full_like(land.picture, 0.4), regions=lake)
    sky = torch.zeros_like(land.picture)
    sky[0, 45:55, 150:170] = 1
    mirrored = skies.reflect(layout.layers[0].picture, layout, sky, 1.0)[0]
    assert (
        mirrored[148, 160] > mirrored[148, 200] + 0.25
        and mirrored[148, 160] > mirrored[120, 160] + 0.2
    )


def test_an_edit_mirrors_its_sky_in_water_and_not_in_grass(landscape, field):
    photo = landscape.analyse(field[0].resize((240, 160)))
    layout = photo.analysis.layout
    regions = torch.zeros_like(layout.layers[0].regions)
    regions[layout.names.index("water"), :, :120] = 1
    regions[layout.names.index("grass"), :, 120:] = 1
    regions[:, :100] = regions[:, :1, -1:]  # a far shore
    layout.layers[0] = layout.layers[0]._replace(regions=regions)
    reds = []
    for tint in "red", "blue":
        dusk = copy.deepcopy(landscape.directions["dusk"])
        for sky in dusk.skies:
            sky.image = Image.new("RGB", (90, 40), tint)
        reds.append(levels(landscape.edit(photo, dusk))[135:, :, 0])
    redder = reds[0] - reds[1]
    assert redder[:, :100].mean() > 10 and np.abs(redder[:, 140:]).mean() < 1


def test_a_wide_gamut_photo_gets_the_same_sky(landscape):
    photo, profile = example("peaks", (600, 400)), colour.make_profile("Display P3")
    wide = colour.from_srgb(photo, profile)
    wide.info["icc_profile"] = profile
    plain, result = (landscape.edit(x, landscape.directions["sunset"]) for x in (photo, wide))
    assert distance(images.to_srgb(result), plain) < 1.2


def test_a_file_holds_only_sky_says_so_and_edits_the_same(landscape, tmp_path, capsys):
    exif = Image.Exif()
    exif[315] = "A secret name"
    example("sunset", (2400, 1600)).save(source := tmp_path / "a.jpg", exif=exif, comment="secret")
    look, path = landscape.look(source), tmp_path / "d.json"
    with pytest.warns(SkyWarning, match="d.json holds the sky"):
        look.save(path)
    jpeg = base64.b64decode(json.loads(path.read_text())["parts"][0]["pulls"][0]["after"]["sky"])
    sky = Image.open(io.BytesIO(jpeg))
    assert b"secret" not in jpeg and sky.height < 0.4 * sky.width and lab(sky)[..., 0].min() > 35
    assert path.stat().st_size < 200_000
    photo = example("peaks")
    assert (
        landscape.edit(photo, Direction.load(path)).tobytes()
        == landscape.edit(photo, look).tobytes()
    )

    with warnings.catch_warnings(action="error"):
        landscape.directions["sunset"].save(path)  # which is public
    for options, told in ([], True), (["--keep-sky"], False):
        assert (
            main(["direction", "--like", str(source), *options, "-o", str(path), "--overwrite"])
            == 0
        )
        assert (
            ("holds the sky" in capsys.readouterr().err) == told == ('"sky": ' in path.read_text())
        )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"sky": "bm90IGEgSlBFRw=="}, "'sky' must be a whole JPEG"),
        ({"sky": 7}, "'sky' must be a whole JPEG"),
        ({"tones": [[0]]}, "'tones' must be 10 rows of 10 rows of 3"),
        ({"state": [2] * 9}, "'state' must be finite, and from 0 to 1"),
    ],
)
def test_a_damaged_look_is_named(landscape, fault, message):
    stored = landscape.directions["dusk"].to_dict()
    stored["parts"][0]["pulls"][0]["after"] |= fault
    with pytest.raises(TrGANError, match=message):
        Direction.from_dict(stored)


def test_a_sharpened_skyline_gets_no_black_rim(landscape, field):
    photo, outline = field
    near = levels(outline.filter(ImageFilter.BoxBlur(3)))
    rim = (near > 20) & (near < 235) & (levels(outline) > 128)
    sharpened = photo.filter(ImageFilter.UnsharpMask(3, 200, 0))
    result = levels(landscape.edit(sharpened, landscape.directions["night"]))
    trunk = np.median(result.min(2)[400:600, 448:452])
    assert np.median(result.min(2)[rim]) > 0.3 * trunk > 2
