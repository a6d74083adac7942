"""Generating and reading test clips, and a fixture that edits them."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from trgan import images, video
from trgan.studio.storage import EXAMPLES

ENCODER_OPTIONS = {"libx264": {"crf": "4"}, "libx265": {"x265-params": "log-level=none"}}


def scene(name="meadow", size=(144, 64)):
    return np.asarray(images.thumbnail(EXAMPLES[name], size))


def pan(image, width=96, count=9):
    """Return `count` crops that pan across `image` in steps of whole chroma samples."""
    step = (image.shape[1] - width) // (count - 1) // 2 * 2
    return [image[:, index * step : index * step + width] for index in range(count)]


def write(
    path,
    rgb_frames,
    rate=8,
    codec="libx264",
    pixel_format="yuv420p",
    times=None,
    audio_codec=None,
    tags=(1, 1, 1, 1),
    rotation=None,
    metadata=(),
    container_options=None,
    sample_aspect_ratio=None,
):
    """`times` are in milliseconds. `tags` are the matrix, primaries, curve and range."""
    with av.open(str(path), "w", container_options=container_options) as file:
        file.metadata.update(metadata)
        stream = file.add_stream(codec, rate, ENCODER_OPTIONS.get(codec, {}))
        encoder = stream.codec_context
        (encoder.height, encoder.width, channel_count), encoder.pix_fmt = (
            rgb_frames[0].shape,
            pixel_format,
        )
        encoder.colorspace, encoder.color_primaries, encoder.color_trc, encoder.color_range = tags
        encoder.time_base = Fraction(1, 1000) if times else Fraction(1, rate)
        if sample_aspect_ratio:
            encoder.sample_aspect_ratio = sample_aspect_ratio
        if rotation:
            stream.set_display_rotation(rotation[0], hflip=rotation[1])
        audio = audio_codec and file.add_stream(audio_codec, 48_000, layout="mono")
        for number, image in enumerate(rgb_frames):
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(image), "rgba" if channel_count == 4 else "rgb24"
            ).reformat(
                format=pixel_format,
                dst_colorspace="ITU709" if tags[0] == 1 else "ITU601",
                dst_color_range=tags[3] or 1,
            )
            frame.pts, frame.time_base = times[number] if times else number, encoder.time_base
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
        if audio:
            tone = 0.3 * np.sin(np.arange(48_000 * len(rgb_frames) // rate, dtype="f4") / 20)
            frame = av.AudioFrame.from_ndarray(tone[None], "flt", "mono")
            frame.sample_rate, frame.pts = 48_000, 0
            file.mux([*audio.encode(frame), *audio.encode()])
    return path


def insert_clean_aperture(path, width, height, x_offset, y_offset):
    """Add a `clap` box to a MOV file whose `moov` box is last."""
    data = bytearray(Path(path).read_bytes())
    box = struct.pack(">I4s8i", 40, b"clap", width, 1, height, 1, x_offset, 1, y_offset, 1)
    position = data.rindex(b"moov")
    for box_type in b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1":
        position = data.index(box_type, position)
        size = int.from_bytes(data[position - 4 : position])
        data[position - 4 : position] = (size + len(box)).to_bytes(4)
    position = data.index(b"avcC", position) - 4
    Path(path).write_bytes(data[:position] + box + data[position:])


def decode_frames(path):
    with av.open(str(path)) as file:
        return list(file.decode(video=0))


def read(path):
    """Return RGB levels (frames, height, width, 3) in stored orientation."""
    options = {"format": "gbrpf32le", "interpolation": "BICUBIC"}
    return 255 * np.stack([frame.to_ndarray(**options) for frame in decode_frames(path)])


def read_audio(path):
    with av.open(str(path)) as file:
        return np.hstack([frame.to_ndarray()[0] for frame in file.decode(audio=0)])


@pytest.fixture
def edit_clip(model, tmp_path, monkeypatch):
    """Return a function that edits a clip toward a bright color, in a temporary directory."""
    monkeypatch.chdir(tmp_path)
    direction = model.look(Image.new("RGB", (32, 32), (230, 190, 150)))

    def edit_clip(source, output="out.mp4", strength=1, **options):
        video.edit(model, source, direction, output, strength, quality=100, **options)
        return output

    return edit_clip
