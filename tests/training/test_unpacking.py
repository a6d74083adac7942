"""The trainer reads a video's frames as a player displays them."""

import numpy as np
import pytest
from PIL import Image
from video_support import insert_clean_aperture, scene, write

from trgan import TrGANError
from trgan.training.data.unpacking import Unpacker

IMAGE = scene(size=(96, 64))
SIZE = 24, 16


def list_decoders(path):
    return [decode for _, decode in Unpacker(SIZE, path.parent / "scratch").jobs(path, path.name)]


@pytest.mark.parametrize("angle", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_unpacker_applies_crop_rotation_and_mirror(tmp_path, angle, is_mirrored):
    image = np.full_like(IMAGE, (255, 0, 255))
    image[16:48, 8:72] = IMAGE[16:48, 8:72]
    path = write(tmp_path / "a.mov", [image], rotation=(angle, is_mirrored))
    insert_clean_aperture(path, 64, 32, -8, 0)
    displayed = np.rot90(IMAGE[16:48, 8:72], angle // 90)[:, :: -1 if is_mirrored else 1]
    expected = np.asarray(Image.fromarray(displayed).resize(SIZE), int)
    assert np.abs(np.asarray(list_decoders(path)[0]()) - expected).mean() < 6


def test_unpacker_reports_concatenated_video(tmp_path):
    path = write(tmp_path / "a.mp4", [IMAGE] * 2)
    path.write_bytes(2 * path.read_bytes())
    first, *_, last = list_decoders(path)
    assert first().size == SIZE
    with pytest.raises(TrGANError, match=r"^a\.mp4 is several files joined"):
        last()
