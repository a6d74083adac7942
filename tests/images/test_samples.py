"""Color JPEG 2000 and PPM files keep more than 8 bits per channel."""

import imagecodecs
import numpy as np
import pytest

from trgan import images


def generate_samples(bit_depth, channel_count=3):
    return np.random.default_rng(0).integers(0, 2**bit_depth, (40, 48, channel_count), np.uint16)


def assert_full_depth(path, samples, bit_depth):
    loaded = images.load_deep(path)
    assert loaded.bits == bit_depth and not images.losses(loaded)
    assert np.abs(loaded.samples - samples * (65535 / (2**bit_depth - 1))).max() <= 1


@pytest.mark.parametrize("codec_format", ["JP2", "J2K"])
@pytest.mark.parametrize(("bit_depth", "channel_count"), [(16, 3), (12, 3), (16, 4)])
def test_load_deep_keeps_jpeg_2000_depth(tmp_path, codec_format, bit_depth, channel_count):
    samples = generate_samples(bit_depth, channel_count)
    content = imagecodecs.jpeg2k_encode(samples, codecformat=codec_format, bitspersample=bit_depth)
    (tmp_path / "a.jp2").write_bytes(content)
    assert_full_depth(tmp_path / "a.jp2", samples, bit_depth)


@pytest.mark.parametrize("bit_depth", [10, 16])
def test_load_deep_keeps_ppm_depth(tmp_path, bit_depth):
    samples = generate_samples(bit_depth)
    header = f"P6\n# scan 7\n48 40\n{2**bit_depth - 1}\n".encode()
    (tmp_path / "a.ppm").write_bytes(header + samples.astype(">u2").tobytes())
    assert_full_depth(tmp_path / "a.ppm", samples, bit_depth)
