"""Concatenated MPEG streams keep all their frames and their synchronization."""

from pathlib import Path

import av
import numpy as np
import pytest
from video_support import decode_frames, edit_clip, pan, read_audio, scene, write  # noqa: F401

from trgan import TrGANError

FRAMES = pan(scene(), count=5)


@pytest.mark.parametrize(
    ("name", "codec", "audio_codec", "second_part_options"),
    [
        ("a.mts", "libx264", None, {}),
        ("a.ts", "libx264", "aac", {}),
        ("a.ts", "libx264", "aac", {"output_ts_offset": "500"}),
        ("a.mpg", "mpeg2video", "mp2", {}),
    ],
)
def test_edit_joins_parts_with_discontinuous_timestamps(
    edit_clip, name, codec, audio_codec, second_part_options
):
    parts = [
        Path(
            write(name, FRAMES, 25, codec, audio_codec=audio_codec, container_options=options)
        ).read_bytes()
        for options in ({}, second_part_options, {})
    ]
    Path(name).write_bytes(b"".join(parts))
    times = np.array([frame.time for frame in decode_frames(edit_clip(name, strength=0))])
    assert len(times) == 15
    assert np.diff(times.reshape(3, 5)) == pytest.approx(0.04, abs=0.001)
    assert 0.039 < np.diff(times).min() <= np.diff(times).max() < 0.08
    if audio_codec:
        assert len(read_audio("out.mp4")) >= 48_000 * 0.6
        with av.open("out.mp4") as output:
            audio_end = list(output.decode(audio=0))[-1].time
        assert audio_end == pytest.approx(times[-1] + 0.04, abs=0.04)


def test_edit_rejects_parts_with_different_stream_ids(edit_clip):
    parts = (
        write("a.ts", FRAMES),
        write("b.ts", FRAMES, container_options={"mpegts_start_pid": "400"}),
    )
    Path("joined.ts").write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    with pytest.raises(TrGANError, match="different stream IDs"):
        edit_clip("joined.ts")


def test_edit_keeps_intervals_of_time_lapse(edit_clip):
    source = write("a.ts", FRAMES, times=[15_000 * index for index in range(5)])
    times = [frame.time for frame in decode_frames(edit_clip(source, strength=0))]
    assert times == pytest.approx([0, 15, 30, 45, 60])
