"""Inference, serialization and the command line of the baseline models, without training."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from survey_support import BACKBONE, render_scene
from training_support import desk, offline_teacher  # noqa: F401

from trgan import TrGAN, TrGANError, baselines, images
from trgan.baselines.stylists import convolve_each
from trgan.cli import main
from trgan.training.metrics import scores

BACKBONE_ARGUMENTS = {"teacher": BACKBONE, "depth": 2}
REINHARD_COMMAND = "baseline reinhard photos/day.png --style photos/night.png -o"
pytestmark = pytest.mark.usefixtures("offline_teacher")


def build_untrained_models():
    return [
        baselines.Translator("fcn", depth=6, size=32),
        baselines.Translator("resnet", size=32),
        baselines.Stylist(size=32),
        baselines.Autoencoder(**BACKBONE_ARGUMENTS, size=32, method="ost"),
        baselines.Autoencoder(**BACKBONE_ARGUMENTS, size=32, method="photowct"),
        baselines.load("reinhard"),
        baselines.load("mkl"),
    ]


def perturb_weights(model):
    """Add noise to all weights, because zero-initialized affine layers ignore the style code."""
    torch.manual_seed(0)
    for weight in model.requires_grad_(False).parameters():
        weight += 0.1 * torch.randn_like(weight)
    return model.eval()


@pytest.mark.parametrize("size", [(1, 1), (3, 400), (77, 51)])
def test_transform_preserves_size_and_alpha(size):
    image = Image.new("RGBA", size, (40, 90, 200, 128))
    for model in build_untrained_models():
        style = None if "styles" in model.config else image
        output = model.transform(image, style)
        assert output.size == size
        assert output.getchannel("A").getextrema() == (128, 128)
        assert model.draw(model._working(image, 32), style, 1.0).isfinite().all()


def test_load_restores_class_and_output_of_saved_model():
    for index, model in enumerate(build_untrained_models()):
        model.save_pretrained(f"model{index}")
        style = None if "styles" in model.config else render_scene(1, "night")
        loaded = baselines.load(f"model{index}")
        assert type(loaded) is type(model)
        expected = model.transform(render_scene(0), style)
        assert loaded.transform(render_scene(0), style).tobytes() == expected.tobytes()


def test_loaders_reject_model_of_other_class():
    baselines.Translator("fcn", depth=6, size=32).save_pretrained("translator")
    with pytest.raises(TrGANError, match="is for 'Translator', not TrGAN"):
        TrGAN.from_pretrained("translator")
    with pytest.raises(TrGANError, match="is for 'TrGAN', not Baseline"):
        baselines.load("landscape")


def test_baseline_command_transfers_style_colors():
    assert main([*REINHARD_COMMAND.split(), "dark.png"]) == 0
    assert scores.distance(images.load("dark.png"), images.load("photos/night.png")) < 20


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        (f"{REINHARD_COMMAND} existing.png", "already exists"),
        (f"{REINHARD_COMMAND} photos/night.png --overwrite", "night.png"),
        (f"{REINHARD_COMMAND} new.png --method wct", "is for a trained decoder"),
        ("baseline mkl photos/day.png -o new.png", "mkl needs a style"),
        ("baseline reinhart photos/day.png -o new.png", "is not a folder"),
    ],
)
def test_baseline_command_fails_without_output_on_invalid_arguments(
    command, expected_message, capsys
):
    render_scene(0).save("existing.png")
    assert main(command.split()) == 1
    assert expected_message in capsys.readouterr().err
    assert not Path("new.png").exists()


@pytest.mark.parametrize("seed", range(12))
def test_color_transfer_matches_style_mean_for_grayscale_images(seed):
    image, style = (render_scene(seed + offset).convert("L") for offset in (0, 50))
    for name in "mkl", "reinhard":
        output = baselines.load(name).transform(image, style)
        assert np.mean(output) == pytest.approx(np.mean(style), abs=5)


def test_autoencoder_preserves_odd_size_when_backbone_rounds_down():
    model = baselines.Autoencoder("test_convnext", 2, 4, 50, "photowct")
    assert model.transform(render_scene(0).resize((67, 45)), render_scene(1)).size == (67, 45)


def test_autoencoder_rejects_fixed_size_backbone():
    with pytest.raises(TrGANError, match="takes pictures of one size only"):
        baselines.Autoencoder("test_vit", 2)


@pytest.mark.parametrize("model_class", [baselines.MUNIT, baselines.AugCGAN])
def test_multimodal_output_is_determined_by_style_seed(model_class):
    model, image = perturb_weights(model_class(4, 1, size=32)), render_scene(0)
    assert model.transform(image, "B") == model.transform(image, "B:0")
    assert model.transform(image, "B:0") != model.transform(image, "B:1")
    assert model.transform(image, "B:1") == model.transform(image, "B:1")
    with pytest.raises(TrGANError, match="no style 'C': it has learnt B, A"):
        model.transform(image, "C:1")


@pytest.mark.parametrize(
    "build_model",
    [
        pytest.param(lambda: baselines.TextureGAN(4, size=32), id="texturegan"),
        pytest.param(lambda: baselines.Ghiasi(**BACKBONE_ARGUMENTS, width=4, size=32), id="ghiasi"),
        pytest.param(lambda: baselines.DIN(**BACKBONE_ARGUMENTS, width=4, size=32), id="din"),
    ],
)
def test_transform_requires_and_depends_on_style_image(build_model):
    model, image = perturb_weights(build_model()), render_scene(0)
    assert model.transform(image, render_scene(1)) != model.transform(
        image, render_scene(1, "night")
    )
    with pytest.raises(TrGANError, match="needs a style"):
        model.transform(image)


def test_stylebank_filter_bank_affects_only_its_style():
    model, image = perturb_weights(baselines.StyleBank(4, 32, ["a", "b"])), render_scene(0)
    original_a, original_b = (model.transform(image, style) for style in "ab")
    model.banks[1] *= -1
    assert model.transform(image, "a") == original_a
    assert model.transform(image, "b") != original_b


def test_convolve_each_applies_one_kernel_per_sample():
    features, gains = torch.rand(2, 3, 5, 7), torch.tensor([2.0, -1.0])
    kernels = gains.view(2, 1, 1, 1, 1) * torch.nn.init.dirac_(torch.empty(3, 3, 3, 3))
    torch.testing.assert_close(convolve_each(features, kernels), gains.view(2, 1, 1, 1) * features)


def test_dagan_attention_returns_four_masks_of_quarter_area():
    masks = baselines.DAGAN(4).attend(torch.rand(2, 3, 40, 60))
    assert masks.shape == (2, 4, 40, 60)
    assert (masks.mean((2, 3)) - 0.25).abs().max() < 0.04


def test_dualgan_output_is_batch_independent_and_uses_dropout_only_in_training():
    model, batch = baselines.DualGAN(4).eval(), torch.rand(3, 3, 32, 32)
    expected = model.translate(batch[:1])
    torch.testing.assert_close(model.translate(batch)[:1], expected, atol=1e-4, rtol=0)
    assert not torch.equal(model.train().translate(batch[:1]), expected)


def test_vid2vid_frame_depends_on_previous_frame():
    model = baselines.Vid2Vid(4, size=32)
    first_frame, second_frame = model.transform_clip([render_scene(0), render_scene(1)])
    assert first_frame == model.transform(render_scene(0))
    assert second_frame != model.transform(render_scene(1))


def test_vid2vid_rejects_frames_of_different_shapes():
    frames = [render_scene(0), render_scene(1).resize((64, 20))]
    with pytest.raises(TrGANError, match="must all have one shape"):
        list(baselines.Vid2Vid(4, size=32).transform_clip(frames))


def test_vid2vid_rejects_style_argument():
    with pytest.raises(TrGANError, match="takes no style"):
        baselines.Vid2Vid(4, size=32).transform(render_scene(0), "B")
