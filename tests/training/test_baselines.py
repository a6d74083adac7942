"""Convergence of the baseline recipes on small synthetic tasks."""

from pathlib import Path

import pytest
import torch
from PIL import Image
from survey_support import BACKBONE, render_scene
from training_support import C, desk, offline_teacher, picture, train, write_config  # noqa: F401

from trgan import TrGANError, baselines, images
from trgan.training.config import loading as configs
from trgan.training.data import procedural
from trgan.training.metrics import scores

BACKBONE_TOML = f'teacher = "{BACKBONE}"\ndepth = 2\n'
STYLE_FLAGS = "--data", "photos", "--styles", "styles"
RED, BLUE = [255, 0, 0], [0, 0, 255]
pytestmark = pytest.mark.usefixtures("offline_teacher")


def train_small_config(name, model_toml, *flags, **overrides):
    """Train the built-in config `name` at a small size. Return (untrained, trained)."""
    stage = configs.load(name).stages[0].model_dump(exclude_none=True) | {"eval_every": 10**6}
    header = f'extends = "{name}"\npicture_size = 64\n{model_toml}\n'
    write_config(C, stage | {"ema_halflife": 1} | overrides, networks=header)
    trained = train("--config", C, "--output", "run", *flags).state.model
    arguments = {key: trained.config[key] for key in trained._arguments()}
    return type(trained)(**arguments), baselines.load("run")


def write_paired_dataset(render_left, render_right):
    Path("pairs").mkdir()
    for seed in range(20):
        pair = Image.new("RGB", (64, 32))
        pair.paste(render_left(seed))
        pair.paste(render_right(seed), (32, 0))
        pair.save(f"pairs/{seed}.png")


def write_style_images(*colors):
    Path("styles").mkdir()
    for color in colors:
        Image.new("RGB", (40, 40), color).save(f"styles/{color}.png")


def render_label_map(seed):
    """Return a label map with red for the ground and blue for all other pixels."""
    red, green, blue = procedural.draw(seed, procedural.NAMED["day"], 32)
    ground_mask = (green > blue + 0.1) & (green > red + 0.1)
    return images.to_image(torch.stack([ground_mask, 0 * ground_mask, ~ground_mask]))


def compute_red_minus_blue(image):
    red, _, blue = images.to_tensor(image).mean((1, 2))
    return red - blue


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fcn", "unet", "pix2pix"])
def test_paired_training_reduces_color_error(name):
    write_paired_dataset(lambda seed: render_scene(seed, "autumn"), render_scene)
    model_toml = "[translator]\nsize = 32\ndepth = 2\nwidth = 8"
    models = train_small_config(
        name, model_toml, "--data", "pairs", images=240, lr=0.005, critic_width=4
    )
    source, target = render_scene(99), render_scene(99, "autumn")
    untrained_error, trained_error = (
        scores.distance(model.transform(source), target) for model in models
    )
    assert trained_error < 15
    assert trained_error < 0.5 * untrained_error


@pytest.mark.parametrize("name", ["fcn-labels", "unet-labels"])
def test_paired_training_predicts_labels_with_palette(name):
    write_paired_dataset(render_scene, render_label_map)
    model_toml = f"[translator]\nsize = 32\ndepth = 2\nwidth = 8\npalette = {[RED, BLUE]}"
    models = train_small_config(name, model_toml, "--data", "pairs", images=60, lr=0.005)
    outputs = [model.transform(render_scene(99).resize((90, 70))) for model in models]
    expected = images.to_tensor(render_label_map(99).resize((90, 70), Image.Resampling.NEAREST))
    untrained_accuracy, trained_accuracy = (
        (images.to_tensor(output) == expected).all(0).float().mean() for output in outputs
    )
    assert untrained_accuracy < 0.8
    assert trained_accuracy > 0.93
    assert {color for _, color in outputs[1].getcolors()} == {tuple(RED), tuple(BLUE)}


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["train{domain}/{seed}.png", "camera/{weather}_{seed}.png"])
def test_cyclegan_training_reduces_error_in_both_directions(layout):
    for seed in range(16):
        domain, weather = [("A", "day"), ("B", "night")][seed % 2]
        path = Path("domains", layout.format(domain=domain, weather=weather, seed=seed))
        picture(path, seed, weather)
    picture(Path("domains/testA/0.png"), 0, "snow")
    model_toml = "[translator]\nsize = 32\ndepth = 1\nwidth = 4"
    overrides = {
        "images": 300,
        "lr": 0.005,
        "critic_width": 4,
        "cycle_weight": 1.0,
        "identity_weight": 0.5,
    }
    models = train_small_config("cyclegan", model_toml, "--data", "domains", **overrides)
    for source, style, target in ("day", "B", "night"), ("night", "A", "day"):
        outputs = [model.transform(render_scene(99, source), style) for model in models]
        untrained_error, trained_error = (
            scores.distance(output, render_scene(99, target)) for output in outputs
        )
        assert trained_error < 0.6 * untrained_error


def test_cyclegan_error_names_patterns_of_empty_domain():
    with pytest.raises(TrGANError, match=r"no image matches trainA/\* or day_\*"):
        train_small_config("cyclegan", "[translator]\nsize = 32", "--data", "photos")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "colors"), [("johnson", ["red"]), ("cin", ["blue", "red"])])
def test_fixed_style_training_learns_each_style(name, colors):
    write_style_images(*colors)
    overrides = {"teacher": BACKBONE, "depth": 2, "size": 32, "style_size": 32, "lr": 0.02}
    model_toml = "[stylist]\nwidth = 4\ndepth = 1\nsize = 32"
    untrained, trained = train_small_config(
        name, model_toml, *STYLE_FLAGS, images=600, style_weight=300.0, **overrides
    )
    assert trained.config["styles"] == colors
    for color in colors:
        sign = 1 if color == "red" else -1
        assert sign * compute_red_minus_blue(trained.transform(render_scene(9), color)) > 0.5
        assert abs(compute_red_minus_blue(untrained.transform(render_scene(9), color))) < 0.4
    with pytest.raises(TrGANError, match=f"no style 'green': it has learnt {', '.join(colors)}"):
        trained.transform(render_scene(9), "green")


@pytest.mark.slow
def test_gatys_applies_style_in_trainer_and_in_transform():
    write_style_images("red")
    model_toml = f"[gatys]\n{BACKBONE_TOML}size = 32\nstyle_weight = 300.0"
    untrained, trained = train_small_config("gatys", model_toml, *STYLE_FLAGS, images=200)
    assert compute_red_minus_blue(images.to_image(trained.canvas[0][0])) > 0.3
    assert abs(compute_red_minus_blue(images.to_image(untrained.canvas[0][0]))) < 0.1

    # A random backbone constrains color only weakly, so `transform` is checked by its style loss.
    inputs = render_scene(9), images.thumbnail("styles/red.png", (32, 32))
    content, style, stylized = (
        images.to_tensor(image)[None] for image in (*inputs, untrained.transform(*inputs))
    )
    objective = untrained.objective(content, style)
    assert objective(stylized)["style"] < 0.5 * objective(content)["style"]


@pytest.mark.slow
def test_decoder_training_reduces_error_for_all_feature_transforms():
    for seed in range(12):
        picture(Path(f"photos/{seed}.png"), seed, list(procedural.NAMED)[seed % 6])
    model_toml = f"[autoencoder]\n{BACKBONE_TOML}width = 8\nsize = 32"
    models = train_small_config(
        "wct", model_toml, "--data", "photos", images=600, size=32, lr=0.005
    )
    assert models[1].config["method"] == "wct"
    source, style, target = render_scene(99), render_scene(98, "night"), render_scene(99, "night")
    for method in "adain", "wct", "ost", "photowct":
        outputs = [model.use(method).transform(source, style) for model in models]
        untrained_error, trained_error = (scores.distance(output, target) for output in outputs)
        assert trained_error < 0.5 * min(untrained_error, scores.distance(source, target)), method


def test_fine_tuning_takes_architecture_from_initial_model():
    write_paired_dataset(render_scene, render_scene)
    baselines.Translator(size=32).save_pretrained("initial")
    write_config(C, {"recipe": "pairs", "images": 2, "batch_size": 1, "lr": 0.01}, networks="")
    run = train("--config", C, "--init", "initial", "--data", "pairs", "--output", "run")
    assert isinstance(run.state.model, baselines.Translator)
    assert run.finished
