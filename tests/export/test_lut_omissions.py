"""An exported LUT reports the parts of its direction that it omits."""

from dataclasses import replace

import pytest
import torch

from trgan import TrGAN, lut
from trgan.cli import main
from trgan.direction import Change, effects
from trgan.direction.grade import Grade, Table, lattice


@pytest.fixture
def graded(model):
    zero = torch.zeros(model.scene(0).t.shape)
    change = Change(zero, grades=(Grade(Table(-0.2 * lattice()), zero),))
    return replace(model.direction_from_codes(zero), parts={frozenset(): change})


def add_effect(direction, name):
    kind, change = effects.KINDS[name], direction.parts[frozenset()]
    shape = tuple(float(high) for _, high in kind.shape)
    effect = effects.Effect(name, shape, torch.full(kind.amounts, 0.1))
    return replace(direction, parts={frozenset(): replace(change, effects=(effect,))})


def test_describe_omissions_returns_none_for_global_grade(graded):
    assert lut.describe_omissions(graded) is None


@pytest.mark.parametrize("name", effects.KINDS)
def test_describe_omissions_names_each_effect(graded, name):
    expected = f"The LUT omits {effects.KINDS[name].phrase}."
    assert lut.describe_omissions(add_effect(graded, name)) == expected


def test_describe_omissions_names_sky_and_regions():
    sunset = TrGAN.from_pretrained("landscape").directions["sunset"]
    assert "a new sky and the differences between regions" in lut.describe_omissions(sunset)
    message = lut.describe_omissions(sunset.without_sky().without(regions=["people"]))
    assert "regions (people)" in message and "sky" not in message


def test_fit_warns_and_cli_prints_omissions(model, graded, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    direction = add_effect(graded, effects.VIGNETTE)
    with pytest.warns(lut.OmissionWarning, match="a vignette"):
        lut.fit(model, direction, photos=[model.analyse(model.generate(0))])
    model.save_pretrained("model")
    model.generate(0).save("still.png")
    direction.save("look.json")
    command = "lut still.png --model model --direction look.json -o look.cube"
    assert main(command.split()) == 0
    assert capsys.readouterr().err == "The LUT omits a vignette.\n"
