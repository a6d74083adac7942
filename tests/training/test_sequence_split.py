"""The validation frames of a video or a camera form one contiguous block."""

import random

import pytest

from trgan.training.data.pictures import Pictures


@pytest.mark.parametrize("is_camera", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_split_assigns_last_tenth_of_each_video_to_validation(seed, is_camera):
    rng, names, videos = random.Random(seed), [], []
    for video_index in range(3):
        frame_count, stride = rng.randint(20, 256), 2 ** rng.randrange(4)
        videos.append(list(range(len(names), len(names) + frame_count)))
        names += [f"data/{video_index}.mp4/{stride * n:06d}" for n in range(frame_count)]
    groups = ([], videos) if is_camera else (list(range(len(names))), [])
    train, validation = (part.loose().stills for part in Pictures(None, names, *groups).split())
    assert validation == [index for video in videos for index in video[-round(len(video) / 10) :]]
    assert sorted(train + validation) == list(range(len(names)))


def test_split_orders_extracted_frames_numerically():
    names = sorted(f"lake/frame{number}.jpg" for number in range(1, 31))
    (validation,) = Pictures(None, names, [], [list(range(30))]).split(by_frames=True)[1].cameras
    assert {names[index] for index in validation} == {f"lake/frame{n}.jpg" for n in (28, 29, 30)}
