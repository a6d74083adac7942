"""Saving to a folder and loading from one."""

import copy
import json
import random
import shutil
import socket
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load, save

from trgan import Direction, TrGAN, TrGANError, hub
from trgan.cards import Card
from trgan.hub.model_files import CONFIG, WEIGHTS

TENSOR = "rerenderer.hidden.weight"


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr(socket, "create_connection", lambda *_, **__: pytest.fail("network"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def folder(model, tmp_path):
    model.save_pretrained(tmp_path / "saved")
    return tmp_path / "saved"


def same(one, other):
    ours, theirs = one.state_dict(), other.state_dict()
    return ours.keys() == theirs.keys() and all(torch.equal(ours[k], theirs[k]) for k in ours)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def refusal(source, **options):
    with pytest.raises(TrGANError) as caught:
        TrGAN.from_pretrained(source, **options)
    message = str(caught.value)
    assert f"'{source}'" in message
    assert message.endswith(".") and "\n" not in message and ". " not in message
    return message


def test_a_loaded_model_is_the_saved_one():
    model = TrGAN(("ciel", "forêt", "水"), generator_channels=(8, 8, 8), prior_components=2)
    model.directions["onward"] = model.direction(model.generate(1), model.generate(2))
    model.to(memory_format=torch.channels_last).train().save_pretrained("a/new/folder")

    loaded = TrGAN.from_pretrained("a/new/folder")
    assert same(loaded, model) and not loaded.training
    assert list(loaded.config.regions) == ["ciel", "forêt", "水"]
    assert torch.equal(loaded.directions["onward"].codes, model.directions["onward"].codes)
    assert loaded.name == "folder"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights_load_as_float32(model, dtype):
    torch.nn.Module.to(model, dtype).save_pretrained("half")
    loaded = TrGAN.from_pretrained("half")
    assert loaded.dtype == torch.float32 and same(loaded, model.float())


def test_loading_leaves_the_random_state_alone(folder):
    state = torch.get_rng_state()
    TrGAN.from_pretrained(folder)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_loaded_model_does_not_depend_on_its_files(model, folder):
    loaded = TrGAN.from_pretrained(folder)
    (folder / WEIGHTS).write_bytes(bytes((folder / WEIGHTS).stat().st_size))
    assert same(copy.deepcopy(loaded), model)


def test_load_then_save_changes_nothing_and_records_no_path(model, folder, tmp_path):
    model.card, model.sheet = Card("Hills.", scores={"carry": 0.6}), model.generate(0)
    model.save_pretrained(folder)
    TrGAN.from_pretrained(folder).save_pretrained("again")
    assert contents(tmp_path / "again") == contents(folder)
    assert not any(tmp_path.name.encode() in content for content in contents(folder).values())


def test_weights_are_as_readable_as_any_other_file(folder):
    assert (folder / WEIGHTS).stat().st_mode == (folder / CONFIG).stat().st_mode


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_by_a_windows_editor_loads(model, folder, encoding):
    (folder / CONFIG).write_text((folder / CONFIG).read_text(), encoding, newline="\r\n")
    assert same(TrGAN.from_pretrained(folder), model)


def test_a_bundled_name_that_is_also_a_path_is_ambiguous(model, folder, monkeypatch):
    shutil.copytree(folder, "package/hills")
    monkeypatch.setattr(hub.model, "PRETRAINED", Path("package").resolve())
    assert hub.bundled() == ["hills"]
    assert TrGAN.from_pretrained("hills").name == "hills"
    assert "bundled model (hills)" in refusal("hils")

    TrGAN().save_pretrained("hills")
    assert "'./hills'" in refusal("hills")
    assert not same(TrGAN.from_pretrained("./hills"), model)


def test_every_bundled_model_loads():
    assert [TrGAN.from_pretrained(name).name for name in hub.bundled()] == hub.bundled()


@pytest.mark.parametrize(
    "source",
    ["", "nope", "./runs/a", "runs/a/b", "/nope/a", "~nobody/a", "a/b c", "a" * 999, Path("a/b")],
    ids=lambda source: str(source)[:12],
)
def test_a_mistyped_path_is_not_looked_up(source):
    assert "is not a folder" in refusal(source)


def test_things_that_are_not_a_model(folder, tmp_path):
    assert "is a file" in refusal(folder / WEIGHTS)
    assert "has no config.json" in refusal(tmp_path)
    assert "not on the Hub" in refusal(folder, revision="v1")
    with pytest.raises(TypeError, match="revison"):
        TrGAN.from_pretrained(folder, revison="v1")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "format version is 2"),
        ({"format_version": None}, "format version is None"),
        ({"_class_name": "UNet2DModel"}, "'UNet2DModel', not TrGAN"),
        ({"learner_widht": 32}, "unknown key 'learner_widht'"),
        ({"regions": None}, "lacks the key 'regions'"),
        ({"rerenderer_width": 17}, "has the shape"),
        ({"rerenderer_width": 10**8}, "has the shape"),
        ({"rerenderer_width": -1}, "do not describe a TrGAN"),
        ({"rerenderer_width": "wide"}, "'rerenderer_width' in config.json is 'wide'"),
        ({"generator_mirrored": "false"}, "must be true or false"),
        ({"regions": "abcd"}, "must be a list of strings"),
        ({"learner_channels": [8, 16.5, 16]}, "must be a list of integers"),
        ({"generator_channels": []}, "do not describe a TrGAN"),
    ],
)
def test_a_wrong_config_is_refused(folder, change, cause):
    config = json.loads((folder / CONFIG).read_bytes()) | change
    (folder / CONFIG).write_text(json.dumps({k: v for k, v in config.items() if v is not None}))
    assert cause in refusal(folder)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "not JSON"), ("[]", "JSON object"), ("{}", "no class"), (" " * 2**20, "larger than")],
    ids=["empty", "list", "bare", "huge"],
)
def test_a_file_that_is_no_config_is_refused(folder, text, cause):
    (folder / CONFIG).write_text(text)
    assert cause in refusal(folder)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda w: {}, f"lacks the tensor '{TENSOR}'"),
        (lambda w: {TENSOR: w, "stray": w.clone()}, "unknown tensor 'stray'"),
        (lambda w: {TENSOR: w[1:]}, f"'{TENSOR}' has the shape"),
        (lambda w: {TENSOR: w.long()}, "holds torch.int64"),
        (lambda w: {TENSOR: w.fill_diagonal_(torch.nan)}, "NaN or infinity"),
        (lambda w: {TENSOR: w.double() * 1e300}, "NaN or infinity"),
    ],
)
def test_wrong_tensors_are_refused(folder, spoil, cause):
    weights = load((folder / WEIGHTS).read_bytes())
    spoilt = spoil(weights.pop(TENSOR).clone())
    (folder / WEIGHTS).write_bytes(save(weights | spoilt))
    assert cause in refusal(folder)


def test_pickles_and_pointers_are_refused(model, folder):
    for zipped in True, False:
        torch.save(model.state_dict(), folder / WEIGHTS, _use_new_zipfile_serialization=zipped)
        assert "is a pickle" in refusal(folder)
    (folder / WEIGHTS).rename(folder / "diffusion_pytorch_model.bin")
    assert "pickles" in refusal(folder)
    (folder / WEIGHTS).write_text("version https://git-lfs.github.com/spec/v1\nsize 488180\n")
    assert "git lfs pull" in refusal(folder)


def test_any_file_cut_short_anywhere_is_refused(model, folder):
    model.sheet = model.before_after = model.generate(0)
    model.directions["onward"] = model.direction(model.generate(1), model.sheet)
    model.save_pretrained(folder)
    rng = random.Random(0)
    for name in sorted(set(TrGAN.files()) - {"README.md"}):
        whole = (folder / name).read_bytes()
        for length in 0, 5, *rng.sample(range(len(whole) - 16), 3):
            (folder / name).write_bytes(whole[:length])
            assert name in refusal(folder)
        (folder / name).write_bytes(whole)


def test_saving_again_replaces_the_model_and_nothing_else(model, folder):
    model.sheet = Image.new("RGB", (8, 8))
    model.save_pretrained(folder)
    model.save_pretrained(folder / "best")
    (folder / "log.jsonl").write_text("{}")
    others = {k: v for k, v in contents(folder).items() if str(k) not in TrGAN.files()}

    newer = TrGAN(generator_latent=8)
    newer.save_pretrained(folder)
    loaded = TrGAN.from_pretrained(folder)
    assert same(loaded, newer) and loaded.sheet is None
    assert {k: v for k, v in contents(folder).items() if str(k) not in TrGAN.files()} == others


@pytest.mark.parametrize("name", ["README.md", CONFIG])
def test_someone_elses_file_is_not_overwritten(model, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(TrGANError, match=f"{name} would be overwritten"):
        model.save_pretrained(tmp_path)
    with pytest.raises(TrGANError, match="not a directory"):
        model.save_pretrained(tmp_path / name)
    assert contents(tmp_path) == {Path(name): b"{}"}


def test_a_diverged_model_does_not_replace_a_good_one(model, folder):
    before = contents(folder)
    model.state_dict()[TENSOR][0, 0] = torch.inf
    with pytest.raises(TrGANError, match="NaN or infinity"):
        model.save_pretrained(folder)
    assert contents(folder) == before


def test_compiled_and_tied_networks_are_saved_as_plain_ones(model):
    model.directions["onward"] = model.direction(model.generate(1), model.generate(2))
    model.generator.blocks[2].noise = torch.nn.Parameter(model.generator.blocks[1].noise.data)
    drawn = model.generate(0, model.directions["onward"])
    model.generator, model.learner = map(torch.compile, (model.generator, model.learner))
    model.save_pretrained("compiled")
    loaded = TrGAN.from_pretrained("compiled")
    assert loaded.generate(0, loaded.directions["onward"]).tobytes() == drawn.tobytes()


def test_what_would_not_open_does_not_replace_a_good_model(model, folder):
    before = contents(folder)
    model.card.data = "x" * 10**6
    with pytest.raises(TrGANError, match=r"would not open again.*larger than 1 MB"):
        model.save_pretrained(folder)
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["no\u00a0break", "two\nlines", "zero\u200dwidth", "caf\udce9"])
def test_a_model_from_a_folder_of_any_name_saves_and_opens(model, name):
    model.directions["onward"] = model.direction(model.generate(1), model.generate(2))
    model.save_pretrained(name)
    TrGAN.from_pretrained(name).save_pretrained("again")
    TrGAN.from_pretrained(name).directions["onward"].save("onward.json")
    assert TrGAN.from_pretrained("again").directions["onward"] == Direction.load("onward.json")


def test_a_config_without_a_design_is_of_regions(model, tmp_path):
    model.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    del config["design"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert TrGAN.from_pretrained(tmp_path).fingerprint == model.fingerprint


def test_the_usual_options_have_their_usual_meanings(model, tmp_path, caplog):
    model.save_pretrained("all/hills")
    exact = TrGAN.from_pretrained("all", subfolder="hills", use_safetensors=True, device_map="auto")
    assert same(exact.cpu(), model) and exact.name == "hills"
    model.half().save_pretrained("all/hills", variant="fp16")
    assert Path("all/hills/diffusion_pytorch_model.fp16.safetensors").exists()
    assert same(TrGAN.from_pretrained("all/hills", device_map={"": "cpu"}), exact)
    for options, dtype in [
        ({}, torch.float32),
        ({"dtype": "auto"}, torch.float16),
        ({"dtype": "bfloat16"}, torch.bfloat16),
        ({"torch_dtype": torch.float64}, torch.float64),
    ]:
        loaded = TrGAN.from_pretrained("all/hills", variant="fp16", **options)
        assert {x.dtype for x in loaded.parameters()} == {dtype}
        assert loaded.fingerprint == exact.fingerprint
        assert dtype == torch.bfloat16 or same(loaded.half(), model)
    assert not caplog.records


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"variant": "fp16"}, r"has no diffusion_pytorch_model\.fp16\.safetensors"),
        ({"variant": "../other"}, "a short word"),
        ({"subfolder": "absent"}, "no model in the subfolder 'absent'"),
        ({"subfolder": "../saved"}, "not inside it"),
        ({"use_safetensors": False}, "pickle"),
        ({"dtype": torch.int8}, "not int8"),
        ({"dtype": "float16", "torch_dtype": "float32"}, "not float16 and float32"),
        ({"device_map": "cuda:99"}, "no device 'cuda:99'"),
        ({"device_map": "gpu"}, "no device 'gpu'"),
        ({"device_map": {}}, "one device"),
    ],
)
def test_an_option_that_cannot_be_met_is_refused(folder, options, cause):
    with pytest.raises(TrGANError, match=cause):
        TrGAN.from_pretrained(folder, **options)


def test_an_unknown_option_is_refused(folder):
    with pytest.raises(TypeError, match="d_type"):
        TrGAN.from_pretrained(folder, d_type=torch.float16)
