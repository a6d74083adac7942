"""Changes of state with the bundled model."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from trgan import TrGAN, images
from trgan.direction import state as states
from trgan.direction.direction import EVERYWHERE
from trgan.networks.state.names import NIGHT, SNOW, STATE_AXES
from trgan.networks.state.parameters import RenderParameters, blend_parameters
from trgan.render.waypoints import insert_waypoints
from trgan.training.metrics.scores import distance, lab

EXAMPLES = Path(__file__).parents[2] / "trgan/studio/examples"
STREET = Path(__file__).parents[1] / "data/street.jpg"


@pytest.fixture(scope="module")
def landscape():
    return TrGAN.from_pretrained("landscape")


def load_example(name, size=(150, 100)):
    return images.thumbnail(EXAMPLES / f"{name}.jpg", size)


@pytest.fixture(scope="module")
def peaks(landscape):
    return landscape.analyse(load_example("peaks"))


def create_state(**scores):
    return torch.tensor([scores.get(axis, 0.0) for axis in STATE_AXES])


def test_winter_day_to_winter_night_adds_no_snow():
    before, after = create_state(snow=1, sun=1), create_state(snow=1, night=1)
    source, target = states.compute_render_states(create_state(sun=0.8), before, after)
    assert target[SNOW] == source[SNOW]
    assert target[NIGHT] == 1


def test_dull_foliage_at_night_is_no_season_change():
    summer = create_state(foliage=0.9)
    assert states.measure_season_change(summer, create_state(night=1)) == 0
    assert states.measure_season_change(summer, create_state(autumn=0.9)) == 1


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.floats(0, 1), st.floats(0, 1))
def test_blend_parameters_stays_within_terms(seed, first, second):
    generator = torch.Generator().manual_seed(seed)
    shapes = (3,), (3, 3), (3,), (3,), (2,), (1,), (4,), (4, 3)
    terms = [
        RenderParameters(*(torch.randn(1, *shape, generator=generator) for shape in shapes))
        for _ in range(2)
    ]
    blended = blend_parameters(terms, [first, second]).tone
    tones = torch.stack([0 * blended, *(term.tone for term in terms)])
    assert (blended >= tones.amin(0) - 1e-6).all()
    assert (blended <= tones.amax(0) + 1e-6).all()
    if first + second <= 1:
        torch.testing.assert_close(blended, first * tones[1] + second * tones[2])


@pytest.mark.parametrize(
    ("name", "strength", "waypoint"),
    [("night", 0.45, "sunset"), ("night", 0.72, "dusk"), ("snow", 0.4, "autumn")],
)
def test_partial_strength_reaches_waypoint(landscape, peaks, name, strength, waypoint):
    partial = landscape.edit(peaks, landscape.directions[name], strength)
    expected = landscape.edit(peaks, landscape.directions[waypoint])
    assert distance(partial, expected) < 0.5 * distance(peaks.image, expected)


@pytest.mark.parametrize("name", ["night", "snow"])
def test_path_is_continuous_from_exact_zero(landscape, peaks, name):
    direction = landscape.directions[name]
    frames = [np.asarray(landscape.edit(peaks, direction, k / 50), int) for k in range(52)]
    assert (frames[0] == np.asarray(peaks.image)).all()
    assert np.abs(np.diff(frames, axis=0)).mean((1, 2, 3)).max() < 12


def test_mean_of_pairs_has_no_waypoints(landscape):
    day, night = (load_example("peaks"), load_example("meadow")), landscape.directions["night"]
    mean = landscape.direction(day, [landscape.edit(x, night) for x in day], grade=False)
    change = mean.parts[EVERYWHERE]
    assert len(insert_waypoints(change, landscape.directions)) == 2
    assert len(insert_waypoints(change * 0.6, landscape.directions)) == 2
    keys = {pull.key for pull in insert_waypoints(change * 0.6, landscape.directions)}
    assert not keys & {pull.key for pull in change.forwards()}


def test_pair_brings_snow_to_another_photo(landscape, peaks):
    winter = landscape.edit(peaks, landscape.directions["snow"])
    direction = landscape.direction(peaks, winter, grade=False)
    grass = lab(landscape.edit(load_example("meadow"), direction))[-25:].mean((0, 1))
    assert grass[0] > 70
    assert grass[1:].norm() < 12


def test_night_lights_windows_and_not_fields(landscape):
    street = images.thumbnail(STREET, (450, 300))
    night = landscape.directions["night"].without_sky()
    masks, edited = landscape.masks(street), lab(landscape.edit(street, night))
    is_lit = (edited[..., 0] > 55) & (edited[..., 2] > 20)
    assert is_lit[images.to_tensor(masks["buildings"])[0] > 0.5].float().mean() > 0.005
    assert lab(landscape.edit(load_example("meadow"), night))[40:, :, 0].max() < 45


def test_sunset_keeps_paint_colors_apart(landscape):
    street = images.thumbnail(STREET, (300, 200))
    is_building = images.to_tensor(landscape.masks(street)["buildings"])[0] > 0.9
    before, after = (
        lab(x)[is_building]
        for x in (street, landscape.edit(street, landscape.directions["sunset"]))
    )
    assert torch.corrcoef(torch.stack([before[:, 1], after[:, 1]]))[0, 1] > 0.8


def test_overcast_weakens_cast_shadow(landscape):
    photo, mask = load_example("peaks", (300, 200)), Image.new("L", (300, 200))
    ImageDraw.Draw(mask).polygon([(150, 200), (190, 150), (230, 150), (215, 200)], 255)
    shadowed = Image.composite(
        Image.merge(
            "RGB",
            [
                c.point(lambda x, g=g: g * x)
                for c, g in zip(photo.split(), (0.42, 0.46, 0.55), strict=True)
            ],
        ),
        photo,
        mask,
    )

    def measure_contrast(image):
        lightness = lab(image)[165:190, :, 0]
        return lightness[:, 190:210].mean() / lightness[:, 240:270].mean()

    edited = landscape.edit(shadowed, landscape.directions["overcast"])
    assert measure_contrast(edited) > 1.15 * measure_contrast(shadowed)


@pytest.mark.parametrize("name", ["meadow", "peaks"])
def test_sum_of_named_directions_invents_no_hue(landscape, name):
    """A sum's chroma is near a mix of the photo's and its terms', at up to twice their size."""
    photo = landscape.analyse(load_example(name, (72, 48)))

    def get_chroma(image):
        return torch.view_as_complex(lab(image.reduce(4))[..., 1:].contiguous())

    terms = {key: get_chroma(landscape.edit(photo, x)) for key, x in landscape.directions.items()}
    axes = torch.polar(torch.ones(16), torch.arange(16) * torch.pi / 8)[:, None, None]
    for first, second in itertools.combinations(terms, 2):
        total = get_chroma(
            landscape.edit(photo, landscape.directions[first] + landscape.directions[second])
        )
        corners = 2 * torch.stack([0 * total, get_chroma(photo.image), terms[first], terms[second]])
        excess = (total * axes).real - (corners[:, None] * axes).real.amax(0)
        assert excess.amax(0).quantile(0.95) < 8, (first, second)


@pytest.mark.parametrize("region", ["mountain", "sky"])
def test_generated_scene_keeps_excluded_region(landscape, region):
    scene, snow = landscape.generate(5), landscape.directions["snow"]
    is_region = images.to_tensor(landscape.masks(scene)[region])[0] > 0.8
    protected, unprotected = (
        (lab(landscape.generate(5, x)) - lab(scene)).norm(dim=2)[is_region].mean()
        for x in (snow.without(regions=[region]), snow)
    )
    assert protected < 0.1 * unprotected
