"""What the stages `regions` and `edits` learn from, and that it lowers the error of edits."""

from pathlib import Path

import pytest
import torch
from PIL import Image
from training_support import EDITS, REGIONS, C, desk, log, picture, train, write_config  # noqa: F401

from trgan import TrGAN
from trgan.direction import Change, Direction
from trgan.training.data import pictures
from trgan.training.metrics import scores, sheets
from trgan.training.recipes.trgan.edits import Edits, _disorder
from trgan.training.recipes.trgan.regions import Regions
from trgan.training.teachers import labels, named_regions


@pytest.fixture(autouse=True)
def few_scenes(monkeypatch):
    monkeypatch.setattr(sheets, "scenes", lambda model, **_: model.generate(0))


def by_the_rerenderer(model):
    """Plain codes, so that none of the change reaches the photo by the rules for large ones."""

    def edit(before, after, photo, _):
        change = Change(model.encode(after) - model.encode(before))
        return model.edit(photo, Direction({frozenset(): change}, model.fingerprint))

    return edit


@pytest.mark.parametrize("seed", [0, 1])
def test_the_edits_stage_learns(seed, monkeypatch):
    for recipe in Regions, Edits:
        monkeypatch.setattr(recipe, "score", lambda *_: {"score": 0.0})
        monkeypatch.setattr(recipe, "sheet", lambda *_: Image.new("RGB", (1, 1)))
    edits = EDITS | {"images": 4800, "batch_size": 32, "episodes": 16, "synthetic_fraction": 0.0}
    write_config(C, REGIONS | {"images": 160, "lr": 0.03}, edits)
    command = "--config", C, "--set", f"seed={seed}", "--output", "run"
    pairs = scores.frame_pairs(train(*command, "--steps", 40).data.held_out, most=12)
    before = scores.edit_error(by_the_rerenderer(TrGAN.from_pretrained("run")), pairs)
    after = scores.edit_error(by_the_rerenderer(train(*command).state.average), pairs)
    assert after < 0.85 * before


def test_only_flattened_or_inverted_tones_of_one_region_are_penalised():
    light, one, two = torch.tensor([[20.0, 60.0]]), torch.ones(1, 2, 1), torch.eye(2)[None]
    kept, flat, inverted = light / 4, torch.full((1, 2), 40.0), light.flip(1)
    assert [_disorder(light, x, one).item() for x in (kept, flat, inverted)] == [0, 10, 30]
    assert _disorder(light, inverted, two) == 0


def test_a_cameras_frames_all_take_the_labels_of_its_clearest():
    for number, weather in enumerate(["night", "day", "snow", "autumn", "clouds"]):
        picture(Path(f"camera/{number}.png"), 0, weather)
    data, found = pictures.load([], ["camera"], 64), {}
    labels.label(data, lambda views: views.mean((1, 2, 3)).min().item(), found)
    assert found == dict.fromkeys(range(5), pytest.approx(data[[4, 3, 1]].mean((1, 2, 3)).min()))


def test_a_probe_names_clusters_and_calls_sky_near_land_the_horizon():
    torch.manual_seed(0)
    kinds = (torch.arange(labels.GRID) // 8).repeat_interleave(labels.GRID)  # three bands
    starts = 4 * torch.eye(3)
    features = starts[kinds] + 0.1 * torch.randn(2, len(kinds), 3)
    found = named_regions.name_patches(features, starts, ["sky", "water", named_regions.MIXED])
    assert found[0, :: labels.GRID].tolist() == [0] * 5 + [1] * 3 + [2] * 8 + [-1] * 8
    probe = named_regions.fit(features, found)
    assert (starts[:2] @ probe[:, :-1].T + probe[:, -1]).argmax(1).tolist() == [0, 2]


def test_a_sheets_labels_stand_beside_its_rows_and_above_its_columns():
    cells = [[Image.new("RGB", (8, 8), "red")] * 3] * 2
    sheet = sheets.tiles(cells, 64, ["", "truth"], ["", "", "after"])
    left, top = sheet.width - 3 * 64, sheet.height - 2 * 64
    assert sheet.crop((left, top, *sheet.size)).getcolors() == [(6 * 64**2, (255, 0, 0))]
    margins = [(0, top + 64 * y, left, top + 64 * y + 64) for y in range(2)]
    margins += [(left + 64 * x, 0, left + 64 * x + 64, top) for x in range(3)]
    inked = [len(sheet.crop(box).getcolors()) > 1 for box in margins]
    assert inked == [False, True, False, False, True]
