"""Personal content reaches a public repository only with an explicit argument."""

import io
from dataclasses import replace

import pytest
from hub_stand_in import TOKEN, Repo, serving
from PIL import Image
from training_support import EDITS, RUN, desk, train, write_config  # noqa: F401

from trgan import TrGAN, TrGANError, baselines, space
from trgan.cli import main
from trgan.direction import Sky
from trgan.hub.visibility import PublicUploadWarning

pytestmark = pytest.mark.filterwarnings("ignore::trgan.direction.direction.SkyWarning")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(tmp_path) as hub:
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setattr(space, "_stage_package", lambda _: None)  # tens of megabytes
        for name in "org/public", "spaces/org/public":
            hub.repos[name] = Repo(private=False, options={})
        yield hub


def create_model_with_sky(credit=""):
    model = TrGAN()
    Image.new("RGB", (8, 8), "blue").save(jpeg := io.BytesIO(), "JPEG")
    direction = model.look(model.generate(0))
    ((regions, change),) = direction.parts.items()
    after = replace(change.pulls[0].after, sky=Sky.of(jpeg.getvalue(), credit))
    change = replace(change, pulls=(replace(change.pulls[0], after=after),))
    model.directions["mine"] = replace(direction, parts={regions: change})
    return model


@pytest.mark.parametrize(
    ("create_model", "description"),
    [
        (create_model_with_sky, "skies from your photos"),
        (lambda: TrGAN(adapter_views=1), "outlines of your camera views"),
        (lambda: baselines.Gatys(size=32), "your photo"),
    ],
    ids=["sky", "adapter", "gatys"],
)
def test_push_requires_private_false_for_personal_content(hub, create_model, description):
    model = create_model()
    with pytest.raises(TrGANError, match=f"is public.*{description}.*private=False"):
        model.push_to_hub("public")
    assert not hub.repos["org/public"].files
    model.push_to_hub("org/private")
    assert hub.repos["org/private"].private and hub.repos["org/private"].files
    with pytest.warns(PublicUploadWarning, match=description):
        model.push_to_hub("org/public", private=False)
    assert hub.repos["org/public"].files


def test_push_reports_public_repository_without_personal_content(hub):
    with pytest.warns(PublicUploadWarning, match="'org/public' is public"):
        create_model_with_sky(credit="CC0").push_to_hub("org/public")
    assert hub.repos["org/public"].files


@pytest.mark.parametrize("source", ["mine", "org/mine"])
@pytest.mark.parametrize("protected", [False, True])
def test_space_requires_public_flag_for_personal_content(hub, capsys, source, protected):
    repo = hub.repos["spaces/org/public"]
    repo.private = repo.protected = protected
    model = TrGAN(adapter_views=1)
    (model.push_to_hub if "/" in source else model.save_pretrained)(source)
    assert main(["space", "org/public", "--model", source]) == 1 and not repo.files
    assert f"camera views in '{source}'" in capsys.readouterr().err
    assert main(["space", "org/public", "--model", source, "--public"]) == 0 and repo.files
    assert "anyone can download outlines" in capsys.readouterr().err


def test_trainer_rejects_public_push_of_personal_content_before_training(hub, tmp_path):
    create_model_with_sky().save_pretrained("base")
    write_config(tmp_path / "c.toml", EDITS, networks="")
    arguments = *RUN, "--init", "base", "--push-to-hub", "org/public"
    with pytest.raises(TrGANError, match=r"skies from your photos.*--public"):
        train(*arguments)
    assert not (tmp_path / "run/checkpoint.safetensors").exists()
    with pytest.warns(PublicUploadWarning, match="skies from your photos"):
        train(*arguments, "--public")
    assert TrGAN.from_pretrained("org/public").directions["mine"].skies
