"""The model card."""

import json
import random
from dataclasses import replace

import cmarkgfm
import numpy as np
import pytest
import yaml
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from PIL import Image

from trgan import TrGAN, TrGANError
from trgan.cards import Card
from trgan.export import showcase
from trgan.hub import card_files

CARD = Card(
    summary="Hills at **64 px**.",
    data="Photos by Zoë, <https://example.org/hills>, CC BY 4.0.",
    recipe="Run `train.py --data <folder>` with {braces}.\n\n```sh\nls <here>\n```",
    departures="- A pretrained critic.",
    limits="Error < 16 only outdoors.",
    license="cc-by-4.0",
    scores={"edit error": 15.2341, "images": 120000.0},
    scores_note="On held-out cameras.",
)


def rendered(folder):
    """The card's front matter, and the rest as a page."""
    _, front_matter, body = (folder / "README.md").read_text("utf-8").split("---\n", 2)
    return yaml.safe_load(front_matter), MarkdownIt("commonmark").enable("table").render(body)


def test_the_card_shows_every_part_and_survives_loading(model, tmp_path):
    model.card, model.sheet = CARD, model.generate(0)
    model.save_pretrained(tmp_path)
    front_matter, page = rendered(tmp_path)
    assert front_matter["license"] == "cc-by-4.0" and front_matter["library_name"] == "trgan"
    for part in [
        "<strong>64 px</strong>",
        'Zoë, <a href="https://example.org/hills">',
        "<code>train.py --data &lt;folder&gt;</code> with {braces}.",
        '<code class="language-sh">ls &lt;here&gt;\n</code>',
        "<li>A pretrained critic.</li>",
        "Error &lt; 16 only outdoors.",
        "<td>edit error</td>",
        ">15.23</td>",
        ">120,000</td>",
        "On held-out cameras.",
        '<img src="samples.png"',
    ]:
        assert part in page

    loaded = TrGAN.from_pretrained(tmp_path)
    assert loaded.card == CARD and loaded.sheet.tobytes() == model.sheet.tobytes()


def test_the_hub_reads_the_title_the_scores_and_the_base(model, tmp_path):
    model.card = replace(CARD, title="Hills: *all* year", base_model="org/base")
    showcase.add(model)
    model.save_pretrained(tmp_path)
    data = ModelCard.load(tmp_path / "README.md").data
    assert {x.metric_name: x.metric_value for x in data.eval_results} == CARD.scores
    assert (data.model_name, data.base_model) == ("Hills: *all* year", "org/base")
    _, page = rendered(tmp_path)
    assert "<h1>Hills: *all* year</h1>" in page and '<img src="before-after.png"' in page
    assert "Aitzol Berasategi" in page
    picture = np.asarray(TrGAN.from_pretrained(tmp_path).before_after, int)
    before, after = np.split(picture, 2, axis=1)
    assert np.abs(after - before).mean() > 5

    model.card.base_model = "landscape"  # which the Hub would refuse as an id
    model.save_pretrained(tmp_path)
    front_matter, page = rendered(tmp_path)
    assert "base_model" not in front_matter and "Fine-tuned from landscape." in page


def test_a_blank_card_claims_nothing(model, tmp_path):
    model.save_pretrained(tmp_path)
    front_matter, page = rendered(tmp_path)
    assert "license" not in front_matter and "<img" not in page and page.count("<h2>") == 1


def test_the_snippet_runs_in_the_models_folder(model, tmp_path, monkeypatch):
    model.save_pretrained(tmp_path)
    monkeypatch.chdir(tmp_path)
    exec((tmp_path / "README.md").read_text().split("```python")[1].split("```")[0], {})
    with Image.open("edited.png") as edited:
        assert edited.size == model.generate(3).size


def test_scores_may_be_numpy_numbers_or_unmeasured(model, tmp_path):
    model.card = Card(scores={"carry": np.float32(0.5), "fid": float("nan")})
    model.save_pretrained(tmp_path)
    assert TrGAN.from_pretrained(tmp_path).card.scores == {"carry": 0.5}


def test_any_text_stays_text(tmp_path):
    pieces = [
        *"`\\|*_#&<>[]:\n ",
        "```",
        "~~~",
        "---",
        "\n\n",
        "<script>",
        "<!--",
        "<b x=1>",
        "[a](b)",
    ]
    rng = random.Random(0)
    for _ in range(300):
        text = "x" + "".join(rng.choices(pieces, k=8))
        card = replace(CARD, summary=text, limits=text, license=text, scores={text: 1.0})
        card_files.write(tmp_path, card, None, None, card_files.SNIPPET, None)
        assert card_files.read(tmp_path) == (card, None, None)

        front_matter, body = (tmp_path / "README.md").read_text("utf-8")[4:].split("\n---\n", 1)
        assert yaml.safe_load(front_matter)["license"] == text
        page = MarkdownIt("commonmark").enable("table").render(body)
        assert not any(tag in page for tag in ["<script", "<!--", "<b "]), text
        assert page.count("<h2>Licence</h2>") == page.count("<h2>Use</h2>") == 1, text
        plain = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;")
        assert f"<td>{plain.replace('>', '&gt;')}</td>" in page, text


TAG = "<zz a=1>"
PIECES = [
    *'`\\|*[]()<>"\n\r\t ',
    *[TAG, f"`{TAG}`", "\n", "\n\n", "\n```\n"] * 3,
    "``",
    "~~~",
    "- ",
]
PIECES += [
    "> ",
    "    ",
    "1. ",
    "\n-|-\n",
    "[a]: ",
    "[a](",
    "![",
    "[^a]",
    "www.a.org/",
    "<http://a.b/",
]
RENDERERS = [
    MarkdownIt("commonmark").render,
    MarkdownIt("commonmark").enable("table").render,
    lambda page: cmarkgfm.github_flavored_markdown_to_html(page, cmarkgfm.Options.CMARK_OPT_UNSAFE),
]


def test_no_text_becomes_html_in_any_renderer():
    rng = random.Random(0)
    texts = [
        f"a|b\n-|-\n`x|{TAG}`",
        f"```\r```\r{TAG}\n```",
        f"[a](b '`'){TAG}`",
        f"www.a.org/{TAG}",
    ]
    texts += ["".join(rng.choices(PIECES, k=rng.randint(2, 12))) for _ in range(1000)]
    for text, other in zip(texts, reversed(texts), strict=True):
        card = Card(summary=other, limits=text, scores={text: 1.0}, scores_note=text, license="mit")
        body = card_files._render_readme(card, (), "", None).split("\n---\n", 1)[1]
        for render in RENDERERS:
            page = render(body)
            assert "<zz" not in page and "<h2>Licence</h2>" in page, (text, other)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"sumary": ""}, "unknown key 'sumary'"),
        ({"limits": 3}, "'limits' in card.json is not a str"),
        ({"scores": {"carry": "high"}}, "not a number"),
    ],
)
def test_a_wrong_card_is_refused(model, tmp_path, content, cause):
    model.save_pretrained(tmp_path)
    (tmp_path / "card.json").write_text(json.dumps(content))
    with pytest.raises(TrGANError, match=cause):
        TrGAN.from_pretrained(tmp_path)
