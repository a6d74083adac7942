"""Pushing and fetching, through the real client."""

from pathlib import Path

import pytest
import torch
from hub_stand_in import READER, TOKEN, serving
from huggingface_hub import HfApi, constants, errors
from PIL import Image

from trgan import TrGAN, TrGANError
from trgan.cards import Card
from trgan.hub.model_files import CONFIG, WEIGHTS


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving(tmp_path) as hub:
        yield hub


def test_a_pushed_model_is_private_and_opens_with_a_token(hub, model):
    model.card, model.sheet = Card("Hills.", scores={"carry": 0.6}), model.generate(0)
    assert model.push_to_hub("org/hills", token=TOKEN) == f"{hub.url}/org/hills"
    assert hub.repos["org/hills"].private
    for token in None, "hf_wrong":
        with pytest.raises(TrGANError, match=r"'org/hills'.*private"):
            TrGAN.from_pretrained("org/hills", token=token)

    loaded = TrGAN.from_pretrained("org/hills", token=TOKEN)
    assert loaded.generate(0).tobytes() == loaded.sheet.tobytes() == model.sheet.tobytes()
    assert (loaded.name, loaded.card) == ("org/hills", model.card)


def test_the_snippet_names_the_repository_and_runs(hub, model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("HF_TOKEN", TOKEN)
        model.push_to_hub("hills", private=False)  # the Hub fills in the account
    snippet = hub.repos["org/hills"].files["README.md"].decode().split("```")[1]
    assert 'from_pretrained("org/hills")' in snippet
    exec(snippet.removeprefix("python"), {})
    with Image.open("edited.png") as edited:
        assert edited.size == model.generate(3).size


def test_only_the_models_own_files_are_sent(hub, model, tmp_path):
    model.card, model.sheet = Card("Hills."), model.generate(0)
    model.directions["onward"] = model.direction(model.generate(1), model.sheet)
    model.save_pretrained("run/best")
    model.save_pretrained("run")
    Path("run/log.jsonl").write_text("{}")
    model.sheet.save("run/photo.jpg")

    TrGAN.from_pretrained(tmp_path / "run").push_to_hub("org/hills", token=TOKEN)
    files = hub.repos["org/hills"].files
    assert set(files) == {CONFIG, WEIGHTS, "README.md", "card.json", "samples.png"} | {
        *TrGAN.extra_files
    }
    assert b"Hills." in files["README.md"]
    for content in files.values():
        assert tmp_path.name.encode() not in content and TOKEN.encode() not in content
    for name in CONFIG, WEIGHTS, "samples.png":
        assert files[name] == Path("run", name).read_bytes()


def test_other_files_in_a_repository_are_neither_fetched_nor_removed(hub, model):
    model.sheet = model.generate(0)
    model.push_to_hub("org/hills", token=TOKEN)
    repo = hub.repos["org/hills"]
    repo.commit(repo.files | {"old/config.json": b"{}", "weights.bin": b"pickle"})

    model.sheet = None
    model.push_to_hub("org/hills", token=TOKEN)
    assert TrGAN.from_pretrained("org/hills", token=TOKEN).sheet is None
    assert {"old/config.json", "weights.bin"} < set(repo.files)
    assert not [request for request in hub.requests if "old/" in request or ".bin" in request]


def test_revisions(hub, model):
    model.push_to_hub("org/hills", private=False, token=TOKEN)
    repo = hub.repos["org/hills"]
    first = repo.refs["v1"] = repo.refs["main"]
    newer = TrGAN()
    newer.push_to_hub("org/hills", private=False, token=TOKEN)
    assert not repo.private and len(repo.commits) == 3  # the empty start, then one for each push

    for revision, expected in (None, newer), ("v1", model), (first, model):
        loaded = TrGAN.from_pretrained("org/hills", revision=revision)
        assert loaded.fingerprint == expected.fingerprint
    with pytest.raises(TrGANError, match="no revision 'v2'"):
        TrGAN.from_pretrained("org/hills", revision="v2")


@pytest.mark.parametrize("way", ["asked", "environment", "unreachable"])
def test_the_cache_serves_offline(hub, model, monkeypatch, way):
    model.push_to_hub("org/hills", private=False, token=TOKEN)
    TrGAN.from_pretrained("org/hills")
    hub.requests.clear()
    hub.down = True
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", way == "environment")

    options = {"local_files_only": way == "asked"}
    assert TrGAN.from_pretrained("org/hills", **options).fingerprint == model.fingerprint
    with pytest.raises(TrGANError, match=r"'org/hills' is not a folder.*cache has no"):
        TrGAN.from_pretrained("org/hills", cache_dir="empty", **options)
    assert bool(hub.requests) == (way == "unreachable")


def test_a_folder_comes_before_a_repository_of_the_same_name(hub, model):
    model.save_pretrained("org/hills")
    assert TrGAN.from_pretrained("org/hills").name == "hills" and not hub.requests
    with pytest.raises(TrGANError, match=r"'org/hils' is not a folder.*does not exist"):
        TrGAN.from_pretrained("org/hils")


def test_a_repository_is_checked_as_strictly_as_a_folder(hub, model):
    model.push_to_hub("org/hills", private=False, token=TOKEN)
    repo = hub.repos["org/hills"]
    for files, cause in [
        ({CONFIG: repo.files[CONFIG], "diffusion_pytorch_model.bin": b"pickle"}, "pickles"),
        ({"notes.txt": b"nothing"}, "has no config.json"),
    ]:
        repo.commit(files)
        with pytest.raises(TrGANError, match=f"'org/hills'.*{cause}"):
            TrGAN.from_pretrained("org/hills")


@pytest.mark.parametrize(
    ("repo_id", "token", "cause"),
    [
        ("org/hills", None, "hf auth login"),
        ("rival/hills", TOKEN, "403.*may not create"),
        ("org/my hills", TOKEN, "alphanumeric"),
    ],
)
def test_a_refused_push_says_why(hub, model, repo_id, token, cause):
    with pytest.raises(TrGANError, match=f"'{repo_id}'.*{cause}"):
        model.push_to_hub(repo_id, token=token)
    assert not hub.repos


def test_an_unknown_licence_is_named_before_anything_is_made(hub, model):
    model.card = Card(license="CC BY 4.0")
    with pytest.raises(TrGANError, match=r"does not know the licence 'CC BY 4\.0'.*'cc-by-4\.0'"):
        model.push_to_hub("org/hills", token=TOKEN)
    assert not hub.repos


def test_a_read_only_token_is_named(hub, model):
    model.push_to_hub("org/hills", token=TOKEN)
    with pytest.raises(TrGANError, match="read-only"):
        model.push_to_hub("org/hills", token=READER)


@pytest.mark.parametrize("kind", [RuntimeError, errors.XetDownloadError])
def test_a_broken_transfer_is_one_sentence(hub, model, monkeypatch, kind):
    def broken(*_, **__):
        raise kind("Data processing error: CAS service error")

    monkeypatch.setattr(HfApi, "upload_folder", broken)
    monkeypatch.setattr("huggingface_hub.snapshot_download", broken)
    for call in model.push_to_hub, TrGAN.from_pretrained:
        with pytest.raises(TrGANError, match=r"'org/hills'.*transfer.*try again\.$"):
            call("org/hills", token=TOKEN)


def test_a_push_without_a_hub_says_so(hub, model):
    hub.down = True
    with pytest.raises(TrGANError, match="out of reach"):
        model.push_to_hub("org/hills", token=TOKEN)


def test_a_diverged_model_is_not_pushed(hub, model):
    next(model.parameters()).detach().fill_(torch.nan)
    with pytest.raises(TrGANError, match="NaN"):
        model.push_to_hub("org/hills", token=TOKEN)
    assert not hub.requests


def test_only_the_variant_and_subfolder_asked_for_are_fetched(hub, model):
    model.push_to_hub("org/hills", private=False, token=TOKEN)
    model.half().push_to_hub("org/hills", private=False, token=TOKEN, variant="fp16")
    repo = hub.repos["org/hills"]
    assert WEIGHTS in repo.files
    repo.commit({f"small/{name}": content for name, content in repo.files.items()})
    options = {"subfolder": "small", "variant": "fp16", "dtype": "auto"}
    assert TrGAN.from_pretrained("org/hills", **options).dtype == torch.float16
    (cached,) = Path(constants.HF_HUB_CACHE).rglob("*.safetensors")
    assert cached.name == "diffusion_pytorch_model.fp16.safetensors"

    cached.write_bytes(b"damaged")
    with pytest.raises(TrGANError, match="damaged"):
        TrGAN.from_pretrained("org/hills", **options)
    assert TrGAN.from_pretrained("org/hills", force_download=True, **options).generate(0)
