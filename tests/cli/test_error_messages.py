"""Invalid files give one sentence that names the cause, without a library's wording."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from trgan import Direction, TrGANError, images
from trgan.cli import main

LIBRARY_TEXT = re.compile(r"codec|0x[0-9a-f]{2}|Expecting|Errno|could not convert|Invalid \w+")


@pytest.fixture(autouse=True)
def input_directory(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save_pretrained("model")
    Image.new("RGB", (8, 8)).save("photo.jpg")
    for name in "image.json", "image.cube":
        Path(name).write_bytes(Path("photo.jpg").read_bytes())
    Path("look.3dl").write_text("0 64 128")
    Path("comma.json").write_text('{\n"a": 1,\n}')


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("photo.jpg", "not a saved direction.*use --like"),
        ("look.3dl", r"not a saved direction \(.json\), a .cube file or"),
        ("image.json", "binary file"),
        ("image.cube", "binary file"),
        ("comma.json", r"syntax error is at line \d"),
    ],
)
def test_invalid_direction_file_names_cause(capsys, name, expected):
    assert main(["edit", "photo.jpg", "--model", "model", "--direction", name, "-o", "a.png"]) == 1
    message = capsys.readouterr().err
    assert re.fullmatch(f"trgan: {name} .*{expected}.*\n", message)
    with pytest.raises(TrGANError) as caught:
        Direction.load(name)
    assert not LIBRARY_TEXT.search(f"{message} {caught.value}")


def test_os_error_names_path_without_errno(capsys):
    output = "a" * 300 + ".png"
    assert main(["generate", "--model", "model", "-o", output]) == 1
    assert capsys.readouterr().err == f"trgan: Cannot access {output}: File name too long\n"


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.gif", "a.bmp", "a.jp2"])
def test_load_omits_decoder_text_for_truncated_image(name):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)).save(name)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: len(content) // 2])
    with pytest.raises(TrGANError, match=rf"^{name} is damaged or cut short\.$"):
        images.load(name)
