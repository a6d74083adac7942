"""Truncated files are rejected."""

import random
from pathlib import Path

import av
import pytest
from video_support import pan, scene, write

from trgan import TrGANError
from trgan.video.reading import open_clip

FRAMES = pan(scene())


def count_frames(path):
    with open_clip(path) as clip:
        return len(list(clip.tracks[0].read_frames()))


def read_payloads(path):
    with av.open(str(path)) as file:
        return {bytes(packet) for packet in file.demux()}


@pytest.mark.parametrize(
    ("name", "codec", "audio_codec"),
    [
        ("a.avi", "mpeg4", "pcm_s16le"),
        ("a.mts", "libx264", "ac3"),
        ("a.ts", "libx264", None),
        ("a.mpg", "mpeg2video", "mp2"),
        ("a.mxf", "mpeg2video", None),
        ("a.wmv", "wmv2", None),
        ("a.flv", "libx264", None),
        ("a.ogv", "libvpx", None),
        ("a.mkv", "libx264", "aac"),
    ],
)
def test_open_clip_rejects_file_truncated_at_random_byte(tmp_path, name, codec, audio_codec):
    path = write(tmp_path / name, FRAMES, 25, codec, audio_codec=audio_codec)
    assert count_frames(path) == 9
    data = path.read_bytes()
    for size in random.Random(0).sample(range(len(data) // 2, len(data) * 19 // 20), 4):
        path.write_bytes(data[:size])
        with pytest.raises(TrGANError, match=f"{name}.* damaged"):
            count_frames(path)


def test_open_clip_rejects_avi_truncated_between_frames(tmp_path):
    data = write(tmp_path / "a.avi", FRAMES, codec="mpeg4").read_bytes()
    (tmp_path / "a.avi").write_bytes(data[: data.rindex(b"00dc", 0, data.rindex(b"idx1"))])
    with pytest.raises(TrGANError, match="truncated"):
        count_frames(tmp_path / "a.avi")


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg2video"])
def test_open_clip_rejects_transport_stream_truncated_inside_frame(tmp_path, codec):
    source = write(tmp_path / "a.ts", FRAMES, 25, codec)
    data, payloads, path = source.read_bytes(), read_payloads(source), Path(tmp_path, "cut.ts")
    tested_count = 0
    for size in random.Random(0).sample(range(188 * 5, len(data), 188), 12):
        path.write_bytes(data[:size])
        if not read_payloads(path) <= payloads:
            tested_count += 1
            with pytest.raises(TrGANError, match="damaged"):
                count_frames(path)
    assert tested_count > 2


def test_open_clip_rejects_transport_stream_ending_in_table(tmp_path):
    data = write(tmp_path / "a.ts", FRAMES).read_bytes()
    last_table = max(i for i in range(0, len(data), 188) if data[i + 1 : i + 3] == b"\x40\x00")
    (tmp_path / "a.ts").write_bytes(data[: last_table + 188])
    with pytest.raises(TrGANError, match="truncated"):
        count_frames(tmp_path / "a.ts")


@pytest.mark.parametrize(
    ("name", "codec", "container_options"),
    [
        ("a.flv", "libx264", None),
        ("a.mkv", "libx264", None),
        ("a.mkv", "libx264", {"live": "1"}),
        ("a.webm", "libvpx", None),
        ("a.avi", "mpeg4", None),
        ("a.mp4", "libx264", None),
        ("a.mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.wmv", "wmv2", None),
        ("a.ogv", "libvpx", None),
        ("a.mxf", "mpeg2video", None),
    ],
)
def test_open_clip_rejects_concatenated_files(tmp_path, name, codec, container_options):
    path = write(tmp_path / name, FRAMES[:3], 25, codec, container_options=container_options)
    assert count_frames(path) == 3
    path.write_bytes(2 * path.read_bytes())
    with pytest.raises(TrGANError, match=f"{name} is several files joined"):
        count_frames(path)
