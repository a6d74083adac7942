"""What AdaIN, WCT and OST each promise, on random features."""

import pytest
import torch

from trgan.networks import matching
from trgan.render import upsampling


def clouds(seed):
    torch.manual_seed(seed)
    return [torch.randn(2, n, 6) @ torch.randn(2, 6, 6) + torch.randn(2, 1, 6) for n in (300, 200)]


@pytest.mark.parametrize("seed", range(5))
def test_each_gives_the_styles_statistics(seed):
    content, style = clouds(seed)
    for method in matching.adain, matching.wct, matching.ost:
        for found, wanted in zip(method(content, style, 1e-9), style, strict=True):
            assert torch.allclose(found.mean(0), wanted.mean(0), atol=1e-3)
            gap = found.T.cov(correction=0) - wanted.T.cov(correction=0)
            assert (gap.diag() if method is matching.adain else gap).abs().max() < 0.02


@pytest.mark.parametrize("seed", range(5))
def test_optimal_transport_moves_features_least(seed):
    content, style = clouds(seed)
    ost, wct = ((f(content, style) - content).square().mean() for f in (matching.ost, matching.wct))
    assert ost < wct


@pytest.mark.parametrize("method", [matching.adain, matching.wct, matching.ost])
@pytest.mark.parametrize("points", [1, 50])
def test_flat_features_give_finite_values_and_gradients(method, points):
    flat = torch.ones(1, points, 6, requires_grad=True)
    for content, style in (flat, clouds(0)[1][:1]), (clouds(0)[0][:1], flat), (flat, flat):
        result = method(content, style)
        assert (
            result.isfinite().all() and torch.autograd.grad(result.sum(), flat)[0].isfinite().all()
        )


def test_smoothing_drops_noise_and_keeps_the_photos_edge():
    torch.manual_seed(0)
    photo = torch.full((3, 64, 64), 0.2).index_fill(2, torch.arange(29), 0.8)
    shift = -0.5 * photo
    assert (
        upsampling.smooth(photo, shift + 0.1 * torch.randn(3, 64, 64), 16) - shift
    ).abs().max() < 0.06
