"""The pretrained learner's training, with a stand-in for its teacher."""

from pathlib import Path

import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file
from training_support import EDITS, ROOT, desk, log, offline_teacher, picture, train, write_config  # noqa: F401

from trgan import TrGAN, TrGANError
from trgan.networks.regions import mobilenet
from trgan.networks.resampling import resize
from trgan.training.teachers import dino, labels

NETWORKS = """extends = "landscape"
picture_size = 64
[learner]
channels = [8, 8, 8, 8, 8]
[generator]
channels = [8, 8, 8, 8]
[state_encoder]
depth = 0
"""
SEGMENTATION = {
    "recipe": "segmentation",
    "teacher": "any",
    "probe": "landscape-regions.safetensors",
    "images": 4,
    "batch_size": 2,
    "lr": 0.01,
}


def sky_over_grass(name):
    """Features that the real probe reads as sky in the top two fifths, and as grass below."""
    rows = load_file(ROOT / "hub_configs/landscape-regions.safetensors")
    probe = torch.stack(list(rows.values()))
    wanted = torch.tensor(
        [
            [8.0 if key in group else -8.0 for key in rows]
            for group in (["grass"], ["sky", labels.VETO])
        ]
    )
    features = (wanted - probe[:, -1]) @ probe[:, :-1].pinverse().T
    return lambda picture: features[(torch.arange(labels.GRID**2) < 10 * labels.GRID).long()]


def with_people(folder, count):
    for k in range(count):
        picture(folder / "photos" / f"{k}.png", k)
        (folder / "masks").mkdir(exist_ok=True)
        mask = Image.new("1", (64, 64))
        mask.paste(k % 2, (20, 20, 40, 64))
        mask.save(folder / "masks" / f"{k}.png")


def test_our_mobilenet_is_timms(offline_teacher):
    ours, pictures = mobilenet.MobileNet(), torch.rand(2, 3, 64, 64)
    dino.load_pretrained(ours)
    theirs = timm.create_model(mobilenet.PRETRAINED, True).eval()
    mean, deviation = mobilenet.IMAGENET[..., None, None]
    expected = theirs.blocks[:4](theirs.bn1(theirs.conv_stem((pictures - mean) / deviation)))
    assert (15 * ours(pictures)[4] - expected).abs().max() < 1e-3 * expected.std()


def test_the_teachers_sky_takes_the_pictures_outline():
    picture = torch.tensor([0.5, 0.7, 0.95])[:, None, None].repeat(1, 128, 128)
    picture[:, 64:], picture[:, 40:, 60:70] = 0.2, 0.1  # land, and a tower
    coarse = resize((picture[None, 2:] > 0.5).float().roll(2, 2), labels.GRID)[0]
    coarse[:, 0] = 1
    matte = labels.sky_matte(picture, torch.cat([coarse, 0 * coarse, 0 * coarse]))[0]
    assert matte[62, 20] > 0.9 > 0.1 > matte[65, 20]
    assert matte[50, 58] > 0.9 > 0.1 > matte[50, 61]


def test_it_learns_the_sky_and_publishes_no_sky_of_its_data(offline_teacher, monkeypatch):
    monkeypatch.setattr(labels, "by_teacher", sky_over_grass)
    with_people(Path("people"), 8)
    named = '[directions]\nmine = [["day.png", "night.png"]]\ndusk = [["day.png", "snow.png"]]\n'
    stage = SEGMENTATION | {"images": 160, "lr": 0.03, "eval_every": 160}
    write_config(Path("c.toml"), stage, EDITS, networks=NETWORKS, more=named)
    train("--config", "c.toml", "--data", "photos", "--people", "people", "--output", "run")
    assert log("run")[0]["sky IoU"] > 0.8 and "people IoU" in log("run")[0]
    model = TrGAN.from_pretrained("run")
    assert model.direction("photos/day.png", "photos/night.png").skies
    assert not model.directions["mine"].skies
    assert [sky.jpeg for sky in model.directions["dusk"].skies] == [
        (ROOT / "hub_configs/skies/dusk.jpg").read_bytes()
    ]
    model.check(TrGAN.from_pretrained("landscape").directions["night"])  # the same regions

    monkeypatch.delattr(dino, "load_pretrained")  # which would undo what it has learnt
    write_config(Path("c.toml"), SEGMENTATION, networks="")
    train("--config", "c.toml", "--init", "run", "--data", "photos", "--output", "more")


@pytest.mark.parametrize(
    ("stage", "more", "message"),
    [
        (SEGMENTATION | {"recipe": "regions"}, "", "does not fit the learner"),
        (SEGMENTATION, '[looks.night]\nsky = "mine.jpg"', "needs a credit"),
        (SEGMENTATION, '[looks.nigth]\nonly = ["sky"]', r"not one of \[directions\]"),
        (SEGMENTATION, "", r"0\.png has no mask"),
    ],
)
def test_mistakes_are_refused(stage, more, message):
    picture(Path("people/photos/0.png"))
    write_config(Path("c.toml"), stage, networks=NETWORKS, more=more)
    with pytest.raises(TrGANError, match=message):
        train("--config", "c.toml", "--data", "photos", "--people", "people", "--output", "run")
