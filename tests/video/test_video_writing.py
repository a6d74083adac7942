"""Tags, projections, stereo layouts, video tracks and audio channels reach the output."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from video_support import decode_frames, edit_clip, pan, read, scene, write  # noqa: F401

from trgan import TrGANError
from trgan.video import reading, tags
from trgan.video.spatial import Projection, SpatialMetadata, StereoLayout

FRAMES = pan(scene(), count=2)
OUTPUTS = ["out.mp4", "out.mov", "out.mkv"]


def read_tags(path):
    with av.open(path) as file:
        return {key.lower(): value for key, value in file.metadata.items()}


@pytest.mark.parametrize("output", OUTPUTS)
def test_edit_keeps_capture_time_and_comment_beside_stamp(edit_clip, output):
    expected = {
        "creation_time": "2024-03-09T10:00:00.000000Z",
        "com.apple.quicktime.creationdate": "2021-07-04T23:30:00-0600",
        "comment": "Großmutter's 90th",
        "description": "Take 2",
        "keywords": "family",
        "title": "Party",
    }
    location = {
        "com.apple.quicktime.location.ISO6709": "+43.4672+011.8851/",
        "com.apple.quicktime.location.accuracy.horizontal": "4.7",
    }
    source = write("a.mkv", FRAMES, metadata=expected | location)
    edit_clip(source, output, 0, stamp="first")
    second_output = edit_clip(output, f"second-{output}", 0, stamp="second")
    assert expected.items() <= read_tags(second_output).items()
    assert [reading.stamp(Path(path)) for path in (output, second_output)] == ["first", "second"]
    assert len(decode_frames(second_output)) == 2
    assert not any("location" in key for key in read_tags(output))
    assert b"placeholder" not in Path(output).read_bytes()
    edit_clip(source, output, 0, keep_gps=True, overwrite=True)
    assert read_tags(output)["location"] == "+43.4672+011.8851/"


def test_stamp_is_read_from_comment_of_released_output(edit_clip):
    source = write("a.mp4", FRAMES, metadata={"comment": "trgan:Edit=0123-abcd"})
    assert reading.stamp(Path(source)) == "0123-abcd"
    assert "comment" not in read_tags(edit_clip(source, strength=0))


def test_edit_keeps_avchd_capture_time(edit_clip):
    payload = tags.AVCHD_SEI_PREFIX + bytes.fromhex("02 18 2c202107 19 04233015")
    sei = b"\0\0\0\1\x06\x05" + bytes([len(payload)]) + payload + b"\x80"
    with av.open(write("a.ts", FRAMES)) as source, av.open("a.mts", "w") as file:
        stream = file.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                tagged = av.Packet(bytes(packet)[:6] + sei + bytes(packet)[6:])
                tagged.pts, tagged.dts, tagged.time_base = packet.pts, packet.dts, packet.time_base
                tagged.stream = stream
                file.mux(tagged)
    actual = read_tags(edit_clip("a.mts", strength=0))
    assert actual["com.apple.quicktime.creationdate"] == "2021-07-04T23:30:15-0600"


def write_tracks(path, tracks, spatial=None, pixel_format="yuv420p"):
    with av.open(path, "w") as file:
        streams = [file.add_stream("ffv1", 8) for _ in tracks]
        for stream, rgb_frames in zip(streams, tracks, strict=True):
            (spatial or SpatialMetadata()).attach_to_stream(stream)
            encoder = stream.codec_context
            (encoder.height, encoder.width, _), encoder.pix_fmt = rgb_frames[0].shape, pixel_format
            encoder.framerate, encoder.time_base = 8, Fraction(1, 8)
        for stream, rgb_frames in zip(streams, tracks, strict=True):
            for image in rgb_frames:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image))))
    return path


def read_spatial_side_data(path):
    """Return FFmpeg's AVSphericalMapping fields, and the type and flags of its AVStereo3D."""
    side_data = decode_frames(path)[0].side_data
    spherical = struct.unpack_from("4i5I", bytes(side_data["SPHERICAL"]))
    return spherical, struct.unpack_from("2i", bytes(side_data["STEREO3D"]))


@pytest.mark.parametrize(
    ("output", "projection", "pose", "bounds", "layout", "pixel_format"),
    [
        ("out.mp4", 0, (90 << 16, -5 << 16, 1 << 15), (0, 0, 0, 0), (2, 0), "yuv420p"),
        ("out.mp4", 2, (0, 0, 0), (2**30, 0, 2**29, 0), (1, 0), "yuv420p10le"),
        ("out.mov", 0, (0, 0, 0), (0, 0, 0, 0), (2, 0), "yuv420p"),
        ("out.mkv", 1, (0, 0, 0), (0, 0, 0, 0), (1, 1), "yuv420p"),
    ],
)
def test_edit_keeps_projection_and_stereo_layout(
    edit_clip, output, projection, pose, bounds, layout, pixel_format
):
    spatial = SpatialMetadata(Projection(projection), pose, bounds, 0, *layout)
    source = write_tracks("a.mkv", [FRAMES], spatial, pixel_format)
    expected = (projection, *pose, *bounds, 0), layout
    assert read_spatial_side_data(source) == expected
    assert read_spatial_side_data(edit_clip(source, output, 0)) == expected
    with av.open(source) as before, av.open(output) as after:
        ratios = [file.streams.video[0].sample_aspect_ratio or 1 for file in (before, after)]
    assert ratios[0] == ratios[1]


@pytest.mark.parametrize(
    ("spatial", "output", "message"),
    [
        (SpatialMetadata(Projection.CUBEMAP), "out.mov", "cubemap projection"),
        (SpatialMetadata(layout=StereoLayout.CHECKERBOARD), "out.mp4", "checkerboard stereo"),
    ],
)
def test_edit_names_spatial_metadata_unsupported_by_output(edit_clip, spatial, output, message):
    with pytest.raises(TrGANError, match=message):
        edit_clip(write_tracks("a.mkv", [FRAMES], spatial), output)


def test_edit_matches_both_eyes_and_closes_360_seam(edit_clip):
    eye = np.roll(np.hstack([FRAMES[0], FRAMES[0][:, ::-1]]), 40, 1)  # periodic in x
    spatial = SpatialMetadata(Projection.EQUIRECTANGULAR, layout=StereoLayout.TOP_BOTTOM)
    source = write_tracks("a.mkv", [[np.vstack([eye, eye])]], spatial)
    (delta,) = read(edit_clip(source)) - read(source)
    assert np.abs(delta).mean() > 20
    assert np.abs(delta[:64] - delta[64:]).mean() < 2.5
    assert np.abs((delta[:, 0] - delta[:, -1]).mean(0)).max() < 2


def test_edit_processes_every_video_track(edit_clip):
    tracks = [FRAMES, [scene("peaks", (48, 80))] * 3]
    edit_clip(write_tracks("a.mkv", tracks))
    for index, track in enumerate(tracks):
        expected = read(edit_clip(write_tracks(f"{index}.mkv", [track]), f"{index}.mp4"))
        with av.open("out.mp4") as output:
            actual = [frame.to_ndarray(format="rgb24") for frame in output.decode(video=index)]
        assert np.abs(actual - expected).mean() < 2


def test_edit_converts_text_subtitles_between_formats(edit_clip):
    with av.open(write("silent.mkv", FRAMES)) as source, av.open("a.mkv", "w") as file:
        video_stream = file.add_stream_from_template(source.streams.video[0])
        cue = av.Packet("Grüße".encode())
        cue.stream, cue.time_base = file.add_mux_stream("subrip"), Fraction(1, 1000)
        cue.pts, cue.dts, cue.duration = 50, 50, 100
        for packet in source.demux():
            if packet.size:
                packet.stream = video_stream
                file.mux(packet)
        file.mux(cue)
    for source, output in ("a.mkv", "out.mp4"), ("out.mp4", "out.mkv"):
        with av.open(edit_clip(source, output, 0)) as file:
            cues = [
                (cue.dialogue.decode(), float(packet.pts * packet.time_base))
                for packet in file.demux(subtitles=0)
                for cue in packet.decode()
                if cue.dialogue
            ]
        assert cues == [("Grüße", 0.05)]


def write_tones(path, codec, layout, sample_rate=48_000):
    """Write 0.25 seconds in which channel n is a sine wave of 200 (n + 1) Hz."""
    frequencies = 200 * np.arange(1, av.AudioLayout(layout).nb_channels + 1)
    samples = 8000 * np.sin(
        2 * np.pi * np.arange(sample_rate // 4)[:, None] / sample_rate * frequencies
    )
    with av.open(write("silent.ts", FRAMES)) as source, av.open(path, "w") as file:
        video_stream = file.add_stream_from_template(source.streams.video[0])
        audio_stream = file.add_stream(codec, sample_rate, layout=layout)
        for packet in source.demux():
            if packet.size:
                packet.stream = video_stream
                file.mux(packet)
        frame = av.AudioFrame.from_ndarray(samples.astype(np.int16).reshape(1, -1), "s16", layout)
        frame.sample_rate, frame.pts = sample_rate, 0
        file.mux([*audio_stream.encode(frame), *audio_stream.encode()])
    return path


def measure_frequencies(path, start=0):
    """Return each channel's dominant frequency in the 0.2 seconds from sample index `start`."""
    with av.open(path) as file:
        frames = list(file.decode(audio=0))
    channel_count = frames[0].layout.nb_channels
    samples = np.hstack(
        [
            x.to_ndarray() if x.format.is_planar else x.to_ndarray().reshape(-1, channel_count).T
            for x in frames
        ]
    )
    spectrum = np.abs(np.fft.rfft(samples[:, start : start + 9600]))
    return (5 + 5 * spectrum[:, 1:].argmax(1)).tolist()  # excluding the DC offset of pcm_u8


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize(("layout", "count"), [("16 channels", 16), ("6 channels", 6)])
def test_edit_keeps_every_audio_channel(edit_clip, output, layout, count):
    edit_clip(write_tones("a.mkv", "pcm_u8", layout), output, 0)
    assert measure_frequencies(output) == [200 * (index + 1) for index in range(count)]


def test_edit_resamples_audio_that_changes_format(edit_clip):
    parts = write_tones("a.ts", "aac", "stereo"), write_tones("b.ts", "aac", "mono", 32_000)
    Path("joined.ts").write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    output = edit_clip("joined.ts", strength=0)
    assert measure_frequencies(output) == [200, 400]
    assert measure_frequencies(output, 16_000) == [200, 200]
