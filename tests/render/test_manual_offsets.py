"""A code set by hand for one region moves that region, and no other."""

from importlib.resources import files

import pytest
import torch

from trgan import TrGAN, images
from trgan.networks.cielab import to_lab


@pytest.fixture(scope="module")
def landscape():
    return TrGAN.from_pretrained("landscape")


@pytest.fixture(scope="module")
def lake(landscape):
    return landscape.analyse(files("trgan") / "studio/examples/lake.jpg").preview(300)


def light(model, *regions, amount=1.0):
    codes = torch.zeros(len(model.layer_names), len(model.code_names[0]))
    for region in regions:
        codes[model.layer_names.index("light"), model.code_names[0].index(region)] = amount
    return model.direction_from_codes(codes)


@pytest.mark.parametrize("sunset", [0, 1])
@pytest.mark.parametrize("regions", [["water"], ["mountain"], ["sky", "horizon"]])
def test_a_regions_light_stays_in_it(landscape, lake, regions, sunset):
    base = sunset * landscape.directions["sunset"]
    before, after = (
        to_lab(images.to_tensor(landscape.edit(lake, change)).movedim(0, -1))[..., 0]
        for change in (base, base + light(landscape, *regions))
    )
    masks = landscape.masks(lake)
    for name in "sky", "water", "mountain":
        moved = (after - before)[images.to_tensor(masks[name])[0] > 0.7].mean()
        if name in regions:
            assert 12 < moved < 28
        elif not (sunset and name == "water"):  # which mirrors a new sky
            assert abs(moved) < 0.5


@pytest.mark.parametrize("is_one_tensor", [False, True])
def test_offset_added_to_measured_codes_stays_in_its_region(landscape, lake, is_one_tensor):
    measured = landscape.direction_from_codes(0.3 * landscape.directions["sunset"].codes)
    total = measured + light(landscape, "water")
    total = landscape.direction_from_codes(total.codes) if is_one_tensor else total
    before, after = (images.to_tensor(landscape.edit(lake, x)) for x in (measured, total))
    masks = {name: images.to_tensor(x)[0] > 0.9 for name, x in landscape.masks(lake).items()}
    assert (after - before)[:, masks["water"]].mean() > 0.1
    assert (after - before)[:, masks["sky"] | masks["mountain"]].abs().mean() < 0.003


def test_a_wild_code_gives_white_and_spoils_nothing_else(landscape, lake):
    result = landscape.edit(lake, light(landscape, "water", amount=1e5))
    assert min(result.getpixel((150, 160))) > 245
    assert result.getpixel((150, 5)) == pytest.approx(lake.image.getpixel((150, 5)), abs=1)
