"""The paper's config and its two training recipes."""

import pytest
import torch
from paper_support import build_paper_model, render_landscape
from training_support import C, desk, same, tensors, train, write_config  # noqa: F401

from trgan import TrGAN, TrGANError
from trgan.training.config import loading as configs
from trgan.training.data.pictures import Pictures
from trgan.training.metrics import scores
from trgan.training.recipes import Data
from trgan.training.recipes.paper.progressive_gan import ProgressiveGANRecipe

NETWORKS_TOML = """
design = "paper"
dims = 2
procedural = true
picture_size = 32
learner = { channels = [16, 16, 8, 8], width = 8 }
rerenderer = { width = 8 }
generator = { latent = 4, channels = [16, 16, 8, 8] }
"""
GAN_STAGE = {"recipe": "growing", "images": 16, "batch_size": 8, "lr": 0.02, "r1_gamma": 0.02}


def test_paper_config_has_published_schedule():
    stages = [stage for stage in configs.load("paper").stages if stage.recipe == "growing"]
    assert [stage.size for stage in stages] == [4, 8, 16, 32, 64, 128, 256]
    learning_rates = [stage.lr for stage in stages]
    assert learning_rates == sorted(learning_rates)
    assert (learning_rates[0], learning_rates[-1]) == (0.001, 0.002)
    assert {stage.info_weight for stage in stages} == {1}
    assert all(stage.fade_in for stage in stages[1:])


def test_information_loss_is_independent_of_real_images():
    model, stage = build_paper_model(level_count=3), configs.load("paper").stages[2]

    def compute_encoder_losses(pixel_value):
        pixels = torch.full((2, 32, 32, 3), pixel_value).byte().numpy()
        dataset = Pictures(pixels, "ab", [], [[0, 1]])
        recipe = ProgressiveGANRecipe(model, stage, Data(dataset, dataset))
        recipe.prepare()
        torch.manual_seed(0)
        return recipe.losses(recipe.batch(4, 0))["learner"]

    dark_losses, bright_losses = compute_encoder_losses(10), compute_encoder_losses(240)
    assert dark_losses["information"] == bright_losses["information"]
    assert dark_losses["critic"] != bright_losses["critic"]


@pytest.mark.slow
def test_training_recovers_codes_and_darkens_image_for_night_pair():
    stages = [
        GAN_STAGE | {"size": 4, "images": 1600},
        GAN_STAGE | {"size": 8, "images": 3200, "fade_in": 400},
        {"recipe": "rerendering", "images": 480, "batch_size": 8, "lr": 0.005},
    ]
    write_config(C, *stages, networks=NETWORKS_TOML)
    train("--config", C, "--output", "run")
    trained = TrGAN.from_pretrained("run")
    assert trained.generate(0).size == (8, 8)
    assert min(scores.recovery(trained)[:2]) > 0.5
    untrained = TrGAN(**configs.load("c.toml").architecture())
    assert max(scores.recovery(untrained)) < 0.1
    image = render_landscape("day", 50)
    direction = trained.direction(render_landscape("day"), render_landscape("night"))
    edited_lightness = scores.lab(trained.edit(image, direction))[..., 0].mean()
    assert edited_lightness < scores.lab(image)[..., 0].mean() - 10


def test_resume_matches_uninterrupted_run_during_fade_in():
    stages = GAN_STAGE | {"size": 4}, GAN_STAGE | {"size": 8, "images": 40, "fade_in": 32}
    write_config(C, *stages, networks=NETWORKS_TOML)
    flags = "--config", C, "--data", "photos", "--output"
    train(*flags, "uninterrupted")
    train(*flags, "resumed", "--steps", 4)
    train(*flags, "resumed")
    assert same(tensors("uninterrupted"), tensors("resumed"))


def test_warm_start_rejects_lower_resolution_and_skips_completed_fade_in(monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    build_paper_model(level_count=2).save_pretrained("initial")
    rerenderer_stage = {"recipe": "rerendering", "images": 2, "batch_size": 2, "lr": 0.01}
    stages = GAN_STAGE | {"size": 4}, GAN_STAGE | {"size": 8, "fade_in": 1000}, rerenderer_stage
    write_config(C, *stages, networks="")
    flags = "--config", C, "--init", "initial", "--data", "photos", "--output", "run"
    with pytest.raises(TrGANError, match="size = 4, below the model's resolution of 8 px"):
        train(*flags)
    assert train(*flags, "--stages", 2, 3).state.average.generator.fade == 1


def test_r1_penalty_applies_every_eighth_step_with_eightfold_weight():
    model = build_paper_model(level_count=3)
    stage = configs.load("paper", ["instance_noise=0.0"]).stages[2]
    dataset = Pictures(torch.randint(255, (1, 16, 16, 3)).byte().numpy(), "a", [0], [])
    recipe = ProgressiveGANRecipe(model, stage, Data(dataset, dataset))
    batches = [recipe.batch(1, step * stage.batch_size) for step in range(9)]
    penalties = [recipe.losses(batch)["learner"]["r1"] for batch in batches]
    assert not any(penalties[1:8])
    assert penalties[8] > 0

    real = dataset[[0]].flip(3) if batches[0]["flip_mask"] else dataset[[0]]
    logit = model.learner.verdict(model.learner.trunk(real.requires_grad_())[0])
    (gradient,) = torch.autograd.grad(logit, real)
    expected = 8 * stage.r1_gamma / 2 * gradient.square().sum().item()
    assert penalties[0].item() == pytest.approx(expected, rel=1e-3)
