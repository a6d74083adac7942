"""Saving a model is atomic for `from_pretrained`."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image

from trgan import TrGAN, TrGANError
from trgan.cards import Card
from trgan.hub import transaction


@pytest.fixture
def versions(model, tmp_path):
    """Two models of equal shapes, so that mixed files would load. The first is saved."""
    model.sheet = Image.new("RGB", (8, 8))
    model.save_pretrained(tmp_path / "model")
    newer = TrGAN(regions=tuple("abcd"))
    newer.card, newer.before_after = Card("Newer."), model.sheet
    return model, newer


def summarize_model(model):
    weights = torch.cat([tensor.flatten() for tensor in model.state_dict().values()])
    image_flags = model.sheet is None, model.before_after is None
    return list(model.config.regions), model.card, image_flags, weights.numpy().tobytes()


def read_tree(directory):
    files = filter(Path.is_file, directory.rglob("*"))
    return {path.relative_to(directory): path.read_bytes() for path in files}


def capture_crash_states(model, directory, monkeypatch):
    """Save `model`, and return a copy of `directory` from before each rename and deletion."""
    copies = []

    def wrap_operation(operation):
        def copy_and_call(*args, **kwargs):
            copies.append(shutil.copytree(directory, f"{directory}-{len(copies)}"))
            return operation(*args, **kwargs)

        return copy_and_call

    with monkeypatch.context() as patch:
        for name in "replace", "unlink":
            patch.setattr(Path, name, wrap_operation(getattr(Path, name)))
        model.save_pretrained(directory)
    return list(map(Path, copies))


def test_directory_loads_one_version_after_crash_at_any_step(versions, tmp_path, monkeypatch):
    crash_states = capture_crash_states(versions[1], tmp_path / "model", monkeypatch)
    expected, loaded_versions = list(map(summarize_model, versions)), []
    for directory in crash_states:
        files = read_tree(directory)
        loaded_versions.append(expected.index(summarize_model(TrGAN.from_pretrained(directory))))
        assert read_tree(directory) == files
        versions[1].save_pretrained(directory)
        assert read_tree(directory) == read_tree(tmp_path / "model")
    assert loaded_versions == sorted(loaded_versions) and sum(loaded_versions[:-3]) > 0


def test_failed_save_after_crash_keeps_committed_version(versions, tmp_path, monkeypatch):
    directory = capture_crash_states(versions[1], tmp_path / "model", monkeypatch)[4]
    assert json.loads((directory / "config.json").read_text())["unfinished"]
    next(versions[0].parameters()).detach().fill_(torch.nan)
    with pytest.raises(TrGANError, match="NaN"):
        versions[0].save_pretrained(directory)
    assert read_tree(directory) == read_tree(tmp_path / "model")


def test_load_rejects_journal_without_staged_files(versions, tmp_path, monkeypatch):
    directory = capture_crash_states(versions[1], tmp_path / "model", monkeypatch)[4]
    shutil.rmtree(directory / transaction.STAGING_DIRECTORY)
    with pytest.raises(TrGANError, match="copied during a save"):
        TrGAN.from_pretrained(directory)


def test_keyboard_interrupt_between_renames_keeps_new_version(versions, tmp_path, monkeypatch):
    replace = Path.replace

    def interrupt_at_weights(source, target):
        if source.suffix == ".safetensors":
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupt_at_weights)
    with pytest.raises(KeyboardInterrupt):
        versions[1].save_pretrained(tmp_path / "model")
    loaded = TrGAN.from_pretrained(tmp_path / "model")
    assert summarize_model(loaded) == summarize_model(versions[1])


def test_save_rejects_concurrent_writer(model, tmp_path):
    with transaction.replace_files(tmp_path, TrGAN.files()) as staging:
        model._write(staging, None)
        with pytest.raises(TrGANError, match="another process is saving"):
            TrGAN().save_pretrained(tmp_path)
    assert summarize_model(TrGAN.from_pretrained(tmp_path)) == summarize_model(model)
