"""`trgan edit` selects an output format that stores the whole input, and writes every frame."""

import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageSequence
from video_support import decode_frames, pan, scene, write

from trgan import images
from trgan.cli import main
from trgan.images import colour

FRAMES = pan(scene(size=(72, 32)), 48, 3)
RGBA_FRAMES = [np.dstack([frame, np.full(frame.shape[:2], 100, np.uint8)]) for frame in FRAMES]


@pytest.fixture
def run_edit(model, tmp_path, monkeypatch):
    """Return a function that runs `trgan edit`, by default with a LUT that inverts colors."""
    monkeypatch.chdir(tmp_path)
    model.directions["warm"] = model.look(Image.new("RGB", (32, 32), (230, 190, 150)))
    model.save_pretrained("model")
    Path("invert.cube").write_text("LUT_1D_SIZE 2\n1 1 1\n0 0 0\n")
    Path("in").mkdir()

    def run_edit(source="in", output="out", direction="invert.cube"):
        return main(["edit", source, "--direction", direction, "--model", "model", "-o", output])

    return run_edit


def read_frames(path):
    """Return (RGBA levels, duration) for each frame."""
    with Image.open(path) as image:
        return [
            (np.asarray(frame.convert("RGBA"), int), frame.info.get("duration"))
            for frame in ImageSequence.Iterator(image)
        ]


def write_animation(path, frames, **options):
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, **options)


def test_directory_run_keeps_alpha_of_clip_and_heic(run_edit, capsys):
    write("in/alpha.webm", RGBA_FRAMES, codec="libvpx-vp9", pixel_format="yuva420p")
    write("in/opaque.webm", FRAMES, codec="libvpx")
    images.save(Image.fromarray(RGBA_FRAMES[0]), "in/cutout.heic")
    assert run_edit() == 0
    assert {path.name for path in Path("out").iterdir()} == {
        "alpha.mkv",
        "opaque.mp4",
        "cutout.heic",
    }
    alpha = decode_frames("out/alpha.mkv")[0].to_ndarray(format="rgba")[..., 3]
    assert alpha.mean() == pytest.approx(100, abs=2)
    assert run_edit() == 0 and "3 already there" in capsys.readouterr().err


def test_edit_keeps_bitmap_subtitles_or_names_them(run_edit, capsys):
    payload = bytes.fromhex("0f8000010000")  # a DVB end-of-display segment
    with av.open(write("silent.ts", FRAMES)) as source, av.open("in/a.ts", "w") as file:
        video_stream = file.add_stream_from_template(source.streams.video[0])
        cue = av.Packet(payload)
        cue.stream, cue.time_base = file.add_mux_stream("dvb_subtitle"), Fraction(1, 1000)
        cue.pts = cue.dts = 300
        for packet in source.demux():
            if packet.size:
                packet.stream = video_stream
                file.mux(packet)
        file.mux(cue)
    assert run_edit("in/a.ts", "a.mp4") == 1 and not Path("a.mp4").exists()
    assert "bitmap subtitles" in capsys.readouterr().err
    assert run_edit() == 0
    with av.open("out/a.mkv") as output:
        assert payload in b"".join(map(bytes, output.demux(subtitles=0)))


@pytest.mark.parametrize(
    ("source", "output", "frames"),
    [
        ("a.gif", "a.png", FRAMES),
        ("a.png", "a.png", RGBA_FRAMES),
        ("a.webp", "a.webp", RGBA_FRAMES),
        ("a.avif", "a.avif", FRAMES),
    ],
)
def test_edit_keeps_frames_and_timing_of_animation(run_edit, capsys, source, output, frames):
    write_animation(f"in/{source}", frames, duration=[40, 80, 120], loop=0)
    assert run_edit() == 0 and not capsys.readouterr().err
    actual = read_frames(f"out/{output}")
    assert [duration for _, duration in actual] == [40, 80, 120]
    for (edited, _), (original, _) in zip(actual, read_frames(f"in/{source}"), strict=True):
        assert np.abs(edited[..., :3] - (255 - original[..., :3])).mean() < 5
        assert np.array_equal(edited[..., 3], original[..., 3])
    assert run_edit() == 0 and "1 already there" in capsys.readouterr().err


def test_edit_changes_animation_without_video_extra(run_edit, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    for name in "sequences", "shots", "frames", "signal":
        monkeypatch.delitem(sys.modules, f"trgan.video.{name}", raising=False)
        monkeypatch.delattr(f"trgan.video.{name}", raising=False)
    write_animation("a.gif", FRAMES)  # without a loop count, so it plays once
    assert run_edit("a.gif", "a.png", "warm") == 0
    for (edited, _), original in zip(read_frames("a.png"), FRAMES, strict=True):
        assert np.abs(edited[..., :3] - original).mean() > 10
    with Image.open("a.png") as image:
        assert image.info["loop"] == 1


def test_edit_keeps_pages_of_tiff_without_thumbnail(run_edit):
    pages, profile = [FRAMES[0], FRAMES[1][:20, :30]], colour.make_profile("Display P3")
    with tifffile.TiffWriter("in/a.tif") as file:
        file.write(pages[0], iccprofile=profile, extratags=[(315, "s", 0, "Ann", True)])
        file.write(pages[0][::4, ::4], subfiletype=1)
        file.write(pages[1])
    assert run_edit() == 0
    with tifffile.TiffFile("out/a.tif") as file:
        assert [page.shape for page in file.pages] == [page.shape for page in pages]
        assert [page.iccprofile for page in file.pages] == [profile, None]
        assert file.pages[0].tags["Artist"].value == "Ann"
        assert np.abs(file.pages[1].asarray() - (255 - pages[1].astype(int))).max() <= 1
