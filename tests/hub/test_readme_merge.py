"""Manual edits of a model's README.md survive saving and pushing."""

import json
import random
from dataclasses import replace

import pytest
from hub_stand_in import TOKEN, Repo, serving
from huggingface_hub import ModelCard

from trgan import TrGAN
from trgan.cards import Card
from trgan.hub import card_files

CARD = Card(summary="Hills.", limits="Outdoors only.", scores={"error": 15.5, "carry": 0.25})
NOTE = "\n## Citation\n\nCafé, 2026.\n"
RELEASE_README = """\
---
library_name: trgan
pipeline_tag: image-to-image
tags:
- gan
- image-editing
- color-transfer
---

# hills

Hills.

## Use

With the `trgan` package installed:

```python
from trgan import TrGAN

model = TrGAN.from_pretrained("org/hills")

# Generated scenes stand in for your own pictures, which can be paths or PIL images.
before, after, photo = (model.generate(seed) for seed in (1, 2, 3))

change = model.direction(before, after)
model.edit(photo, change, strength=0.8).save("edited.png")
```
"""


def write_card(directory, card):
    """Write the card's files over those in `directory`, and return the README."""
    directory.mkdir(exist_ok=True)
    card_files.write(directory, card, None, None, card_files.SNIPPET, None, None, directory)
    return (directory / "README.md").read_text("utf-8")


EDITS = {
    "append": lambda text: text + NOTE,
    "reword": lambda text: text.replace("Outdoors only.", "Mostly outdoors."),
    "delete": lambda text: text.replace("\n## Limits\n\nOutdoors only.\n", ""),
    "tag": lambda text: text.replace("- gan\n", "- gan\n- hills\n"),
    "key": lambda text: text.replace("tags:\n", "# mine\nlanguage: en\ntags:\n"),
    "row": lambda text: text.replace("| carry |", "| Carry (higher is better) |"),
    "insert": lambda text: text.replace("\n## Use", "\nA note.\n\n\n    code\n\n## Use"),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_merge_keeps_edit_and_updates_generated_lines(tmp_path, edit):
    original = write_card(tmp_path, CARD)
    assert edit(original) != original
    (tmp_path / "README.md").write_text(edit(original), "utf-8")
    for error in 12.5, 11.5, 11.5:
        card = replace(CARD, scores={"error": error, "carry": 0.25}, recipe=f"{error} epochs.")
        assert write_card(tmp_path, card) == edit(write_card(tmp_path / "unedited", card))


def test_merge_keeps_every_typed_line_for_random_edits(tmp_path):
    generator = random.Random(0)
    for trial in range(30):
        directory, text = tmp_path / str(trial), ""
        for revision in range(3):
            fields = generator.sample(["summary", "data", "recipe", "limits", "license"], 3)
            merged = write_card(directory, Card(**{x: f"{x}{revision}" for x in fields}))
            typed = [line for line in text.splitlines() if line.startswith("typed")]
            assert [line for line in merged.splitlines() if line.startswith("typed")] == typed
            lines = merged.splitlines()
            for count in range(generator.randint(1, 4)):
                start = generator.randint(0, len(lines))
                lines[start : start + generator.choice([0, 1, 5])] = [f"typed {revision} {count}"]
            text = "\n".join(lines)
            (directory / "README.md").write_text(text)


def test_merge_keeps_rewritten_readme(tmp_path):
    write_card(tmp_path, CARD)
    (tmp_path / "README.md").write_text("# Mine\n\nAll new.\n")
    assert write_card(tmp_path, replace(CARD, summary="Other.")) == "# Mine\n\nAll new.\n"


def test_merge_prefers_typed_yaml_key_to_generated_one(tmp_path):
    original = write_card(tmp_path, CARD)
    (tmp_path / "README.md").write_text(original.replace("tags:\n", "license: other\ntags:\n"))
    merged = write_card(tmp_path, replace(CARD, license="mit"))
    assert ModelCard(merged).data.license == "other" and merged.count("\nlicense:") == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_merge_reads_windows_encodings(tmp_path, encoding):
    original = write_card(tmp_path, CARD)
    (tmp_path / "README.md").write_text(original + NOTE, encoding, newline="\r\n")
    assert write_card(tmp_path, CARD) == original + NOTE


@pytest.mark.parametrize("note", ["", NOTE], ids=["unedited", "edited"])
def test_merge_finds_edits_in_readme_without_checksums(tmp_path, note):
    (tmp_path / "card.json").write_text(json.dumps({"summary": "Hills."}))
    (tmp_path / "README.md").write_text(RELEASE_README + note, "utf-8")
    card = Card(summary="Dunes.")
    assert write_card(tmp_path, card) == write_card(tmp_path / "unedited", card) + note


def test_save_applies_card_json_edit_and_keeps_readme_edit(model, tmp_path):
    model.card = CARD
    model.save_pretrained(tmp_path / "model")
    readme, card_path = tmp_path / "model/README.md", tmp_path / "model/card.json"
    readme.write_text(readme.read_text("utf-8") + NOTE, "utf-8")
    card_path.write_text(card_path.read_text().replace("Hills.", "Dunes."))
    expected = readme.read_text("utf-8").replace("Hills.", "Dunes.")
    loaded = TrGAN.from_pretrained(tmp_path / "model")
    for name in "model", "copy":
        loaded.save_pretrained(tmp_path / name)
        assert (tmp_path / name / "README.md").read_text("utf-8") == expected

    readme.write_text(expected.replace("2026", "2027"), "utf-8")  # newer than `loaded`
    for _ in range(2):
        loaded.save_pretrained(tmp_path / "model")
        assert readme.read_text("utf-8") == expected.replace("2026", "2027")


def test_push_uploads_local_edits_and_keeps_remote_edits(model, tmp_path):
    model.save_pretrained(tmp_path / "model")
    readme = tmp_path / "model/README.md"
    original = readme.read_text()
    with serving(tmp_path) as hub:
        for note in "First note.", "Second note.":
            readme.write_text(f"{original}\n{note}\n")
            TrGAN.from_pretrained(readme.parent).push_to_hub("org/hills", token=TOKEN)
            text = hub.repos["org/hills"].files["README.md"].decode()
            assert text.endswith(f"```\n\n{note}\n") and '("org/hills")' in text

        repo = hub.repos["org/hills"]
        repo.commit(repo.files | {"README.md": (text + NOTE).encode()})
        model.push_to_hub("org/hills", token=TOKEN)
        assert repo.files["README.md"].decode() == text + NOTE


def test_push_extends_readme_of_repository_without_model(model, tmp_path):
    with serving(tmp_path) as hub:
        repo = hub.repos["org/hills"] = Repo(private=True, options={})
        repo.commit({"README.md": b"---\nlicense: mit\n---\n\nComing soon.\n"})
        model.push_to_hub("org/hills", token=TOKEN)
    card = ModelCard(repo.files["README.md"].decode())
    assert (card.data.license, card.data.library_name) == ("mit", "trgan")
    assert "Coming soon." in card.text and '("org/hills")' in card.text
