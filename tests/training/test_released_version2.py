"""Files that commit cc31020 wrote. tests/released/README.md describes them."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from state_support import render_frame
from training_support import ROOT, desk, same, train  # noqa: F401

from trgan import Direction, Scene, TrGAN, images
from trgan.direction.direction import EVERYWHERE
from trgan.hub.model import PRETRAINED
from trgan.hub.model_files import WEIGHTS
from trgan.networks.state.names import STATE_AXES
from trgan.training.metrics.scores import distance

RELEASED = ROOT / "tests/released/version2"
MEADOW = images.thumbnail(ROOT / "trgan/studio/examples/meadow.jpg", (96, 64))


@pytest.fixture(scope="module")
def landscape():
    return TrGAN.from_pretrained("landscape")


@pytest.mark.parametrize("name", ["snow", "night", "fog", "autumn", "offset"])
def test_direction_gives_same_kind_of_look(landscape, name):
    direction, expected = (
        Direction.load(RELEASED / f"{name}.json"),
        Image.open(RELEASED / f"{name}.png"),
    )
    assert distance(landscape.edit(MEADOW, direction), expected) < 0.65 * distance(MEADOW, expected)
    assert Direction.from_dict(direction.to_dict()) == direction


@pytest.mark.parametrize("name", ["snow", "night", "fog"])
def test_direction_gains_state_and_keeps_codes(name):
    direction = Direction.load(RELEASED / f"{name}.json")
    (pull,) = direction.parts[EVERYWHERE].forwards()
    (part,) = json.loads((RELEASED / f"{name}.json").read_text())["parts"]
    assert (pull.after.state - pull.before.state)[STATE_AXES.index(name)] > 0.5
    torch.testing.assert_close(direction.codes, torch.tensor(part["codes"]), atol=1e-4, rtol=0)


def test_direction_excludes_road_with_ground():
    (excluded,) = Direction.load(RELEASED / "autumn.json").parts
    assert {"ground", "road", "buildings", "vehicles"} <= excluded


def test_grade_gives_same_pixels(landscape):
    graded = landscape.edit(MEADOW, Direction.load(RELEASED / "grade.json"))
    assert distance(graded, Image.open(RELEASED / "grade.png")) < 0.02


def test_scene_gives_same_image(landscape):
    image = landscape.generate(Scene.load(RELEASED / "scene.safetensors")).resize((32, 32))
    assert distance(image, Image.open(RELEASED / "scene.png")) < 0.1


def test_model_with_adapter_gives_same_edit():
    model = TrGAN.from_pretrained(RELEASED / "adapter")
    edited = model.edit(render_frame(0), Direction.load(RELEASED / "adapter.json"))
    assert distance(edited, Image.open(RELEASED / "adapter.png")) < 0.1


def test_outdoor_model_gains_bundled_state_networks(landscape):
    directory = Path(shutil.copytree(PRETRAINED / "landscape", "old"))
    config = json.loads((directory / "config.json").read_text())
    config = {key: value for key, value in config.items() if not key.startswith("state_")}
    (directory / "config.json").write_text(json.dumps(config))
    weights = load_file(directory / WEIGHTS)
    save_file({k: x.clone() for k, x in weights.items() if not k.startswith("state_")}, "weights")
    Path("weights").replace(directory / WEIGHTS)
    assert same(TrGAN.from_pretrained(directory).state_dict(), landscape.state_dict())


def test_checkpoint_in_adaptation_stage_resumes_with_its_adapter():
    Path("run").mkdir()
    shutil.copy(RELEASED / "checkpoint.safetensors", "run")
    stage = 'recipe = "edits"\nimages = 8\nbatch_size = 4\nlr = 0.001\nepisodes = 2'
    Path("c.toml").write_text(f"picture_size = 64\n[[stages]]\n{stage}\n")
    Path("camera").mkdir()
    for index in range(6):
        render_frame(0.4 * index).save(f"camera/{index}.png")
    initial_model = RELEASED.parent / "model"
    run = train(
        "--config", "c.toml", "--init", initial_model, "--sequences", "camera", "--output", "run"
    )
    assert run.finished
    expected = TrGAN.from_pretrained(RELEASED / "adapter").state_dict()
    assert same(TrGAN.from_pretrained("run").state_dict(), expected)
