"""What the bundled model must do, on the example photos. No test pins its pixels."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import pytest
import torch

from trgan import TrGAN, images
from trgan.networks import codes
from trgan.training.config import loading as config
from trgan.training.metrics.scores import distance, lab


@pytest.fixture(scope="module")
def landscape():
    return TrGAN.from_pretrained("landscape")


def example(name):
    return images.thumbnail(str(files("trgan.studio") / "examples" / f"{name}.jpg"), (200, 150))


def test_it_is_small_and_is_what_its_config_describes(landscape):
    folder = Path(str(files("trgan") / "pretrained" / "landscape"))
    assert sum(path.stat().st_size for path in folder.iterdir()) < 45e6
    recipe = config.load("landscape")
    assert recipe.architecture().items() <= dict(landscape.config).items()
    assert list(landscape.directions) == list(recipe.directions)
    assert {"night", "sunset", "autumn", "snow", "fog", "clouds"} <= set(landscape.directions)


def test_autumn_turns_the_grass_and_leaves_the_sky(landscape):
    photo = example("meadow")
    change = lab(landscape.edit(photo, landscape.directions["autumn"])) - lab(photo)
    sky, grass = change[:8], change[-30:]
    assert grass[..., 1].mean() > 10 and sky.norm(dim=-1).mean() < 6


def test_snow_lands_on_the_ground(landscape):
    photo = example("meadow")
    lighter = (lab(landscape.edit(photo, landscape.directions["snow"])) - lab(photo))[..., 0]
    assert lighter[-30:].mean() > 20 > 4 * lighter[:8].mean()


def test_night_twice_is_not_black(landscape):
    photo, night = example("peaks"), landscape.directions["night"]
    once = landscape.edit(photo, night)
    assert lab(once)[..., 0].mean() < 0.6 * lab(photo)[..., 0].mean()
    assert lab(landscape.edit(once, night))[..., 0].mean() > 3


@pytest.mark.parametrize(
    ("name", "layer", "region"),
    [("clouds", codes.TEXTURE, "sky"), ("greenery", codes.COVER, "trees")],
)
def test_scenes_gain_content(landscape, name, layer, region):
    more, less = (
        torch.stack(
            [
                landscape.encode(landscape.generate(seed, landscape.directions[name], s))
                for seed in range(6)
            ]
        )
        for s in (1, -1)
    )
    assert (more - less)[:, layer, landscape.config["regions"].index(region)].mean() > 0.5


def test_inverting_finds_a_near_scene(landscape):
    photo = example("peaks")
    scene = landscape.invert(photo)

    def apart(picture):
        return distance(*(images.thumbnail(x, (32, 32)) for x in (picture, photo)))

    assert apart(landscape.generate(scene)) < 0.5 * min(
        apart(landscape.generate(s)) for s in range(6)
    )
    assert apart(landscape.generate(scene)) < 0.6 * apart(
        landscape.generate(replace(scene, sketch=None))
    )


@pytest.mark.parametrize("strength", [-1.5, 1.5])
def test_strong_changes_stay_pictures(landscape, strength):
    for seed, change in enumerate(2 * list(landscape.directions.values())):
        light = lab(landscape.generate(seed, change, strength))[..., 0]
        assert light.std() > 2 and ((light < 1) | (light > 99.5)).float().mean() < 0.5
