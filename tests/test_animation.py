import sys
import weakref

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

from trgan import TrGANError, animation, cli

COLOURS = [(200, 40, 40), (40, 180, 60), (30, 60, 210), (240, 220, 90)]


def flat(size=(33, 21)):
    return [Image.new("RGB", size, colour) for colour in COLOURS]


def played(path):
    """Each frame's colour and milliseconds."""
    with Image.open(path) as image:
        return [
            (frame.convert("RGB").getpixel((0, 0)), frame.info["duration"])
            for frame in ImageSequence.Iterator(image)
        ]


def test_steps_go_evenly_from_the_subject_to_its_edit(model):
    direction = model.direction(*flat()[:2])
    photo, scene = model.analyse(model.generate(1)), model.scene(2)
    for subject, draw in [(photo, model.edit), (scene, model.generate)]:
        frames = animation.steps(model, subject, direction, 0.8, 3)
        wanted = [draw(subject, direction, strength) for strength in (0, 0.4, 0.8)]
        assert [frame.tobytes() for frame in frames] == [frame.tobytes() for frame in wanted]
        assert frames[0].tobytes() != frames[2].tobytes()


@pytest.mark.parametrize(("count", "message"), [(1, "at least 2"), (10**9, "over the limit")])
def test_too_few_and_too_many_steps_are_refused(model, count, message):
    with pytest.raises(TrGANError, match=message):
        animation.steps(model, model.scene(0), model.direction(*flat()[:2]), 1, count)


def test_a_sheet_keeps_order_and_transparency_and_fills_a_short_row():
    red, green, blue, _ = flat((4, 3))
    sheet = animation.grid([[red, green], [blue]])
    corners = [sheet.getpixel(at) for at in [(3, 2), (4, 0), (0, 3), (7, 5)]]
    assert sheet.size == (8, 6) and corners == [*COLOURS[:3], (255, 255, 255)]
    strip = animation.strip([red, Image.new("RGBA", (4, 3), (1, 2, 3, 100))])
    assert [strip.getpixel((x, 0)) for x in (0, 4)] == [(*COLOURS[0], 255), (1, 2, 3, 100)]


@pytest.mark.parametrize("suffix", [".gif", ".WEBP"])
def test_a_loop_has_the_colours_the_length_and_the_pauses(tmp_path, suffix):
    path = tmp_path / f"way{suffix}"
    animation.save(flat(), path, seconds=1, back=True)
    colours, durations = zip(*played(path), strict=True)
    assert np.abs(np.array(colours) - [COLOURS[i] for i in (0, 1, 2, 3, 2, 1)]).max() <= 4
    assert durations == (750, 250, 250, 750, 250, 250)


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".mp4"])
def test_animate_holds_only_a_few_frames_at_once(tmp_path, monkeypatch, suffix):
    drawn, alive = [], []

    def draw(model, subject, direction, strength):
        frame = Image.new("RGB", (16, 16), (round(255 * strength), 0, 0))
        drawn.append(weakref.ref(frame))
        alive.append(sum(frame() is not None for frame in drawn))
        return frame

    monkeypatch.setattr(animation, "draw", draw)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    line = f"animate --seed 0 --direction night --frames 60 --back -o {tmp_path}/a{suffix}"
    assert cli.main(line.split()) == 0 and len(drawn) >= 60 and max(alive) < 10


def test_a_gif_of_a_sky_has_no_bands(tmp_path):
    x, y = np.meshgrid(np.linspace(0, 255, 256), np.linspace(0, 255, 256))
    sky = Image.fromarray(np.stack([x, y, 255 - x / 2], -1).astype(np.uint8))
    animation.save([sky], tmp_path / "sky.gif")
    with Image.open(tmp_path / "sky.gif") as gif:
        error = np.asarray(gif.convert("RGB").reduce(4), float) - np.asarray(sky.reduce(4))
    assert np.abs(error).mean() < 1.5  # about 2.7 without dithering


@pytest.mark.parametrize("size", [(33, 21), (1, 1)])
def test_an_mp4_of_any_size_plays_the_right_colours(tmp_path, size):
    av = pytest.importorskip("av")
    animation.save(flat(size), tmp_path / "way.mp4", seconds=1)
    with av.open(str(tmp_path / "way.mp4")) as video:
        frames = list(video.decode(video=0))
    assert (frames[0].format.name, frames[0].colorspace) == ("yuv420p", 1)
    assert (frames[0].width, frames[0].height) == (size[0] + 1, size[1] + 1)
    assert [frame.time for frame in frames] == [i / 4 for i in range(8)]
    colours = np.array([frame.to_ndarray(format="rgb24")[0, 0] for frame in frames])
    assert np.abs(colours - np.array(COLOURS)[[0, 0, 0, 1, 2, 3, 3, 3]]).max() <= 5


@pytest.mark.parametrize(
    ("frames", "name", "seconds", "message"),
    [
        (flat(), "way.avi", 1, "must end in"),
        (flat(), "way.mp4", 1, r"trgan\[video\]"),
        (flat(), "way.gif", float("nan"), "cannot last"),
        ([], "way.gif", 1, "at least one frame"),
        (flat() + flat((2, 2)), "way.gif", 1, "one size"),
        (flat(), "taken.gif", 1, "already exists"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, monkeypatch, frames, name, seconds, message):
    monkeypatch.setitem(sys.modules, "av", None)
    (tmp_path / "taken.gif").write_text("mine")
    with pytest.raises(TrGANError, match=message):
        animation.save(frames, tmp_path / name, seconds=seconds)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
