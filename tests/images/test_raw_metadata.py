"""Dates, lenses and credits in the containers of camera RAW formats."""

import random

import pytest
import raw_support
from PIL import Image
from PIL.ExifTags import IFD, Base
from raw_support import CAPTURE_TIME, EXIF_TAGS, IFD0_TAGS

from trgan import images
from trgan.images.raw_metadata import read_container_exif

FOCAL_RANGE_TAGS = {Base.DateTimeOriginal: CAPTURE_TIME, Base.LensModel: "12-40mm"}
CONTAINERS = {
    "orf": (raw_support.encode_orf(b"IIRO"), IFD0_TAGS, EXIF_TAGS),
    "orf-iirs": (raw_support.encode_orf(b"IIRS"), IFD0_TAGS, EXIF_TAGS),
    "orf-big-endian": (raw_support.encode_orf(b"MMOR"), IFD0_TAGS, EXIF_TAGS),
    "crw": (raw_support.encode_crw(), {Base.Model: "Canon EOS D30"}, FOCAL_RANGE_TAGS),
    "cr3": (raw_support.encode_cr3(b"<x/>"), IFD0_TAGS | {Base.XMLPacket: b"<x/>"}, EXIF_TAGS),
    "x3f": (raw_support.encode_x3f(has_exif=True), IFD0_TAGS, EXIF_TAGS),
    "x3f-properties": (raw_support.encode_x3f(has_exif=False), {}, FOCAL_RANGE_TAGS),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_read_container_exif_finds_date_lens_and_credits(name):
    content, expected_ifd0, expected_exif = CONTAINERS[name]
    exif = read_container_exif(content)
    assert expected_ifd0.items() <= dict(exif).items()
    assert exif.get_ifd(IFD.Exif) == expected_exif


@pytest.mark.parametrize("name", ["orf", "orf-iirs", "orf-big-endian", "crw"])
def test_save_keeps_date_lens_and_credits_of_developed_raw(tmp_path, name):
    content, expected_ifd0, expected_exif = CONTAINERS[name]
    (source := tmp_path / "no-suffix").write_bytes(content)
    images.save(images.load(source), output := tmp_path / "output.jpg")
    exif = Image.open(output).getexif()
    assert expected_ifd0.items() <= dict(exif).items()
    assert expected_exif.items() <= exif.get_ifd(IFD.Exif).items()
    assert b"secret" not in output.read_bytes()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["orf", "crw", "cr3", "x3f"])
def test_read_container_exif_tolerates_corruption(name):
    content, rng = CONTAINERS[name][0], random.Random(0)
    for _ in range(150):
        corrupted = bytearray(content)
        corrupted[rng.randrange(-min(len(content), 300), 300) % len(content)] = rng.randrange(256)
        assert Base.Orientation not in read_container_exif(bytes(corrupted))


def test_load_applies_default_crop_from_maker_metadata(tmp_path):
    (path := tmp_path / "a.crw").write_bytes(CONTAINERS["crw"][0])
    assert images.load(path).size == (56, 44)
