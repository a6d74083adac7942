"""The paper's networks, directly and through the `TrGAN` interface."""

from dataclasses import replace

import pytest
import torch
from paper_support import build_paper_model, render_landscape
from PIL import Image
from training_support import desk  # noqa: F401

from trgan import Direction, TrGAN, TrGANError
from trgan.cli import main
from trgan.networks.paper.layers import EqualizedConv2d, EqualizedLayer, EqualizedLinear
from trgan.training.metrics import scores


def estimate_night_direction(model):
    return model.direction(render_landscape("day"), render_landscape("night"))


@pytest.fixture
def reloaded_model():
    build_paper_model().save_pretrained("paper")
    return TrGAN.from_pretrained("paper")


def test_model_has_published_shapes_at_full_resolution():
    model = build_paper_model(level_count=7)
    assert model.generate(0).size == (256, 256)
    assert model.encode(render_landscape("day")).shape == (5, 4)
    assert model.scene(0).z.shape == (5 * 32,)


def test_prior_has_range_and_variance_of_uniform_distribution():
    t = build_paper_model().prior(1000)
    assert t.abs().max() <= 1
    assert t.var().item() == pytest.approx(1 / 3, abs=0.01)


def test_code_heads_have_two_convolutions_and_one_linear_layer():
    heads = build_paper_model().learner.heads
    layer_types = [[type(x) for x in head if isinstance(x, EqualizedLayer)] for head in heads]
    assert layer_types == [[EqualizedConv2d, EqualizedConv2d, EqualizedLinear]] * 5


def test_generator_applies_adain_only_up_to_64_px():
    blocks = build_paper_model(level_count=7).generator.blocks
    has_adain = [[bool(layer.affine) for layer in block] for block in blocks]
    assert has_adain == [[True]] + [[True, True]] * 4 + [[False, False]] * 2


@pytest.mark.parametrize("layer", range(5))
def test_generator_features_change_only_from_perturbed_layer(layer):
    model = build_paper_model()
    z, t = torch.randn(1, 160), model.prior(1)
    original = model.generator.features(z, t)
    perturbed = model.generator.features(z, t + torch.eye(5)[layer][:, None])
    is_unchanged = [torch.equal(a, b) for a, b in zip(original, perturbed, strict=True)]
    assert is_unchanged == [level < layer for level in range(5)]


def test_networks_match_previous_level_when_fade_is_zero():
    small, large = build_paper_model(level_count=3), build_paper_model(level_count=4)
    for network in large.generator, large.learner.trunk:
        network.fade.fill_(0)
    z, t = torch.randn(2, 160), small.prior(2)
    coarse, fine = small.generator(z, t), large.generator(z, t)
    assert torch.allclose(fine[..., ::2, 1::2], coarse, atol=1e-5)
    assert torch.allclose(small.learner(coarse)[:, :3], large.learner(fine)[:, :3], atol=1e-4)


@pytest.mark.parametrize("size", [(1, 1), (2, 300), (64, 64), (500, 333)])
@pytest.mark.parametrize("color", ["black", "white", "#38c"])
def test_edit_is_finite_for_uniform_image(size, color):
    model, image = build_paper_model(), Image.new("RGB", size, color)
    direction = estimate_night_direction(model)
    residual = model.design.rerender(model.analyse(image), direction.codes)
    assert residual.isfinite().all()
    assert model.edit(image, direction).size == size
    assert model.edit(image, direction, 0).tobytes() == image.tobytes()


def test_direction_round_trips_through_file(reloaded_model):
    direction = estimate_night_direction(reloaded_model)
    direction.save("night.json")
    assert Direction.load("night.json") == direction


def test_direction_only_selects_layers_by_name_or_valid_index(reloaded_model):
    direction = estimate_night_direction(reloaded_model)
    assert direction.only(layers=["64 px"]) == direction.only(layers=[4])
    with pytest.raises(TrGANError, match="no layer 5"):
        direction.only(layers=[5])


def test_generate_adds_scaled_direction_to_codes(reloaded_model):
    direction, latents = estimate_night_direction(reloaded_model), reloaded_model.scene(3)
    expected = reloaded_model.generate(replace(latents, t=latents.t + 0.5 * direction.codes))
    assert reloaded_model.generate(3, direction, 0.5).tobytes() == expected.tobytes()


def test_generate_rejects_direction_of_other_architecture(model, reloaded_model):
    direction = estimate_night_direction(reloaded_model)
    with pytest.raises(TrGANError, match="means nothing"):
        model.generate(0, direction)


def test_cli_edit_and_info_accept_paper_model(reloaded_model, capsys):
    estimate_night_direction(reloaded_model).save("night.json")
    command = "edit photos/day.png --model paper --direction night.json -o out.png"
    assert main(command.split()) == 0
    assert main(["info", "--model", "paper"]) == 0
    assert "4 64 px" in capsys.readouterr().out


def test_invert_reconstructs_sample_without_codes():
    model = build_paper_model(level_count=3, regions=[])
    target = model.generate(5)
    reconstructed = model.generate(model.invert(target))
    assert scores.distance(reconstructed, target) < 0.5 * scores.distance(model.generate(6), target)


def test_direction_raises_without_codes():
    model = build_paper_model(level_count=3, regions=[])
    with pytest.raises(TrGANError, match="has no codes"):
        estimate_night_direction(model)
