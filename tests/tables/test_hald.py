"""Reading and writing HaldCLUT images."""

import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from trgan import Direction, TrGANError, images, lut, tables
from trgan.cli import main
from trgan.direction.grade import lattice
from trgan.studio.storage import EXAMPLES

EXPONENTS = np.float32([0.8, 1, 1.4])
PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8))


def create_lattice(size):
    return lattice(size).movedim(0, -1).numpy()


def save_pixels(values, path):
    """Save `values` from 0 to 1 as a square 8-bit image."""
    side = round((values.size // 3) ** 0.5)
    pixels = (255 * values.clip(0, 1)).round().astype(np.uint8).reshape(side, side, 3)
    Image.fromarray(pixels).save(path)
    return path


def add_grain(colors):
    return colors + np.random.default_rng(0).normal(0, 0.01, colors.shape)


LOOKS = {
    "identity": lambda colors: colors,
    "negative": lambda colors: 1 - colors,
    "monochrome": lambda colors: (colors @ [0.3, 0.6, 0.1])[..., None].repeat(3, -1),
    "red-filter": lambda colors: colors[..., [0, 0, 0]],
    "green-filter": lambda colors: colors[..., [1, 1, 1]],
    "channel-swap": lambda colors: colors[..., ::-1],
    "posterized": lambda colors: (colors * 3).round() / 3,
    "overexposed": lambda colors: 4 * colors,
    "faded": lambda colors: 0.4 + 0.2 * colors,
    "grainy": add_grain,
}


@pytest.mark.parametrize("look", LOOKS.values(), ids=LOOKS)
def test_read_accepts_extreme_looks(tmp_path, look):
    for level in 2, 3, 4, 8:
        expected = look(create_lattice(level**2)).clip(0, 1)
        table = tables.read(save_pixels(expected, tmp_path / "look.tif")).table
        assert np.abs(table.movedim(0, -1).numpy() - expected).max() < 0.6 / 255


def generate_other_images(level):
    """Yield (name, values) for images that have only the size of a HaldCLUT."""
    side, size, generator = level**3, level**2, np.random.default_rng(level)
    y, x = np.mgrid[0 : 1 : side * 1j, 0 : 1 : side * 1j]
    planes = {
        "flat": 0 * x + 0.5,
        "horizontal gradient": x,
        "vertical gradient": y,
        "radial gradient": np.hypot(x - 0.5, y - 0.5),
        "halves": x > 0.5,
        "checkerboard": ((x * 7.999).astype(int) + (y * 7.999).astype(int)) % 2,
        "noise": generator.random(x.shape),
    }
    yield from ((name, np.dstack([plane] * 3).astype(float)) for name, plane in planes.items())
    yield "color gradient", np.dstack([x, y, 1 - x])
    logo = Image.new("RGB", (side, side), "white")
    ImageDraw.Draw(logo).ellipse([side // 4, side // 4, side // 2, side // 2], "red", "black")
    yield "logo", np.asarray(logo) / 255
    for name in "lake", "sunset":
        yield name, np.asarray(images.thumbnail(EXAMPLES[name], (side, side))) / 255
    identity = create_lattice(size)
    hald = identity.reshape(side, side, 3)
    yield "tiled LUT", identity.reshape(level, level, size, size, 3).swapaxes(1, 2)
    yield from {"flipped": hald[::-1], "mirrored": hald[:, ::-1]}.items()
    yield "transposed", hald.swapaxes(0, 1)


@pytest.mark.parametrize("level", [4, 8])
def test_read_rejects_other_images_of_hald_size(tmp_path, level):
    for name, values in generate_other_images(level):
        with pytest.raises(TrGANError, match="not a HaldCLUT"):
            tables.read(save_pixels(values, tmp_path / f"{name}.tif"))


def test_read_rejects_wrong_size_and_format(tmp_path):
    for name, message in {"a.png": "it is 32×32", "a.jpg": "neither a .cube file nor"}.items():
        PHOTO.save(tmp_path / name)
        with pytest.raises(TrGANError, match=message):
            tables.read(tmp_path / name)


def test_edit_keeps_detail_of_level_8(model, tmp_path):
    table = (255 * create_lattice(64) ** (1 / 2.2)).round() / 255
    direction = model.direction_from_lut(save_pixels(table, tmp_path / "look.tif"))
    expected = np.asarray(PHOTO.filter(ImageFilter.Color3DLUT(64, table)), int)
    assert np.abs(np.asarray(model.edit(PHOTO, direction)) - expected).max() <= 1


@pytest.mark.parametrize("name", ["LOOK.PNG", "look.tif"])
def test_save_round_trips(tmp_path, name):
    lut.save(create_lattice(33) ** EXPONENTS, tmp_path / name)
    table = tables.read(tmp_path / name).table.movedim(0, -1).numpy()
    assert np.abs(table - create_lattice(64) ** EXPONENTS).mean() < 0.001


def test_cli_converts_cube_to_hald_and_mixes_it(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.directions["other"] = model.look(PHOTO)
    model.save_pretrained("model")
    lut.save(create_lattice(17) ** EXPONENTS, "warm.cube")
    PHOTO.save("still.png")
    for command in (
        "lut still.png --direction warm.cube -o hald.png",
        "direction --direction hald.png:0.5 --direction other --keep-sky -o mix.json",
    ):
        assert main([*command.split(), "--model", "model"]) == 0
    hald = images.load_deep("hald.png").samples.reshape(64, 64, 64, 3) / 65535
    assert np.abs(hald - create_lattice(64) ** EXPONENTS).mean() < 0.002
    assert Direction.load("mix.json").account == "a grade and a look for each region"


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_ffmpeg_reads_saved_hald(tmp_path):
    table = create_lattice(33) ** EXPONENTS
    lut.save(table, tmp_path / "hald.png")
    PHOTO.save(tmp_path / "in.png")
    command = "ffmpeg -v error -i in.png -i hald.png -filter_complex haldclut out.png"
    subprocess.run(command.split(), cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    expected = np.asarray(PHOTO.filter(ImageFilter.Color3DLUT(33, table)), int)
    assert np.abs(np.asarray(images.load(tmp_path / "out.png")) - expected).max() <= 2
