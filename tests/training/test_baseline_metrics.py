"""The losses and metrics of the baseline recipes, on inputs with known values."""

import pytest
import torch
from training_support import desk  # noqa: F401

from trgan.baselines.paired import warp
from trgan.training.data import pictures
from trgan.training.metrics import scores
from trgan.training.recipes.baselines.clips import (
    MAX_FRAME_COUNT,
    compute_warping_error,
    get_ground_truth_flow,
    sample_panning_clips,
)
from trgan.training.recipes.baselines.losses import compute_gradient_penalty
from trgan.training.recipes.baselines.metrics import compute_distance_ratio, compute_style_metrics


@pytest.fixture
def frames_and_flow():
    torch.manual_seed(0)
    dataset = pictures.load(["photos"], [], 48, 2)
    clips = sample_panning_clips(dataset, dataset.draw(16), "right", 32, MAX_FRAME_COUNT)
    return clips["target"], get_ground_truth_flow(clips)


@pytest.fixture
def style_images():
    torch.manual_seed(0)
    return torch.rand(3, 3, 1, 1).expand(3, 3, 8, 8)


def test_warping_error_is_zero_only_for_ground_truth_flow(frames_and_flow):
    frames, flow = frames_and_flow
    assert compute_warping_error(frames, flow) < 1e-4
    assert compute_warping_error(frames, -flow) > 0.01


def test_warping_error_measures_brightness_drift(frames_and_flow):
    frames, flow = frames_and_flow
    drifting_frames = frames + 0.1 * torch.arange(MAX_FRAME_COUNT).view(-1, 1, 1, 1)
    assert compute_warping_error(drifting_frames, flow).item() == pytest.approx(0.2, abs=1e-4)


def test_warp_is_identity_for_zero_flow(frames_and_flow):
    frames, flow = frames_and_flow
    torch.testing.assert_close(warp(frames[:, 0], 0 * flow), frames[:, 0])


def test_distance_ratio_is_zero_for_exact_and_one_for_constant_output(style_images):
    constant_output = torch.full_like(style_images, 0.5)
    assert compute_distance_ratio(style_images, style_images) == 0
    assert compute_distance_ratio(constant_output, style_images) == pytest.approx(1)


def test_style_gap_is_zero_for_exact_and_one_for_constant_output(style_images):
    for output, expected in (style_images, 0), (torch.full_like(style_images, 0.5), 1):
        metrics = compute_style_metrics(lambda x: [x], output[:, None], style_images)
        assert metrics["style gap"] == pytest.approx(expected)


@pytest.mark.parametrize(("gradient_norm", "expected"), [(1, 0), (3, 4)])
def test_gradient_penalty_is_squared_deviation_from_unit_norm(gradient_norm, expected):
    real, fake = torch.rand(2, 3, 1, 4, 4)
    penalty = compute_gradient_penalty(lambda x: gradient_norm * (2 * x - 1).sum() / 4, real, fake)
    assert penalty.item() == pytest.approx(expected)


def test_segmentation_metrics_match_known_confusion_matrix():
    target, predicted = torch.tensor([[0, 0, 0, 1], [0, 0, 1, 1]])
    metrics = scores.segmentation(target, predicted, 3)
    assert metrics["pixel accuracy"] == 0.75
    assert metrics["class accuracy"] == pytest.approx(5 / 6)
    assert metrics["IoU"] == pytest.approx((2 / 3 + 1 / 2) / 2)
