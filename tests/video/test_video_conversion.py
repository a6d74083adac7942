"""Container crops, interlacing, changes of frame size, and alpha."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from video_support import decode_frames, edit_clip, insert_clean_aperture, pan, read, scene, write  # noqa: F401

from trgan import TrGANError, video
from trgan.video.reading import has_alpha_channel

FRAMES = pan(scene(), count=2)
FIELD_COLORS = np.array([(200, 40, 40), (40, 40, 200)], np.uint8)


@pytest.mark.parametrize(("left", "top", "width", "height"), [(0, 16, 96, 32), (6, 2, 70, 50)])
def test_edit_applies_container_crop(edit_clip, left, top, width, height):
    offsets = left + width // 2 - 48, top + height // 2 - 32
    insert_clean_aperture(write("a.mov", FRAMES), width, height, *offsets)
    actual = read(edit_clip("a.mov", strength=0))
    assert np.abs(actual - read("a.mov")[:, top : top + height, left : left + width]).mean() < 3
    with av.open("out.mp4") as output:
        assert "frame_cropping" not in output.streams.video[0].codec_context.coded_side_data


def write_interlaced(path, pixel_format, field_order="tff"):
    """Write three frames whose top field is red and whose bottom field is blue."""
    image = np.tile(FIELD_COLORS[:, None], (32, 96, 1))
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 25, {"crf": "4", "flags": "+ildct"})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = 96, 64, pixel_format
        graph = av.filter.Graph()
        graph.link_nodes(
            graph.add_buffer(width=96, height=64, format="rgb24", time_base=Fraction(1, 25)),
            graph.add("setfield", field_order),
            graph.add("scale", "interl=1"),
            graph.add("format", pixel_format),
            graph.add("buffersink"),
        ).configure()
        for index in range(3):
            frame = av.VideoFrame.from_ndarray(image)
            frame.pts = index
            graph.vpush(frame)
            file.mux(stream.encode(graph.vpull()))
        file.mux(stream.encode())
    return path


def measure_field_chroma(path):
    """Return the mean Cb of the top field and of the bottom field."""
    plane = decode_frames(path)[1].planes[1]
    samples = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width]
    return np.array([samples[0::2].mean(), samples[1::2].mean()])


@pytest.mark.parametrize(("pixel_format", "order"), [("yuv422p", "tff"), ("yuv420p", "bff")])
def test_edit_keeps_chroma_and_order_of_fields(edit_clip, pixel_format, order):
    source = write_interlaced("a.mkv", pixel_format, order)
    output = edit_clip(source, "out.mkv", strength=0.01)
    assert np.abs(measure_field_chroma(output) - measure_field_chroma(source)).max() < 3
    assert [frame.interlaced_frame for frame in decode_frames(output)] == [True] * 3
    with av.open(output) as file:
        assert (
            file.streams.video[0].codec_context.field_order in {"tff": (2, 4), "bff": (3, 5)}[order]
        )


def test_edit_grades_each_field_separately(edit_clip, model):
    before = scene(size=(96, 96))
    after = (255 * (before / 255) ** (0.7, 1, 1.4)).astype(np.uint8)
    grade = model.direction(Image.fromarray(before), Image.fromarray(after))
    video.edit(model, write_interlaced("a.mkv", "yuv420p"), grade, "out.mp4", quality=100)
    colors = [model.edit(Image.new("RGB", (8, 8), tuple(x)), grade) for x in FIELD_COLORS]
    full_range = np.array([color.convert("YCbCr").getpixel((4, 4))[1] for color in colors])
    expected = 128 + (full_range - 128) * 224 / 255
    assert np.abs(measure_field_chroma("out.mp4") - expected).max() < 3


@pytest.mark.parametrize(("pixel_format", "size"), [("yuv422p", 48), ("yuv422p10le", None)])
def test_edit_deinterlaces_if_fields_cannot_be_encoded(edit_clip, pixel_format, size):
    output = edit_clip(write_interlaced("a.mkv", pixel_format), strength=0, size=size)
    frames = decode_frames(output)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(6) / 50)
    assert not any(frame.interlaced_frame for frame in frames)
    with av.open(output) as file:
        assert file.duration == pytest.approx(120_000, abs=1000)


def concatenate_clips(*paths):
    Path("joined.ts").write_bytes(b"".join(Path(path).read_bytes() for path in paths))
    return "joined.ts"


@pytest.mark.parametrize(
    ("size", "sample_aspect_ratio", "expected_size"),
    [
        ((64, 96), 1, (42, 64)),
        ((64, 96), Fraction(9, 4), (42, 64)),
        ((96, 32), 1, (96, 32)),
        ((96, 64), Fraction(2, 3), (64, 64)),
    ],
)
def test_edit_pads_frames_of_another_aspect_ratio(
    edit_clip, size, sample_aspect_ratio, expected_size
):
    write("a.ts", FRAMES, sample_aspect_ratio=1)
    write("b.ts", [scene(size=size)] * 2, sample_aspect_ratio=sample_aspect_ratio)
    actual = read(edit_clip(concatenate_clips("a.ts", "b.ts")))
    assert actual.shape == (4, 64, 96, 3)
    is_content = actual.mean(3) > 20
    sizes = [(mask.any(0).sum(), mask.any(1).sum()) for mask in is_content]
    assert sizes == [(96, 64)] * 2 + [expected_size] * 2


def test_edit_uses_largest_frame_size(edit_clip):
    source = concatenate_clips(write("a.ts", [scene(size=(48, 32))] * 2), write("b.ts", FRAMES))
    actual = read(edit_clip(source, strength=0))
    assert actual.shape == (4, 64, 96, 3)
    assert np.abs(actual[2:] - read("b.ts")).mean() < 4


@pytest.mark.parametrize(
    ("source", "codec", "pixel_format", "output"),
    [
        ("a.webm", "libvpx-vp9", "yuva420p", "out.mkv"),
        ("a.webm", "libvpx-vp9", "yuva420p", "out.mov"),
        ("a.mov", "png", "rgba", "out.mov"),
        ("a.mov", "prores_ks", "yuva444p10le", "out.mkv"),
    ],
)
def test_edit_preserves_alpha(edit_clip, source, codec, pixel_format, output):
    alpha = np.tile(np.linspace(-100, 355, 96).clip(0, 255).astype(np.uint8), (64, 1))
    rgba_frames = [np.dstack([FRAMES[0], np.full_like(alpha, 255)]), np.dstack([FRAMES[1], alpha])]
    write(source, rgba_frames, codec=codec, pixel_format=pixel_format)
    assert has_alpha_channel(Path(source))
    for strength in 0, 1:
        frames = decode_frames(edit_clip(source, output, strength, overwrite=True))
        actual = frames[1].to_ndarray(format="rgba").astype(int)
        assert np.abs(actual[..., 3] - alpha).mean() < 1.5
        assert (np.abs(actual[..., :3] - FRAMES[1]).mean() > 10) == bool(strength)
    with pytest.raises(TrGANError, match=r"transparency.*\.mov or \.mkv"):
        edit_clip(source, "out.mp4")
    assert not Path("out.mp4").exists()
