"""Rebasing a grade from a RAW development onto the camera's rendering."""

import numpy as np
import pytest
import torch
from PIL import Image
from raw_support import to_sensor_values, write_dng

from benchmarks import looks
from trgan import images
from trgan.render.grading.camera_rendering import rebase_palette
from trgan.render.grading.palette import Palette
from trgan.studio.storage import EXAMPLES

FLAT = 0.8 * looks.to_array(images.thumbnail(EXAMPLES["peaks"], (150, 100)))
COLORS = torch.from_numpy(FLAT[::10, ::10].reshape(-1, 3)).float()
PREVIEW_SETTINGS_DIGEST = 50969, "B", 16, bytes(16)


def render_like_camera(levels):
    return 1 - (1 - levels**1.3) ** 2.2


def rebase_colors(directory, export_colors, preview=None, **options):
    preview = preview if preview is None else np.asarray(looks.to_image(preview))
    path = write_dng(directory / "a.dng", to_sensor_values(FLAT), preview=preview, **options)
    palette = Palette(COLORS, export_colors, torch.ones(len(COLORS)))
    rebased = rebase_palette(palette, images.reduced(path, 2048))
    return rebased and rebased.before


def test_rebase_palette_follows_embedded_preview(tmp_path):
    actual = rebase_colors(tmp_path, COLORS, render_like_camera(FLAT))
    assert (actual - render_like_camera(COLORS)).abs().mean() < 1.5 / 255


def test_rebase_palette_keeps_chroma_with_monochrome_preview(tmp_path):
    actual = rebase_colors(tmp_path, COLORS, render_like_camera(FLAT @ looks.LUMA).repeat(3, 2))
    assert (actual.diff() - COLORS.diff()).abs().mean() < 1 / 255


@pytest.mark.parametrize(
    "options",
    [{}, {"preview": 0 * FLAT}, {"preview": FLAT**2, "ifd0_tags": [PREVIEW_SETTINGS_DIGEST]}],
    ids=["missing", "blank", "edited"],
)
def test_rebase_palette_estimates_tone_curve_without_usable_preview(tmp_path, options):
    expected = render_like_camera(COLORS)
    actual = rebase_colors(tmp_path, expected, **options)
    assert (actual - expected).abs().mean() < 0.25 * (COLORS - expected).abs().mean()


def test_rebase_palette_returns_none_without_raw_source_or_tone_curve(tmp_path):
    assert rebase_colors(tmp_path, 0.9 * COLORS) is None
    palette = Palette(COLORS, render_like_camera(COLORS), torch.ones(len(COLORS)))
    assert rebase_palette(palette, Image.new("RGB", (8, 8))) is None
