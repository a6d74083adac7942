"""Decoding of user masks in the encodings that editors and array libraries produce."""

import numpy as np
import pytest
import torch
from light_support import PLAIN
from PIL import Image

from trgan import TrGANError
from trgan.render import painted

SHAPE = 48, 64
SPOT = np.zeros(SHAPE, np.uint8)
SPOT[20:23, 30:33] = 255
GRADIENT = np.broadcast_to(np.linspace(0, 255, 64).astype(np.uint8), SHAPE)
MASKS = {"spot": SPOT, "hole": 255 - SPOT, "gray-spot": SPOT // 2, "gradient": GRADIENT}


def make_layer(colors, alpha):
    colors = np.broadcast_to(np.atleast_3d(colors), (*SHAPE, 3))
    return Image.fromarray(np.dstack([colors, alpha]).astype(np.uint8))


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
@pytest.mark.parametrize("name", MASKS)
def test_read_multiplies_grayscale_mask_by_any_alpha(name, mode):
    rng, levels = np.random.default_rng(0), MASKS[name]
    for opacity in 254, 200, 100, 0:
        for region in np.s_[0], np.s_[5, 5], np.s_[:, 40:], rng.random(SHAPE) < 0.02:
            alpha = np.full(SHAPE, 255)
            alpha[region] = opacity
            actual = painted.read(make_layer(levels, alpha).convert(mode))
            assert np.abs(actual - levels * (alpha / 255)).max() < 1


@pytest.mark.parametrize(("region", "opacity"), [(np.s_[:], 254), (np.s_[-1], 0), (np.s_[9], 200)])
def test_read_selects_nothing_from_black_mask_with_stray_alpha(region, opacity):
    alpha = np.full(SHAPE, 255)
    alpha[region] = opacity
    assert painted.read(make_layer(0, alpha)).getextrema() == (0, 0)


@pytest.mark.parametrize("name", MASKS)
def test_read_returns_alpha_of_painted_layer_or_cutout(name):
    alpha = MASKS[name]
    black_with_white_fringe = 255 - alpha
    for colors in 0, 90, 255, np.array([[[0, 0, 128]]]), 255 * PLAIN, black_with_white_fringe:
        assert np.array_equal(painted.read(make_layer(colors, alpha)), alpha)


@pytest.mark.parametrize(
    "dtype", ["u1", "i1", "u2", "i2", "i4", "u4", "i8", "u8", ">i4", "f2", "?"]
)
def test_read_scales_array_of_any_dtype(dtype):
    maximum = np.iinfo(dtype).max if np.dtype(dtype).kind in "iu" else 1
    for white in [level for level in (1, 255, 65535) if level <= maximum]:
        values = (white * (SPOT > 0)).astype(dtype)
        assert np.array_equal(painted.read(values[::-1]), SPOT[::-1])
        if values.dtype.isnative:
            assert np.array_equal(painted.read(torch.from_numpy(values)[None]), SPOT)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(("dtype", "white"), [("u1", 1), ("u2", 1), ("u2", 255)])
def test_read_scales_file_with_small_integer_range(tmp_path, suffix, dtype, white):
    image = Image.fromarray((white * (SPOT > 0)).astype(dtype))
    image.save(path := tmp_path / f"mask{suffix}")
    assert np.array_equal(painted.read(path), SPOT) and np.array_equal(painted.read(image), SPOT)
    assert not image.info


def test_read_keeps_faint_mask_faint_when_called_again():
    faint = painted.fit(painted.read(SPOT / 255**2), SHAPE[::-1])
    assert painted.read(faint).getextrema() == (0, 1)


@pytest.mark.parametrize("value", [-1, 3, 70_000])
def test_read_rejects_integers_of_unknown_scale(value):
    with pytest.raises(TrGANError, match=f"integer mask.*{value:,}"):
        painted.read(np.where(SPOT, value, 0))
