"""Color accuracy, temporal stability and error handling of `video.edit`."""

import gc
import sys
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from light_support import PLAIN, clip, hlg, pq
from PIL import Image
from test_cli import PAIR, run, tree  # noqa: F401
from test_full_disk import files_up_to
from video_support import decode_frames, pan, read, read_audio, scene, write

from trgan import TrGAN, TrGANError, animation, images, video
from trgan.direction import Change
from trgan.direction.effects import Effect
from trgan.images.spaces import Space
from trgan.images.video import to_picture
from trgan.networks import filters
from trgan.render import upsampling
from trgan.video import shots, tracking, writing
from trgan.video.frames import Frame
from trgan.video.reading import open_clip
from trgan.video.signal import Signal

PAN = pan(scene())


@pytest.fixture(scope="module")
def landscape():
    return TrGAN.from_pretrained("landscape")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def warm(model):
    before = scene(size=(96, 96))
    after = (255 * (before / 255) ** (0.7, 1, 1.4)).astype(np.uint8)
    return model.direction(Image.fromarray(before), Image.fromarray(after))


@pytest.fixture
def edit(model, warm):
    def edit(source, target="out.mp4", strength=1, **options):
        edit.notes = video.edit(model, source, warm, target, strength, quality=100, **options)
        return target

    return edit


def edit_images(model, direction, rgb_frames):
    return np.stack([model.edit(Image.fromarray(x), direction) for x in rgb_frames])


def measure_error(first, second):
    """Return the mean absolute difference of 4×4 block means, which excludes codec noise."""
    difference = np.asarray(first, float) - second
    *_, height, width, _ = difference.shape
    blocks = difference[..., : height // 4 * 4, : width // 4 * 4, :]
    return np.abs(blocks.reshape(-1, 4, width // 4, 4, 3).mean((1, 3))).mean()


def read_color_tags(path):
    first = decode_frames(path)[0]
    return first.colorspace, first.color_primaries, first.color_trc, first.color_range


def test_edit_applies_effects_as_on_photo(model, warm):
    effects = (
        Effect("vignette", (0,), torch.full((6,), -0.1)),
        Effect("clarity", (0.05,), torch.ones(1)),
    )
    finished = warm + replace(warm, parts={frozenset(): Change(0 * warm.codes, effects=effects)})
    video.edit(model, write("a.mp4", PAN[:2]), finished, "out.mp4", quality=100)
    result = read("out.mp4")
    assert (
        measure_error(result, edit_images(model, finished, PAN[:2]))
        < 2
        < measure_error(result, edit_images(model, warm, PAN[:2])) / 5
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mov", {"tags": (6, 6, 6, 1)}),
        ("a.mp4", {"tags": (2, 2, 2, 0)}),
        ("a.mp4", {"tags": (1, 1, 13, 2)}),
        ("a.mkv", {"codec": "ffv1", "pixel_format": "yuv422p10le"}),
        ("a.ts", {}),
    ],
)
def test_edit_matches_photo_grade_for_each_encoding(model, warm, edit, name, options):
    result = edit(source := write(name, PAN[:3], **options))
    assert (
        measure_error(read(result), edit_images(model, warm, PAN[:3]))
        < 1.5
        < measure_error(read(result), PAN[:3]) / 5
    )
    assert read_color_tags(result) == read_color_tags(source) and edit.notes == []
    assert decode_frames(result)[0].time == 0
    assert (
        decode_frames(result)[0].format.components[0].bits
        == decode_frames(source)[0].format.components[0].bits
    )


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (33, 17), (600, 4)])
@pytest.mark.parametrize("pixels", ["rgba", "gray"])
def test_edit_accepts_unusual_sizes_and_pixel_formats(model, size, pixels):
    source = write(
        "a.mov", [scene(size=size)] * 3, codec="png", pixel_format=pixels, tags=(0, 2, 2, 2)
    )
    lighter = model.direction_from_codes(
        0.1 * torch.ones_like(model.encode(Image.new("L", (9, 9))))
    )
    notes = video.edit(model, source, lighter * 0.001, "out.mp4", quality=100)
    assert np.abs((read("out.mp4") - read(source)) @ (0.2126, 0.7152, 0.0722)).mean() < 2
    assert notes == []  # an opaque alpha channel needs no alpha codec


@pytest.mark.parametrize("target", ["out.mp4", "out.mov", "out.mkv"])
def test_edit_preserves_variable_frame_rate_and_audio(edit, target):
    times = [0, 100, 130, 400, 500, 520, 800, 900, 1000]
    edit(write("a.mp4", PAN, times=times, audio_codec="aac"), target)
    assert [round(1000 * frame.time) for frame in decode_frames(target)] == times
    actual, original = read_audio(target), read_audio("a.mp4")
    assert np.array_equal(actual[:48_000], original[:48_000])


def test_edit_transcodes_audio_unsupported_in_mp4(edit):
    actual = read_audio(edit(write("a.avi", PAN, codec="mpeg4", audio_codec="pcm_f32le")))
    assert np.abs(actual[:48_000] - read_audio("a.avi")[:48_000]).mean() < 0.01
    assert [frame.time for frame in decode_frames("out.mp4")] == [index / 8 for index in range(9)]


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, 0), (-90, 0), (180, 0), (0, 1), (90, 1)])
def test_edit_preserves_rotation_and_orients_mask(model, warm, edit, degrees, mirrored):
    def orient_frames(rgb_frames):
        return np.rot90(rgb_frames, degrees // 90, (1, 2))[:, :, :: -1 if mirrored else 1]

    source = write("a.mp4", PAN[:2], rotation=(degrees, mirrored))
    corner = np.zeros(orient_frames(PAN).shape[1:3], np.uint8)
    corner[:32, :32] = 255
    result = edit(source, mask=Image.fromarray(corner))
    expected = np.where(
        corner[..., None], orient_frames(edit_images(model, warm, PAN[:2])), orient_frames(PAN[:2])
    )
    assert measure_error(orient_frames(read(result)), expected) < 1.5
    matrices = [
        bytes(decode_frames(path)[0].side_data["DISPLAYMATRIX"]) for path in (source, result)
    ]
    assert matrices[0] == matrices[1]


@pytest.mark.parametrize(("curve", "code"), [(pq, 16), (hlg, 18)])
def test_edit_preserves_hdr_and_matches_sdr_grade(model, warm, edit, curve, code):
    (result, _) = decode_frames(edit(clip("a.mkv", curve, code)))
    assert read_color_tags("out.mp4") == (9, 9, code, 1) and result.format.name == "yuv420p10le"
    assert (
        measure_error(
            to_picture(result), edit_images(model, warm, [(255 * PLAIN).round().astype("u1")])
        )
        < 2.5
    )


@pytest.mark.parametrize("space", [Space.coded(9, 16), Space.coded(9, 18), Space.coded(12, 1)])
def test_native_delta_preserves_out_of_gamut_colors_if_unedited(space):
    signal = Signal(space, 9, False, 10)
    native = 255 * torch.rand(50, 3, 50, generator=torch.Generator().manual_seed(0))
    srgb = signal.to_srgb(native)
    assert signal.compute_native_delta(native, srgb, srgb).abs().mean() < 0.02
    gray = 0.1 * srgb.mean(1, keepdim=True).expand_as(srgb)
    dimmed = signal.to_srgb(native + signal.compute_native_delta(native, srgb, gray))
    assert (dimmed - gray).abs().mean() < 0.5


def measure_drift(rgb_frames, step):
    """Return the largest color change from the first frame, in the area common to all frames."""
    width = rgb_frames[0].shape[1] - step * (len(rgb_frames) - 1)
    overlaps = [x[:, -width - index * step :][:, :width] for index, x in enumerate(rgb_frames)]
    return max(measure_error(overlaps[0], x) for x in overlaps)


def test_edit_reduces_color_drift_during_pan(landscape):
    sunset, rgb_frames = landscape.directions["sunset"], pan(scene("peaks", (320, 128)), 208, 9)
    assert video.edit(landscape, write("a.mp4", rgb_frames), sunset, "out.mp4") == [video.SKY_NOTE]
    per_frame, result = edit_images(landscape, sunset.without_sky(), rgb_frames), read("out.mp4")
    assert measure_drift(result, 14) < 0.6 * measure_drift(per_frame, 14)
    assert measure_error(result, per_frame) < 0.25 * measure_error(rgb_frames, per_frame)


def test_edit_resets_statistics_at_cut(model):
    dark, rgb_frames = model.look(Image.fromarray(scene("sunset"))), pan(scene("stream"))[:3]
    video.edit(model, write("a.mp4", PAN[:5] + rgb_frames), dark, "both.mp4", quality=100)
    video.edit(model, write("b.mp4", rgb_frames), dark, "second.mp4", quality=100)
    assert measure_error(read("both.mp4")[5:], read("second.mp4")) < 1


def test_shot_detection_ignores_flash_fade_and_fast_pan(model):
    slow, fast = pan(scene(size=(400, 64)), 96, 70)[:6], pan(scene(size=(400, 64)), 96, 26)[2:9]
    slow[3] = (1.4 * slow[3]).clip(0, 255).astype(np.uint8)
    fade = [(gain * fast[-1]).astype(np.uint8) for gain in np.linspace(0.9, 0.1, 9)]
    with open_clip(write("a.mp4", slow + fast + fade + pan(scene("peaks"))), None) as source:
        results = shots.find(source.tracks[0].read_frames(), model.analyse, 4)
        assert [shot.length for shot in results] == [22, 9]


def test_edit_bounds_frames_in_memory(model, monkeypatch):
    frame_counts, write_frame = [], writing.Writer.write_frame

    def spy_write_frame(writer, stream_index, frame):
        if frame.video_frame.time % 4 == 0:
            frame_counts.append(sum(type(x) is Frame for x in gc.get_objects()))
        write_frame(writer, stream_index, frame)

    monkeypatch.setattr(writing.Writer, "write_frame", spy_write_frame)
    video.edit(model, write("a.mp4", PAN[:1] * 66), model.look(Image.fromarray(PAN[8])), "out.mp4")
    assert len(frame_counts) == 3 and max(frame_counts) <= 16


@pytest.mark.parametrize("keep_gps", [False, True])
def test_edit_keeps_location_only_with_keep_gps(edit, keep_gps):
    metadata = {"creation_time": "2020-01-02T03:04:05.000000Z", "location": "+43.4672+011.8851/"}
    with av.open(edit(write("a.mp4", PAN[:1], metadata=metadata), keep_gps=keep_gps)) as result:
        assert result.metadata["creation_time"] == metadata["creation_time"]
        assert result.metadata.get("location") == (metadata["location"] if keep_gps else None)


def test_edit_rejects_invalid_input_without_writing(edit):
    content = Path(write("a.mkv", PAN * 2)).read_bytes()
    Path("cut.mkv").write_bytes(content[: len(content) // 2])
    animation.save([Image.fromarray(x) for x in PAN], "cut.mp4")  # with its index index the front
    Path("cut.mp4").write_bytes(Path("cut.mp4").read_bytes()[:-5])
    Path("text.mp4").write_text("Not results")
    Path("list.mp4").write_text("ffconcat version 1.0\nfile a.mkv\n")
    before = tree()
    reasons = {"cut.mkv": "cut short", "text.mp4": "not a clip", "list.mp4": "not a clip"}
    for name, reason in (reasons | {"cut.mp4": "cut short", "absent.mp4": "No such file"}).items():
        with pytest.raises(TrGANError, match=f"{name}.*{reason}"):
            edit(name)
    with pytest.raises(TrGANError, match="the clip itself"):
        edit("a.mkv", "./a.mkv", overwrite=True)
    with pytest.raises(TrGANError, match=r"not the shape of a\.mkv"):
        edit("a.mkv", mask=Image.new("L", (64, 96)))
    with pytest.raises(TrGANError, match=r"a\.mkv is a clip"):
        images.load("a.mkv")
    assert tree() == before


@pytest.mark.parametrize("target", ["out.mp4", "out.mkv"])
def test_edit_keeps_existing_output_on_full_disk(edit, target):
    size, before = Path(edit(write("a.mp4", PAN, audio_codec="aac"), target)).stat().st_size, tree()
    for size_limit in 0, size // 2, size - 1:
        with files_up_to(size_limit), pytest.raises(TrGANError, match=f"Cannot write {target}"):
            edit("a.mp4", target, overwrite=True)
        assert tree() == before


def test_apply_affine_maps_matches_rgb_shader():
    maps = 0.05 * torch.randn(3, 4, 2, 2, generator=torch.Generator().manual_seed(0))
    with open_clip(write("a.mp4", PAN[:1] * 2, rotation=(90, 1)), None) as source:
        fast, reference = source.tracks[0].read_frames()
    shader = upsampling.shader(maps, reference.size)
    fast.apply_affine_maps(maps)
    reference.apply_shader(lambda tile, colors: shader(tile, colors) - 0.5)
    assert (
        np.abs(
            fast.video_frame.to_ndarray() - reference.video_frame.to_ndarray().astype(int)
        ).mean()
        < 0.3
    )


def test_propagate_maps_leaves_no_trail_behind_moving_object():
    """The edit brightens only a square that moves across a background of similar colors."""
    background, foreground, offsets = (
        scene("stream", (192, 128)),
        scene("peaks", (40, 40)),
        range(20, 120, 6),
    )
    rgb_frames = np.repeat(background[None], len(offsets), 0)
    expected = torch.zeros(len(offsets), 3, 128, 192)
    for index, left in enumerate(offsets):
        rgb_frames[index, 44:84, left : left + 40], expected[index, :, 44:84, left : left + 40] = (
            foreground,
            0.2,
        )
    with open_clip(write("a.mp4", rgb_frames), None) as source:
        results = tracking.propagate_maps(
            source.tracks[0].read_frames(), lambda x: expected[round(8 * x.video_frame.time)], 16
        )
        frame, maps = list(results)[8]
        shift = filters.through(maps(), frame.small(999))[:, 50:78]
    assert shift[..., 76:100].mean() > 0.18 and shift[..., 20:60].abs().mean() < 0.02


def test_propagate_maps_leaves_no_seam_at_keyframe_border():
    """During a pan, each keyframe's shift exceeds the previous one by 0.1."""
    with open_clip(write("a.mp4", pan(scene("stream", (288, 128)), 192)), None) as source:
        results = tracking.propagate_maps(
            source.tracks[0].read_frames(),
            lambda x: torch.full((3, 8, 8), 0.2 * x.video_frame.time),
            4,
        )
        for frame, maps in results:
            columns = filters.through(maps(), frame.small(999)).mean((0, 1))
            assert (columns[4:] - columns[:-4]).abs().max() < 0.02


def test_cli_removes_partial_output_on_interrupt(run, monkeypatch):
    def write_and_interrupt(writer, stream_index, frame, write=writing.Writer.write_frame):
        write(writer, stream_index, frame)
        if frame.video_frame.time > 0.5:
            raise KeyboardInterrupt

    write("a.mp4", PAN, audio_codec="aac")
    before = tree()
    monkeypatch.setattr(writing.Writer, "write_frame", write_and_interrupt)
    assert run(f"edit a.mp4 {PAIR} -o out.mp4") == 130 and tree() == before


def test_cli_edits_directory_and_skips_clips_on_rerun(run, monkeypatch):
    Path("in").mkdir()
    for name in "12:30.mkv", "b.avi", "live.mov":
        write(Path("in", name), PAN[:2])
    Image.fromarray(PAN[0]).save("in/live.png")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    line = f"edit in {PAIR} --size 49 --format jpg -o out"
    assert run(line) == 0 and "Editing b.avi" in run.err and "same name: 1 (.mov)" in run.err
    assert set(tree("out")) == {"12:30.mkv", "b.mp4", "live.jpg"}
    assert read("out/b.mp4").shape == (2, 32, 48, 3)
    assert run(line) == 0 and "0 written, 3 already there" in run.err
    Path("out/live.jpg").unlink()
    assert run(line, "--quality", "50") == 1 and "another change" in run.err
