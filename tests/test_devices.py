"""Every recipe on a fake GPU in bf16. As a script, this is the process that has that GPU."""

import json
import os
import subprocess
import sys
import traceback
from functools import partial
from pathlib import Path

import pytest
import survey_support
import torch
from state_support import STATE_DATA, STATE_NETWORKS, STATE_STAGES, write_state_data
from test_frechet import FOLLOWING
from test_projected import FULL, PROJECTED, save_small_vit
from test_segmentation import NETWORKS as PRETRAINED
from test_segmentation import SEGMENTATION, sky_over_grass, with_people
from training_support import EDITS, NETWORKS, REGIONS, ROOT, SCENES, picture, train, write_config

from trgan.training import recipes

TWICE = {"images": 4, "batch_size": 2, "lr": 0.001}
TEACHER = "resnet18"
OURS = NETWORKS.replace("[32, 32, 16, 16]", "[8, 8, 8, 8, 8, 8]")
PAPER = """extends = "paper"
[learner]
channels = [8, 8, 8, 8]
[generator]
channels = [8, 8, 8, 8]
"""
SMALL = 'extends = "{}"\npicture_size = 64\n[{}]\n{}\n'.format
PHOTOS, STYLES = ("--data", "photos"), ("--data", "photos", "--styles", "photos/trainA/0.png")
RUNS = {
    "ours": (
        OURS,
        [
            REGIONS,
            EDITS,
            SCENES | {"size": 64, "teacher": TEACHER, "teacher_scale": 1.25, "carry_weight": 1.0},
            SCENES | {"recipe": "details", "size": 128},
            FOLLOWING | {"size": 128},
        ],
        ("--data", "photos/trainA", "--sequences", "photos/trainB"),
    ),
    "full": (FULL, [PROJECTED], ("--data", "photos/trainA", "--sequences", "photos/trainB")),
    "pretrained": (
        PRETRAINED,
        [SEGMENTATION, EDITS],
        (*PHOTOS, "--people", "people"),
    ),
    "state": (STATE_NETWORKS, [*STATE_STAGES.values()], STATE_DATA),
    "paper": (
        PAPER,
        [{"recipe": "growing", "size": size, "fade_in": 4, "r1_gamma": 0.1} for size in (4, 8, 16)]
        + [{"recipe": "rerendering"}],
        PHOTOS,
    ),
    "pix2pix": (
        SMALL("pix2pix", "translator", "size = 32"),
        [{"recipe": "pairs", "adversarial_weight": 1.0}],
        PHOTOS,
    ),
    "labels": (SMALL("fcn-labels", "translator", "size = 32"), [{"recipe": "pairs"}], PHOTOS),
    "cyclegan": (SMALL("cyclegan", "translator", "size = 32"), [{"recipe": "cycle"}], PHOTOS),
    "gatys": (
        SMALL("gatys", "gatys", f'size = 32\nteacher = "{TEACHER}"'),
        [{"recipe": "painting"}],
        STYLES,
    ),
    "johnson": (
        SMALL("johnson", "stylist", ""),
        [{"recipe": "styles", "teacher": TEACHER, "size": 32, "style_size": 32}],
        STYLES,
    ),
    "adain": (
        SMALL("adain", "autoencoder", f'teacher = "{TEACHER}"'),
        [{"recipe": "decoding", "size": 32}],
        PHOTOS,
    ),
    **{name: survey_support.parts(name) for name in survey_support.METHODS},
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    env = os.environ | {
        "ACCELERATE_USE_CPU": "true",
        "ACCELERATE_MIXED_PRECISION": "bf16",
        "CUDA_VISIBLE_DEVICES": "",
        "HF_ASSETS_CACHE": str(folder / "cache"),
        "PYTHONPATH": str(ROOT),
    }
    subprocess.run([sys.executable, __file__], cwd=folder, env=env, check=True)
    return json.loads((folder / "outcomes.json").read_text())


def test_no_recipe_is_left_out():
    assert {stage["recipe"] for _, stages, _ in RUNS.values() for stage in stages} == set(
        recipes.available()
    )


@pytest.mark.parametrize("name", [*RUNS, "resizing"])
def test_on_cuda(outcomes, name):
    assert outcomes[name] == "passed", outcomes[name]


@pytest.mark.parametrize("recipe", recipes.available())
def test_a_step_waits_for_the_device_once(outcomes, recipe):
    waits = outcomes["waits"][recipe]
    if recipe == "rerendering":  # which whitens on the CPU, in double precision
        waits = [place for place in waits if not place.startswith("matching.py")]
    assert waits == ["loop.py, advance"]


def test_nothing_is_asked_that_mps_refuses(outcomes):
    assert outcomes["not on MPS"] == []


def _run(name):
    networks, stages, data = RUNS[name]
    stages = [stage if stage is PROJECTED else stage | TWICE for stage in stages]
    config = write_config(Path(f"{name}.toml"), *stages, networks=networks)
    run = train("--config", config, *data, "--output", name)
    assert run.finished and next(run.state.model.parameters()).is_cuda


def _resizing():
    from trgan.networks.resampling import resize

    for mode in "bilinear", "bicubic", "area":
        for before, after in ((1024, 256), (4, 4)), ((7, 30), (13, 11)):
            maps = torch.rand(1, 2, *before)
            there = resize(maps.to("cuda:0"), after, mode)
            torch.testing.assert_close(there.cpu(), resize(maps, after, mode))


def _with_a_fake_gpu():
    import fake_cuda
    import timm
    from accelerate import Accelerator

    from trgan.training.engine.loop import Loop
    from trgan.training.engine.processes import Processes
    from trgan.training.metrics import scores, sheets
    from trgan.training.teachers import labels

    def on_the_gpu(processes, *options, start=Processes.__init__):
        start(processes, *options)
        processes.device = fake_cuda.CUDA

    Processes.__init__, Accelerator.autocast = on_the_gpu, lambda _: fake_cuda.autocast()
    create = timm.create_model
    timm.create_model = lambda name, pretrained, **options: create(name, False, **options)
    sheets.scenes = partial(sheets.scenes, across=1, down=1)
    scores.recovery = partial(scores.recovery, count=16)
    for place in range(4):
        picture(Path(f"photos/train{'AB'[place % 2]}/{place}.png"), place)
    with_people(Path("people"), 8)
    labels.by_teacher = sky_over_grass
    save_small_vit()
    RUNS["state"][1][:] = write_state_data().values()
    fake_cuda.install()

    outcomes = {"waits": {}}

    def counting_waits(loop, number, advance=Loop.advance):
        fake_cuda.WAITS.clear()
        losses = advance(loop, number)
        outcomes["waits"][loop.stage.recipe] = [*fake_cuda.WAITS]  # the first step fills caches
        return losses

    Loop.advance = counting_waits
    works = {name: partial(_run, name) for name in RUNS} | {"resizing": _resizing}
    for name in sys.argv[1:] or works:
        try:
            works[name]()
            outcomes[name] = "passed"
        except Exception:
            outcomes[name] = traceback.format_exc()
    outcomes["not on MPS"] = sorted(fake_cuda.NOT_ON_MPS)
    Path("outcomes.json").write_text(json.dumps(outcomes))


if __name__ == "__main__":
    _with_a_fake_gpu()
