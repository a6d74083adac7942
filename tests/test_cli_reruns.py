"""Running a command again, awkward names, and refusals that must come before the work."""

import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image
from test_cli import PAIR, picture, run, tree  # noqa: F401

from trgan import TrGAN

LINE = "edit in --direction cool -o out"


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif", "tif", "bmp"])
def test_a_rerun_finishes_its_own_edit_and_refuses_any_other(run, suffix):
    for seed, name in enumerate("ab"):
        picture(f"in/{name}.{suffix}", seed)
    assert run(LINE) == 0
    whole = tree("out")
    assert not any(Path.cwd().name.encode() in content for content in whole.values())
    exports = ["--size 20", "--mask photo.png"] + ["--quality 50"] * (suffix != "bmp")
    for other in "--strength 0.5", "--direction cool", PAIR, "--layers light", *exports:
        assert run(f"{LINE} {other}") == 1 and "--overwrite" in run.err
    assert tree("out") == whole

    Path(f"out/b.{suffix}").rename("out/.trgan-0123456789ab.jpg")  # as a kill leaves it
    assert run(LINE) == 0 and "1 written, 1 already there" in run.err
    assert tree("out") == whole


def test_another_edit_is_refused_before_it_adds_anything(run, model):
    picture("in/b.png")
    assert run(LINE) == 0
    picture("in/a.png")
    assert run(LINE, "--keep-gps") == 1 and set(tree("out")) == {"b.png"}
    with torch.no_grad():
        next(model.rerenderer.parameters()).add_(0.1)
    model.save_pretrained("mine")
    assert run(LINE) == 1 and set(tree("out")) == {"b.png"}
    assert run(LINE, "--overwrite") == 0 and run(LINE) == 0


def test_a_changed_photo_or_a_strangers_file_fails_alone_and_a_copy_does_not(run):
    picture("out/taken.png")
    for name in "taken", "same", "changed":
        picture(f"in/{name}.png")
    assert run(LINE) == 1 and "2 written, 1 failed" in run.err
    shutil.copytree("in", "moved", copy_function=shutil.copyfile)
    picture("moved/changed.png", 5)
    before = tree("out")
    assert run(LINE.replace(" in ", " moved ")) == 1 and "1 already there, 2 failed" in run.err
    assert "changed.png as it is now" in run.err and tree("out") == before


def test_scenes_of_another_change_are_not_passed_off(run):
    assert run("generate --seed 1 -o out") == 0
    for other in "--direction cool", "--direction cool --steps 2":
        assert run(f"generate --seed 1 {other} -o out") == 1 and "--overwrite" in run.err


@pytest.mark.parametrize("stem", ["x" * 251, "é" * 125, "🌄" * 62])
def test_the_longest_names_get_results(run, stem):
    names = [f"{stem}.png", f"{stem}.jpg", f"{stem[:-1]}y.jpg", "short.png"]
    for name in names:
        picture(f"in/{name}")
    assert run(LINE) == 0 and set(tree("out")) == set(names)
    for summary in "4 written", "4 already there":
        assert run("edit in --direction cool --format webp -o webp") == 0 and summary in run.err
    assert run(f"edit photo.png {stem * 2}.png --direction cool -o more") == 1
    assert set(tree("more")) == {"photo.png"}


def test_patterns_that_no_shell_has_expanded(run):
    for name in "[2020]/a.jpg", "[2020]/b.jpg", "[2020]/c.png", "[2020]/.d.jpg", "p*.png":
        picture(name)
    assert run("edit [2020]/*.jpg --pair bef*.png aft?r.png -o out") == 0
    assert set(tree("out")) == {"a.jpg", "b.jpg"}
    assert run(f"edit p*.png {PAIR} -o star") == 0 and set(tree("star")) == {"p*.png"}
    assert run(f"edit ph*.png {PAIR} -o one.png") == run("direction [2020]/?.jpg -o d.json") == 0
    assert run(f"animate *.png {PAIR} -o a.gif") == 1 and "where one image is needed" in run.err
    assert run(f"edit *.tif {PAIR} -o out") == 1 and "*.tif does not exist" in run.err


@pytest.mark.parametrize(
    "options",
    ["--seed 0-99 --steps 2 -o tall.webp", "--seed 0-9 --steps 99 --format avif -o wide/"],
)
def test_generate_refuses_a_size_before_it_draws(run, monkeypatch, options):
    drawn = []
    monkeypatch.setattr(
        TrGAN, "generate", lambda *_: drawn.append(1) or Image.new("RGB", (256, 256))
    )
    assert run(f"generate --direction cool {options}") == 1
    assert "cannot hold a side" in run.err and len(drawn) == 1
