import copy
import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from trgan import Direction, Scene, TrGAN, TrGANError
from trgan.direction import Change

RED, BLUE, GREY = (Image.new("RGB", (20, 16), name) for name in ("#a43", "#35a", "#888"))


@pytest.fixture
def change(model):
    return model.direction(RED, BLUE)


def test_directions_are_vectors(model, change):
    other = model.direction(GREY, RED)
    assert torch.equal(change.codes, model.encode(BLUE) - model.encode(RED))
    assert torch.allclose((change + 0.5 * other).codes, change.codes + other.codes / 2)
    assert change - other == change + -other != change
    assert sum([change, change]) == change * 2 == np.float32(2) * change == change / 0.5
    assert model.direction([RED, GREY], [BLUE, RED]) == (change + other) / 2


@pytest.mark.parametrize("pair", [([], []), ([RED, RED], [BLUE]), (RED, [BLUE, GREY])])
def test_lists_must_pair_up(model, pair):
    with pytest.raises(TrGANError, match=r"\d before and \d after"):
        model.direction(*pair)


def test_only_keeps_layers_by_number_or_name(change):
    kept = change.only(layers=[3, "green to red"])
    assert kept.codes.any(1).tolist() == [layer in (3, 4) for layer in range(8)]
    assert kept + change.only([0, 1, 2, 5, 6, 7]) == change


@pytest.mark.parametrize("layer", [8, -1, 1.5, "colour", None])
def test_unknown_layers_are_refused(change, layer):
    with pytest.raises(TrGANError, match=r"no layer .* 3 \(light\)"):
        change.only([layer])


@pytest.mark.parametrize("strength", [float("nan"), float("inf"), 1e300, "1", None])
def test_a_strength_must_be_a_finite_number(model, change, strength):
    for call in (
        lambda: model.edit(GREY, change, strength),
        lambda: model.generate(1, change, strength),
    ):
        with pytest.raises(TrGANError, match="strength"):
            call()


@pytest.mark.parametrize("seed", [-1, 2**32, 1.5, "7", None, True])
def test_bad_seeds_are_refused(model, seed):
    with pytest.raises(TrGANError, match="seed must be a whole number"):
        model.generate(seed)


def test_a_seed_is_its_scene_and_a_direction_moves_it(model, change):
    plain = model.generate(7).tobytes()
    assert model.generate(model.scene(np.int64(7))).tobytes() == plain
    assert model.generate(7, change, 0).tobytes() == plain
    assert model.generate(7, change).tobytes() != plain != model.generate(8).tobytes()
    with pytest.raises(TrGANError, match="shape"):
        model.generate(Scene(torch.zeros(3), model.scene(7).t))


def test_another_learners_direction_is_refused_naming_both(model, tmp_path):
    other = TrGAN()
    model.name, other.name = "mine", "theirs"
    other.direction(RED, BLUE).save(tmp_path / "d.json")
    foreign = Direction.load(tmp_path / "d.json")
    for call in (
        lambda: model.edit(GREY, foreign),
        lambda: model.generate(0, foreign),
        lambda: model.direction(RED, BLUE) + foreign,
    ):
        with pytest.raises(TrGANError, match=r"'theirs'.*'mine'"):
            call()


def test_the_fingerprint_follows_the_learner_alone(model):
    first, weights = model.fingerprint, copy.deepcopy(model.state_dict())
    next(model.generator.parameters()).data.add_(1)
    assert model.fingerprint == first
    next(model.learner.parameters()).data.add_(1)
    assert model.fingerprint != first
    model.load_state_dict(weights)
    assert model.fingerprint == first == model.half().fingerprint


def test_named_directions_travel_with_the_model(model, change, tmp_path):
    model.directions["blå"] = change
    model.save_pretrained(tmp_path / "mine")
    loaded = TrGAN.from_pretrained(tmp_path / "mine")
    assert loaded.directions == {"blå": change}
    assert loaded.directions["blå"].model == "mine"


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=16, max_size=16))
def test_any_numbers_survive_the_file(numbers):
    direction = Direction({frozenset(): Change(torch.tensor(numbers).view(8, 2))}, "abc")
    assert Direction.from_dict(json.loads(json.dumps(direction.to_dict()))) == direction


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_again_by_an_editor_is_the_same(change, tmp_path, encoding):
    path = tmp_path / "d.json"
    path.write_text(
        json.dumps(change.to_dict(), indent=2, sort_keys=True), encoding, newline="\r\n"
    )
    assert Direction.load(path) == change


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"format": "other"}, "not a TrGAN direction"),
        ({"version": 4}, "version 4"),
        ({"learner": None}, "'learner'"),
        ({"cods": 1}, "unknown key 'cods'"),
        ({"residual": [[1, 2], [3]]}, "'residual' must be rows"),
        ({"residual": [["1"]] * 8}, "'residual' must be rows"),
        ({"residual": [[float("nan")]] * 8}, "finite"),
        ({"grades": [{"table": "AAAA"}]}, "'table' must be 33³ packed colours"),
        ({"effects": [{"name": "bloom"}]}, "unknown effect 'bloom'"),
        ({"effects": [{"name": "grain", "shape": [1e9], "amounts": [1]}]}, "'shape' of grain"),
        ({"effects": [{"name": "sky", "shape": [], "amounts": [1]}]}, "'amounts' must be 3 rows"),
    ],
)
def test_a_faulty_file_is_named(change, tmp_path, fault, message):
    stored = change.to_dict()
    (stored["parts"][0] if fault.keys() & {"residual", "grades", "effects"} else stored).update(
        fault
    )
    (tmp_path / "d.json").write_text(json.dumps(stored))
    with pytest.raises(TrGANError, match=rf"d\.json .*{message}"):
        Direction.load(tmp_path / "d.json")


@pytest.mark.parametrize(
    "content", [None, b"", b'{"format', b"\xff\xd8\xff", b"[" * 10**5], ids=range(5)
)
def test_what_is_not_json_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "d.json").write_bytes(content)
    with pytest.raises(TrGANError, match=r"d\.json"):
        Direction.load(tmp_path / "d.json")


def test_equality_tells_a_grades_codes_from_plain_ones(model):
    corners = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    before = Image.fromarray(corners).resize((300, 200), Image.Resampling.BILINEAR)
    graded = model.direction(before, before.point(lambda level: level * 0.8))
    rest = model.direction_from_codes(graded.without(model.photo_layers).codes)
    rebuilt = graded.only(model.photo_layers) + rest
    assert torch.equal(rebuilt.codes, graded.codes) and rebuilt != graded


def test_the_papers_layers_keep_their_names_in_either_version_of_the_file():
    model = TrGAN(design="paper", learner_channels=[8] * 3, generator_channels=[8] * 3)
    direction = model.direction_from_codes(torch.ones(3, 4))
    stored = direction.to_dict()
    first = {key: stored[key] for key in ("format", "model", "learner")}
    for content in stored, first | {"version": 1, "codes": direction.codes.tolist()}:
        loaded = Direction.from_dict(content)
        assert loaded.only(["8 px"]).codes.sum(1).tolist() == [0, 4, 0]
        with pytest.raises(TrGANError, match="has no regions"):
            loaded.only(regions=["sky"])
