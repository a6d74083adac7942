"""Black bars are excluded from the edit, and dark content is not."""

import numpy as np
import pytest
from video_support import edit_clip, pan, read, scene, write  # noqa: F401

from trgan.video.reading import open_clip

FRAMES = np.stack(pan(scene(), count=3))


def add_bars(frames, left, top, right, bottom):
    return np.pad(frames, [(0, 0), (top, bottom), (left, right), (0, 0)])


def detect_viewports(path):
    with open_clip(path) as clip:
        return [frame.viewports[0] for frame in clip.tracks[0].read_frames()]


@pytest.mark.parametrize(
    ("margins", "rotation"),
    [((0, 15, 0, 15), None), ((120, 0, 120, 0), None), ((8, 8, 4, 16), (90, 1))],
)
def test_edit_keeps_bars_black_and_matches_unpadded_clip(edit_clip, margins, rotation):
    left, top, _, _ = margins
    actual = read(edit_clip(write("a.mp4", add_bars(FRAMES, *margins), rotation=rotation)))
    expected = read(edit_clip(write("b.mp4", FRAMES, rotation=rotation), "unpadded.mp4"))
    assert np.abs(expected - FRAMES).mean() > 20
    assert np.abs(actual[:, top : top + 64, left : left + 96] - expected).mean() < 5
    is_bar = add_bars(np.ones_like(FRAMES), *margins)[..., 0] == 0
    assert np.abs(actual[is_bar] @ (0.2126, 0.7152, 0.0722)).mean() < 1


@pytest.mark.parametrize("seed", range(6))
def test_detection_finds_random_bars_through_fade_and_subtitle(tmp_path, seed):
    left, top, right, bottom = np.random.default_rng(seed).integers(3, 15, 4) * 2
    gains = np.array([0, 0.02, 1, 1, 1, 1, 0.5, 0])[:, None, None, None]
    frames = add_bars((gains * FRAMES[0]).astype(np.uint8), left, top, right, bottom)
    frames[3:5, -4:-1, 40:80:2] = 255
    expected = (left, top, left + 96, top + 64)
    assert detect_viewports(write(tmp_path / "a.mp4", frames)) == [expected] * 8


def test_detection_follows_change_of_aspect_ratio(tmp_path):
    frames = np.concatenate([FRAMES, add_bars(FRAMES[:, 12:-12], 0, 12, 0, 12), FRAMES])
    full, letterbox = [(0, 0, 96, 64)] * 3, [(0, 12, 96, 52)] * 3
    assert detect_viewports(write(tmp_path / "a.mp4", frames)) == full + letterbox + full


def test_detection_mirrors_bar_if_adjacent_content_is_black(tmp_path):
    frames = FRAMES.copy()
    frames[:, 20:] = frames[:, 20:] * np.linspace(1, -0.5, 44).clip(0)[:, None, None]
    path = write(tmp_path / "a.mp4", add_bars(frames, 0, 12, 0, 12))
    assert detect_viewports(path) == [(0, 12, 96, 76)] * 3


def test_detection_ignores_black_sky_above_uneven_skyline(tmp_path):
    frames = FRAMES.copy()
    for x, height in enumerate(np.random.default_rng(0).integers(10, 40, 12)):
        frames[:, :height, 8 * x : 8 * x + 8] = 0
    assert detect_viewports(write(tmp_path / "a.mp4", frames)) == [(0, 0, 96, 64)] * 3
