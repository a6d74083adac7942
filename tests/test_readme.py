"""The README's examples run as they stand."""

import re
import shlex
from pathlib import Path

import pytest

from trgan import images
from trgan.cli import main
from trgan.studio.storage import EXAMPLES

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
COMMANDS = re.findall(r"^trgan .*", README, re.MULTILINE)
PROGRAMS = re.findall(r"^```python\n(.*?)^```", README, re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("holiday").mkdir()
    files = {"photo": "stream", "day": "meadow", "night": "sunset", "holiday/peaks": "peaks"}
    for name, example in files.items():
        images.thumbnail(EXAMPLES[example], (120, 80)).save(f"{name}.jpg")


def test_readme_has_examples():
    assert COMMANDS
    assert PROGRAMS


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command(command):
    words = shlex.split(command, comments=True)
    assert main(words[1:]) == 0 and Path(words[words.index("-o") + 1]).exists()


@pytest.mark.parametrize("program", PROGRAMS, ids=range(len(PROGRAMS)))
def test_a_program(program):
    exec(program, {})
    written = re.findall(r'^images\.save\(.*"(.+?)"\)$', program, re.MULTILINE)
    assert written and all(images.load(name).width for name in written)
