"""The Fréchet loss, and the stage of scenes that learns by it."""

from pathlib import Path

import numpy as np
import pytest
import torch
from test_projected import DATA, save_small_vit
from training_support import (  # noqa: F401
    NETWORKS,
    RUN,
    SCENES,
    C,
    desk,
    log,
    offline_teacher,
    picture,
    same,
    tensors,
    train,
    write_config,
)

from trgan import TrGAN, TrGANError
from trgan.training.data import augment, pictures
from trgan.training.metrics import scores, sheets
from trgan.training.recipes.frechet import Frechet, Moments, inverse_root
from trgan.training.recipes.trgan import realism
from trgan.training.recipes.trgan.sample import Sample, has_border
from trgan.training.teachers.convnet import ConvNet

JUDGED = SCENES | {
    "size": 32,
    "convnet": "test_resnet",
    "adversarial_weight": 0.0,
    "frechet_rank": 16,
}
FOLLOWING = JUDGED | {"vit": "vit", "vit_grid": 2, "carry_weight": 1.0}


def fitted(real, rank):
    moments, loss = Moments(real.shape[1]), Frechet(real.shape[1], rank)
    for part in real.split(100):
        moments.add(part)
    loss.fit(moments)
    return loss


@pytest.mark.parametrize("seed", range(3))
def test_the_inverse_root_is_that_of_an_eigendecomposition(seed):
    torch.manual_seed(seed)
    axes, values = torch.linalg.qr(torch.randn(40, 40)).Q, torch.logspace(-6, -3 + seed / 3, 40)
    found = inverse_root(axes * values @ axes.T)
    torch.testing.assert_close(
        axes.T @ found @ axes * values.sqrt(), torch.eye(40), atol=0.01, rtol=0
    )


def test_batches_too_small_for_a_covariance_still_learn_one():
    torch.manual_seed(0)
    real = torch.randn(600, 12) @ torch.randn(12, 12) / 3 + torch.randn(12)
    loss, generator = fitted(real, rank=12), torch.nn.Linear(12, 12)
    for lr in torch.linspace(0.5, 0, 500):
        generator.zero_grad()
        loss(generator(torch.randn(8, 12)), 8).backward()
        for weight in generator.parameters():
            weight.data -= lr * weight.grad
    drawn = generator(torch.randn(600, 12)).detach()
    collapsed = scores.frechet(real, real.mean(0).expand_as(real))
    assert scores.frechet(real, drawn) < 0.05 * collapsed


def test_features_beyond_the_rank_still_have_their_mean_matched():
    torch.manual_seed(0)
    real = torch.randn(2000, 3) * torch.tensor([3.0, 2.0, 0.5])
    shifted = (real[:640] + torch.tensor([0, 0, 1.0])).requires_grad_()
    fitted(real, rank=1)(shifted, 640).backward()
    pull = shifted.grad.sum(0)
    assert pull[2] > 5 * pull[:2].abs().max()


def test_one_photo_gives_a_finite_loss_and_gradient():
    rows = torch.rand(4, 6, requires_grad=True)
    fitted(torch.ones(1, 6), rank=6)(rows, 4).backward()
    assert rows.grad.isfinite().all() and (rows.grad < 0).all()


def test_a_window_keeps_the_finest_pixels_and_reaches_every_edge():
    torch.manual_seed(0)
    noise = (torch.rand(1, 1, 64, 64) < 0.5).float().expand(60, -1, -1, -1)
    windows = realism.windows(60, 64)
    seen = augment.crop(noise, windows, 56)
    assert (seen - seen.round()).abs().max() < 1e-3 and (windows[:, 0, 0] > 0).all()
    assert (windows[..., 2].amin(0) == -1 / 8).all() and (windows[..., 2].amax(0) == 1 / 8).all()


@torch.no_grad()
def test_folding_its_norms_leaves_a_convnet_as_it_was(monkeypatch):
    import timm

    torch.manual_seed(0)
    network, photos = timm.create_model("efficientnet_lite0"), torch.rand(8, 3, 64, 64)
    for _ in range(20):
        network(torch.randn(8, 3, 32, 32))  # so that the norms have statistics of their own
    mean, std = (torch.tensor(network.pretrained_cfg[k])[:, None, None] for k in ("mean", "std"))
    wanted = network.eval().forward_features((photos - mean) / std)
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: network)
    teacher = ConvNet("efficientnet_lite0")
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in teacher.modules())
    torch.testing.assert_close(teacher(photos)[-1], wanted, atol=1e-3, rtol=1e-3)


def test_a_drawn_photo_comes_with_its_own_masks():
    learner = train(*RUN).state.average.learner
    data = pictures.load([], [], 64)
    indices, masks = Sample(learner, data).draw(12)
    either = [learner.analyse(data[indices])[0], learner.analyse(data[indices].flip(3))[0].flip(3)]
    assert (torch.stack(either) - masks).abs().amax((2, 3, 4)).amin(0).max() < 0.01


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize(("width", "colour"), [(2, 0.0), (9, 1.0), (24, 0.0)])
def test_a_border_is_found_on_any_side_and_a_horizon_is_none(turns, width, colour):
    torch.manual_seed(0)
    photo = torch.rand(3, 256, 256) * 0.4 + 0.3
    photo[:, :100] = 0.8
    framed = photo.clone()
    framed[:, -width:] = colour
    assert has_border(torch.stack([photo, framed]).rot90(turns, (2, 3))).tolist() == [False, True]


def test_photos_with_a_border_are_left_out_unless_most_have_one():
    learner = train(*RUN).state.average.learner
    for framed, kept in ([1], [0, 2, 3]), ([0, 1, 2], [0, 1, 2, 3]):
        pixels = np.full((4, 64, 64, 3), 128, np.uint8)
        pixels[framed, :3] = 0
        data = pictures.Pictures(pixels, list("abcd"), [0, 1, 2, 3], [])
        assert Sample(learner, data).indices.tolist() == kept


def test_scenes_come_nearer_to_photos_by_this_loss_alone(offline_teacher):
    alone = {"info_weight": 0.0, "layout_weight": 0.0, "l1_weight": 0.0, "images": 480}
    write_config(C, JUDGED | alone | {"batch_size": 8})
    train("--config", C, "--output", "start", "--steps", 1)
    train("--config", C, "--output", "run")
    start, end = log("start")[-1], log("run")[-1]
    assert end["distance"] < 0.75 * start["distance"] and end["sameness"] < 0.5 * start["sameness"]


def test_a_generator_mirrors_its_margin_unless_told_not_to():
    for settings, is_mirrored in ({}, True), ({"generator_mirrored": False}, False):
        generator = TrGAN(generator_channels=[8] * 5, **settings).generator
        z, t = torch.randn(1, generator.latent), torch.rand(1, 8, 4)
        features = generator.grow(generator.begin(z, t), z, t, (4, 64)).features
        assert torch.equal(features[..., 0], features[..., 4]) is is_mirrored


def test_a_resumed_run_keeps_its_running_moments(offline_teacher, monkeypatch):
    monkeypatch.setattr(sheets, "scenes", lambda model, **_: model.generate(0))
    save_small_vit()
    for weather in "day", "night":
        picture(Path("camera", f"{weather}.png"), 5, weather)
    command = "--config", write_config(C, FOLLOWING), *DATA, "--output"
    train(*command, "whole")
    train(*command, "parts", "--steps", 2)
    train(*command, "parts")
    assert same(tensors("whole"), tensors("parts"))
    assert {"follow", "vit summary"} <= log("whole")[-1].keys()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vit": "vit"}, "needs a convnet"),
        ({"convnet": "resnet19"}, "timm does not have"),
        ({"convnet": "test_vit"}, "name a ConvNet"),
    ],
)
def test_teachers_that_do_not_fit_are_refused(offline_teacher, change, message):
    write_config(C, SCENES | change)
    with pytest.raises(TrGANError, match=message):
        train(*RUN)
