"""The recipes of the state encoder and the state renderer, at a small size."""

from pathlib import Path

import pytest
import torch
from PIL import Image
from state_support import (
    BACKBONE,
    STATE_DATA,
    STATE_NETWORKS,
    STATE_STAGES,
    render_frame,
    write_state_data,
)
from training_support import EDITS, desk, log, same, train, write_config  # noqa: F401

from trgan import TrGAN, TrGANError, images
from trgan.export import showcase
from trgan.networks.state.backbone import VisionTransformer
from trgan.networks.state.names import NIGHT, STATE_AXES, get_class_indices
from trgan.training.data.annotations import load_annotations, select_diverse
from trgan.training.metrics import sheets
from trgan.training.metrics.segmentation import IOU_GROUPS, compute_ious
from trgan.training.teachers import dino
from trgan.training.teachers.backbone import load_dinov2
from trgan.training.teachers.depth import estimate_log_depth


@pytest.fixture
def stages(desk, monkeypatch):
    monkeypatch.setattr(sheets, "scenes", lambda *_, **__: Image.new("RGB", (1, 1)))
    monkeypatch.setattr(showcase, "add", lambda _: None)
    return write_state_data()


def run_stage(stage):
    """Return the trained model and its last scores."""
    stage = stage | {"eval_every": stage["images"], "ema_halflife": 1}
    write_config(Path("c.toml"), STATE_STAGES["state"], stage, networks=STATE_NETWORKS)
    model = train("--config", "c.toml", *STATE_DATA, "--output", "run").state.average
    return model, log("run")[-1]


def test_backbone_matches_transformers_after_quantization(stages):
    load_dinov2(backbone := VisionTransformer(64, 2), BACKBONE)
    image = images.to_tensor(render_frame(0))[None]
    expected = dino.Tokens(BACKBONE, grid=18)(image)
    torch.testing.assert_close(backbone(image)[..., 64:], expected, atol=0.03, rtol=0)


def test_state_recipe_learns_night(stages):
    model, _ = run_stage(stages["state"] | {"images": 1600, "batch_size": 16, "lr": 0.01})
    noon, night = (model.analyse(render_frame(hour)).analysis.look.state[NIGHT] for hour in (0, 2))
    assert noon < 0.3
    assert night > 0.7


def test_parser_recipe_learns_masks(stages):
    _, scores = run_stage(stages["parser"] | {"images": 60, "batch_size": 2, "lr": 0.005})
    assert scores["sky IoU"] > 0.85
    assert scores["road IoU"] > 0.85


def test_shading_recipe_learns_cast_shadows(stages):
    for index in range(8):
        frame = images.to_tensor(render_frame(0))
        if index < 5:  # the others have the lowest `sun` scores, and are the overcast reference
            frame[:, 36:, 6 + 10 * index : 16 + 10 * index] *= 0.4
        images.to_image(frame).save(f"camera/{index}.png")
    axes = ",".join(STATE_AXES)
    rows = (f"camera/{k}.png,0,0,0,{int(k < 5)},0,0,0,0,0" for k in range(8))
    Path("annotations/states.csv").write_text("\n".join([f"image,{axes}", *rows]))
    stage = stages["shading"] | {"images": 160, "synthetic_fraction": 0.25, "lr": 0.01}
    assert run_stage(stage)[1]["relative shading error"] < 0.85


def test_finetune_config_trains_renderer_and_keeps_other_networks(stages):
    settings = "images=160", "batch_size=4", "picture_size=64", "ema_halflife=1", "lr=0.003"
    command = "--init", "landscape", "--sequences", "camera", "--stages", "renderer"
    tuned = train(*command, "--output", "run", "--set", *settings).state.average
    first, last = (entry["relative land error"] for entry in log("run"))
    assert last < 0.8 * first
    base = TrGAN.from_pretrained("landscape")
    assert tuned.adapter is None
    assert tuned.fingerprint == base.fingerprint
    for name in "generator", "state_encoder":
        assert same(getattr(tuned, name).state_dict(), getattr(base, name).state_dict())


def test_finetune_config_skips_state_stages_without_state_encoder(stages, model, capsys):
    model.save_pretrained("base")
    settings = "--set", "images=128", "episodes=1", "picture_size=64"
    run = train("--init", "base", "--sequences", "camera", "--output", "run", *settings)
    assert [stage.recipe for stage in run.config.stages] == ["edits"]
    assert "need a model with a [state_encoder]" in capsys.readouterr().out


def test_training_uses_bundled_state_networks_without_annotations(stages):
    write_config(Path("c.toml"), EDITS, stages["state"], networks=STATE_NETWORKS)
    model = train("--config", "c.toml", "--data", "photos", "--output", "run").state.average
    expected = TrGAN.from_pretrained("landscape").state_encoder.state_dict()
    assert same(model.state_encoder.state_dict(), expected)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("classes.json", '[["skies"]]', "unknown class 'skies'"),
        ("classes.json", "{", "list of lists"),
        ("classes.json", '[["sky"]]', "values below 1"),
        ("states.csv", "image;night\na;1", "separated by commas"),
        ("states.csv", "image,night\na/b.png,2", "from 0 to 1"),
        ("masks/0.png", "", "Cannot read the annotations"),
    ],
)
def test_load_annotations_names_invalid_file(stages, name, content, message):
    Path("annotations", name).write_text(content)
    with pytest.raises(TrGANError, match=message):
        load_annotations(Path("annotations"), 64, torch.device("cpu"))


def test_select_diverse_picks_extremes():
    states = torch.tensor([[0.0], [0.1], [0.5], [0.1], [1.0]])
    assert select_diverse(states, 3) == [0, 2, 4]


def test_estimate_log_depth_grows_toward_horizon():
    sky, road, people = get_class_indices("sky", "road", "people")
    classes = torch.full((1, 40, 8), road)
    classes[:, :20] = sky
    classes[:, 10:36, :2] = people
    depth = estimate_log_depth(classes)[0, 0]
    assert (depth[21:, -1].diff() < 0).all()
    assert depth[12, 0] < depth[30, -1] < depth[0, -1]


def test_compute_ious_ignores_ambiguous_labels():
    allowed = torch.zeros(3, 13, dtype=torch.bool)
    for row, names in enumerate([["road"], ["water"], ["road", "buildings"]]):
        allowed[row, get_class_indices(*names)] = True
    predicted = torch.tensor([[[True, False, True, True]]])
    ious = compute_ious(
        dict.fromkeys(IOU_GROUPS, predicted), torch.tensor([[[0, 0, 1, 2]]]), allowed
    )
    assert ious["road IoU"] == pytest.approx(1 / 3)
