"""Reading .cube files, and applying them at their full precision."""

import shutil
import subprocess

import av
import numpy as np
import pytest
import torch
from PIL import Image

from trgan import Direction, TrGANError, lut, tables, video
from trgan.direction.grade import lattice
from trgan.images.colour import make_profile

EXPONENTS = np.array([0.8, 1, 1.4])
COLORS = torch.rand(3, 500, generator=torch.Generator().manual_seed(0))
GRAY_RAMP = np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)


def create_lattice(size):
    return lattice(size).movedim(0, -1).double().numpy()


def create_ramp(size):
    return np.linspace(0, 1, size)[:, None].repeat(3, 1)


def format_rows(table):
    return "\n".join(f"{r:.6f} {g:.6f} {b:.6f}" for r, g, b in table.reshape(-1, 3))


@pytest.fixture
def write_lines(tmp_path):
    def write_file(*lines, encoding="utf-8"):
        (tmp_path / "look.cube").write_bytes("\r\n".join(lines).encode(encoding))
        return tmp_path / "look.cube"

    return write_file


def measure_error(path, expected):
    """Return the largest error on `COLORS`, in 8-bit levels."""
    return 255 * np.abs(tables.read(path).apply(COLORS).numpy().T - expected).max()


CURVES, TABLE = create_ramp(256) ** EXPONENTS, format_rows(create_lattice(17) ** EXPONENTS)
LAYOUTS = {
    "comments": ["\ufeff# é", 'TITLE "a # 1"', "", "LUT_3D_SIZE\t17 # b", TABLE],
    "lower-case": ['title "a"', "lut_3d_size 17", "Domain_Max 1 1 1", TABLE],
    "vendor-metadata": ["Made by Acme", "BMD_TITLE a", "LUT_3D_SIZE 17", TABLE],
    "curves": ["LUT_1D_SIZE 256", format_rows(CURVES)],
    "shaper": [
        "LUT_1D_SIZE 256\nLUT_3D_SIZE 2\nLUT_3D_INPUT_RANGE 0 2",
        format_rows(2 * CURVES),
        format_rows(create_lattice(2)),
    ],
    "domain": ["LUT_1D_SIZE 511\nDOMAIN_MIN -1 -1 -1", *map(format_rows, (0 * CURVES[1:], CURVES))],
}


@pytest.mark.parametrize("lines", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_read_accepts_layouts_of_other_programs(write_lines, lines, encoding):
    path = write_lines(*lines, encoding=encoding)
    assert measure_error(path, COLORS.numpy().T ** EXPONENTS) < 2.5


@pytest.mark.parametrize("flags", [["IN"], ["OUT"], ["IN", "OUT"]], ids="+".join)
@pytest.mark.parametrize("dimension_count", [1, 3])
def test_read_applies_video_range_flags(write_lines, flags, dimension_count):
    values = create_ramp(9) if dimension_count == 1 else create_lattice(9)
    values = (values * 1023 - 64) / 876 if "IN" in flags else values
    values = 0.1 + 0.7 * values
    values = (values * 876 + 64) / 1023 if "OUT" in flags else values
    keywords = [f"LUT_{dimension_count}D_SIZE 9", *(f"LUT_{x}_VIDEO_RANGE" for x in flags)]
    path = write_lines(*keywords, format_rows(values))
    assert measure_error(path, 0.1 + 0.7 * COLORS.numpy().T) < 0.1


@pytest.mark.parametrize("scale", [100, 255, 1023, 65535])
@pytest.mark.parametrize("layout", ["1D", "3D", "shaper", "domain"])
def test_read_rejects_integer_code_values(write_lines, scale, layout):
    curve, table = format_rows(scale * create_ramp(4)), format_rows(scale * create_lattice(2))
    lines = {
        "1D": ["LUT_1D_SIZE 4", curve],
        "3D": ["LUT_3D_SIZE 2", table],
        "shaper": ["LUT_1D_SIZE 4\nLUT_3D_SIZE 2", curve, format_rows(create_lattice(2))],
        "domain": [f"LUT_3D_SIZE 2\nLUT_3D_INPUT_RANGE 0 {scale}", table],
    }[layout]
    with pytest.raises(TrGANError, match=f"{scale}, but sRGB values run from 0 to 1"):
        tables.read(write_lines(*lines))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "LUT_3D_SIZE"),
        ("\xff\xd8\0\x10JFIF", "binary file"),
        ("LUT_3D_SIZE 2\n0 0 0", "8 rows of three numbers, and has 1"),
        ("LUT_3D_SIZE 99999\n0 0 0", "rows of three numbers"),
        ("LUT_3D_SIZE two", "line 1 .* takes one number"),
        ("LUT_3D_SIZE 2.5", "line 1 .* must be an integer"),
        ("LUT_3D_SIZE 2\nLUT_3D_SIZE 3", "line 2 .* contradicts"),
        ("LUT_1D_SIZE 2\nDOMAIN_MAXIMUM 2", "line 2 has the unknown keyword 'DOMAIN_MAXIMUM'"),
        ("LUT_1D_SIZE 2\n0 0 0\n1 nan 1", "line 3 is '1 nan 1'"),
        ("LUT_1D_SIZE 2\n0 0 0\n1 1e999 1", "from 0 to inf"),
        ("LUT_1D_SIZE 2\n0 0 0\n1,0 1,0 1,0", "line 3 .* decimal points"),
        ("LUT_1D_SIZE 2\nDOMAIN_MAX 0 0 0\n0 0 0\n1 1 1", "domain"),
    ],
)
def test_read_names_cause_for_invalid_file(write_lines, text, message):
    with pytest.raises(TrGANError, match=rf"look\.cube .*{message}"):
        tables.read(write_lines(text))


def test_direction_from_saved_cube_matches_table(model, tmp_path):
    lut.save(create_lattice(33) ** EXPONENTS, tmp_path / "look.cube")
    direction = model.direction_from_lut(tmp_path / "look.cube")
    result = np.asarray(model.edit(Image.fromarray(GRAY_RAMP), direction))
    assert np.abs(result - 255 * (GRAY_RAMP / 255) ** EXPONENTS).max() < 2
    assert not direction.grading.lut_grades


@pytest.fixture
def gamma_direction(model, write_lines):
    path = write_lines("LUT_1D_SIZE 4096", format_rows(create_ramp(4096) ** (1 / 2.2)))
    return model.direction_from_lut(path)


GAMMA_RAMP = 255 * (GRAY_RAMP / 255) ** (1 / 2.2)


@pytest.mark.parametrize("strength", [1, 0.5])
def test_edit_keeps_shadows_of_1d_lut(model, gamma_direction, tmp_path, strength):
    gamma_direction.save(tmp_path / "look.json")
    direction = Direction.load(tmp_path / "look.json")
    assert direction == gamma_direction
    photo, pixels = Image.fromarray(GRAY_RAMP), torch.from_numpy(GRAY_RAMP / 255).movedim(-1, 0)
    results = [
        np.asarray(model.edit(photo, direction, strength)),
        model.edit_deep(photo, direction, strength).samples / 257,
        255 * model.edit(pixels.float(), direction, strength).movedim(0, -1).numpy(),
    ]
    for result in results:
        assert np.abs(result - (GRAY_RAMP + strength * (GAMMA_RAMP - GRAY_RAMP))).max() < 0.6


def test_edit_keeps_shadows_of_1d_lut_in_display_p3(model, gamma_direction):
    photo = Image.fromarray(GRAY_RAMP)
    photo.info["icc_profile"] = make_profile("Display P3")
    assert np.abs(np.asarray(model.edit(photo, gamma_direction)) - GAMMA_RAMP).max() < 2


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_video_edit_keeps_shadows_of_1d_lut(model, gamma_direction, tmp_path):
    command = "ffmpeg -v error -f lavfi -i color=0x020202:32x32:d=0.1 in.mp4"
    subprocess.run(command.split(), cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    video.edit(model, tmp_path / "in.mp4", gamma_direction, tmp_path / "out.mp4")
    with av.open(tmp_path / "out.mp4") as container:
        pixels = next(container.decode(video=0)).to_ndarray(format="rgb24")
    assert pixels.mean() == pytest.approx(29, abs=2.5)


def test_edit_matches_random_curves_and_tables(model, write_lines):
    generator = np.random.default_rng(0)
    pixels = generator.integers(0, 256, (16, 16, 3), np.uint8)
    for size in 3, 100, 1024:
        curves, mixer = generator.random((size, 3)), generator.dirichlet(np.ones(3), 3)
        rows = map(format_rows, (curves, create_lattice(5) @ mixer.T))
        path = write_lines(f"LUT_1D_SIZE {size}\nLUT_3D_SIZE 5", *rows)
        axis = np.linspace(0, 255, size)
        shaped = np.dstack([np.interp(pixels[..., c], axis, curves[:, c]) for c in range(3)])
        result = model.edit(Image.fromarray(pixels), model.direction_from_lut(path))
        assert np.abs(np.asarray(result) - 255 * shaped @ mixer.T).max() < 1.5
