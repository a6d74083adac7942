"""The model card: stored in card.json, and rendered to README.md with its manual edits."""

import io
import json
import math
import re
from collections.abc import Container
from dataclasses import asdict
from pathlib import Path

import huggingface_hub as hf
from PIL import Image

from trgan.cards import Card
from trgan.errors import TrGANError
from trgan.hub.client import is_repo_id
from trgan.hub.model_files import check_names, write_json
from trgan.hub.readme_merge import ReadmeEdits, compute_checksum, compute_checksums, merge_readme
from trgan.utils.files import read_json

README, CARD, SHEET, BEFORE_AFTER = "README.md", "card.json", "samples.png", "before-after.png"
FILES = README, CARD, SHEET, BEFORE_AFTER
TASK = "image-to-image"

# Keys of card.json that describe README.md.
BASE_CHECKSUMS = "readme_checksums"  # of the generated text, for `merge_readme`
COPY_CHECKSUM = "readme_copy_checksum"  # of the whole file, if its edits were made elsewhere

SNIPPET = """\
from trgan import TrGAN, images

model = TrGAN.from_pretrained("{source}")

# Generated scenes stand in for your own pictures, which can be paths or PIL images.
before, after, photo = (model.generate(seed) for seed in (1, 2, 3))

change = model.direction(before, after)
images.save(model.edit(photo, change, strength=0.8), "edited.png", overwrite=True)
"""

_CODE = (
    r"^```\w*\n(?:(?!.*```).*\n)*```$",  # a block
    r"(?<!\S)[(*]*`[^`\n|]+`(?!`)",  # a span that no URL or table cell can end inside
)
_LINK = r"<https?://[\w./:%?=&#~+@,;!-]+>"
_UNSAFE_SYNTAX = r"\\?[<`]|~(?=~~)"
_ESCAPE = r"\\[^<`]"


def write(
    directory: Path,
    card: Card,
    sheet: Image.Image | None,
    before_after: Image.Image | None,
    snippet: str,
    repo_id: str | None,
    loaded_edits: ReadmeEdits | None = None,
    previous_directory: Path | None = None,
) -> None:
    """Write card.json, README.md and the card's images into `directory`.

    README.md keeps the manual edits made in `previous_directory`, whose files these will replace.
    If there are none, it takes `loaded_edits`, those of the directory that the model came from.
    """
    # A score that could not be measured is NaN, which JSON cannot hold.
    scores = {name: float(value) for name, value in card.scores.items() if math.isfinite(value)}
    content = {**asdict(card), "scores": scores}
    images = {name: x for name, x in ((SHEET, sheet), (BEFORE_AFTER, before_after)) if x}
    readme = (
        _render_readme(Card(**content), images, snippet, repo_id).encode(errors="replace").decode()
    )
    content[BASE_CHECKSUMS] = " ".join(compute_checksums(readme))

    edits, is_copy = None, True
    if previous_directory and (edits := read_readme_edits(previous_directory, snippet)):
        is_copy = _read_metadata(previous_directory, COPY_CHECKSUM) == compute_checksum(edits.text)
    if edits := (loaded_edits or edits) if is_copy else edits:
        readme = merge_readme(readme, edits)
        if is_copy:
            content[COPY_CHECKSUM] = compute_checksum(readme)

    write_json(directory / CARD, content)
    (directory / README).write_bytes(readme.encode(errors="surrogateescape"))
    for name, image in images.items():
        image.convert("RGB").save(directory / name)


def read_readme_edits(directory: Path, snippet: str) -> ReadmeEdits | None:
    """Return the manual edits of the README.md in `directory`, or None if it has none."""
    if not (directory / README).exists():
        return None
    content = (directory / README).read_bytes()
    try:
        text = content.decode(json.detect_encoding(content), "surrogateescape")
    except UnicodeDecodeError as error:
        raise TrGANError(f"{README} is damaged (the model also loads without it)") from error
    text = re.sub(r"\r\n?", "\n", text)
    checksums = compute_checksums(text)
    base_checksums = _read_metadata(directory, BASE_CHECKSUMS).split()
    base_checksums = base_checksums or _reconstruct_checksums(directory, text, snippet)
    return None if checksums in (base_checksums, []) else ReadmeEdits(text, base_checksums)


def _read_metadata(directory: Path, key: str) -> str:
    """Return a value of card.json, or "" if the file or the key is missing or invalid."""
    try:
        return str(read_json(directory / CARD).get(key, ""))
    except TrGANError:
        return ""


def _reconstruct_checksums(directory: Path, text: str, snippet: str) -> list[str]:
    """Render the stored card again, for a card.json without `BASE_CHECKSUMS` (version 0.1)."""
    if "images.save(" not in text:  # the snippets of version 0.1 called `Image.save`
        snippet = re.sub(r'images\.save\((.*), (".*"), overwrite=True\)', r"\1.save(\2)", snippet)
        snippet = snippet.replace(", images\n", "\n")
    source = re.search(r'^model = [\w.]+\("([\w.-]+/[\w.-]+)"\)', text, re.MULTILINE)
    repo_id = source[1] if source else None
    image_names = [name for name in (SHEET, BEFORE_AFTER) if f"]({name})" in text]
    try:
        card = _read_card(directory / CARD)
    except TrGANError:  # only lines that are still in `text` are known to be generated
        candidates = compute_checksums(_render_readme(Card(), image_names, snippet, repo_id))
        present = set(compute_checksums(text))
        return [checksum for checksum in candidates if checksum in present]
    return compute_checksums(_render_readme(card, image_names, snippet, repo_id))


def read(directory: Path) -> tuple[Card, Image.Image | None, Image.Image | None]:
    """Return a saved model's card and its two images, all of which are optional."""
    return (
        _read_card(directory / CARD) if (directory / CARD).exists() else Card(),
        _read_image(directory / SHEET),
        _read_image(directory / BEFORE_AFTER),
    )


def _read_card(path: Path) -> Card:
    defaults = asdict(Card())
    content = defaults | read_json(path)
    for key in BASE_CHECKSUMS, COPY_CHECKSUM:
        content.pop(key, None)
    check_names(CARD, "key", content, defaults)
    for key, value in content.items():
        if type(value) is not type(defaults[key]):
            raise TrGANError(f"{key!r} in {CARD} is not a {type(defaults[key]).__name__}")
    if not all(isinstance(score, int | float) for score in content["scores"].values()):
        raise TrGANError(f"a score in {CARD} is not a number")
    return Card(**content)


def _read_image(path: Path) -> Image.Image | None:
    """Verify the PNG and open it lazily, since most loads never use its pixels."""
    if not path.exists():
        return None
    content = path.read_bytes()
    try:
        Image.open(io.BytesIO(content), formats=["PNG"]).verify()
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise TrGANError(f"{path.name} is damaged (the model also loads without it)") from error
    return Image.open(io.BytesIO(content))


def _render_front_matter(card: Card, title: str) -> str:
    dataset = card.scores_dataset or "held-out pictures"
    results = [
        hf.EvalResult(
            task_type=TASK,
            dataset_type=dataset if is_repo_id(dataset) else _slugify(dataset),
            dataset_name=dataset,
            metric_type=_slugify(name),
            metric_name=name,
            metric_value=value,
        )
        for name, value in card.scores.items()
    ]
    data = hf.ModelCardData(
        license=card.license or None,
        library_name="trgan",
        pipeline_tag=TASK,
        tags=["gan", "image-editing", "color-transfer"],
        # The Hub refuses a card whose base is not one of its ids.
        base_model=card.base_model if is_repo_id(card.base_model) else None,
        model_name=title if results else None,
        eval_results=results or None,
    )
    return data.to_yaml()


def _slugify(name: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", name.lower())) or "other"


def _render_readme(card: Card, images: Container[str], snippet: str, repo_id: str | None) -> str:
    title = card.title or (repo_id.split("/")[-1] if repo_id else "A model for the trgan package")
    location_hint = "" if repo_id else ", run this in the model's folder"
    code = snippet.replace("{source}", repo_id or ".")
    scores_note = _sanitize_markdown(card.scores_note)
    sections = {
        "Use": f"With the `trgan` package installed{location_hint}:\n\n```python\n{code}```",
        "Scores": f"{_render_scores(card.scores)}\n\n{scores_note}".strip(),
        "Training data": _sanitize_markdown(card.data),
        "Training": _sanitize_markdown(card.recipe),
        "Departures from the paper": _sanitize_markdown(card.departures),
        "Limits": _sanitize_markdown(card.limits),
        "Licence": plain(card.license),
    }
    parts = [
        f"---\n{_render_front_matter(card, title)}\n---",
        f"# {plain(title)}",
        _sanitize_markdown(card.summary),
        f"Fine-tuned from {plain(card.base_model)}." if card.base_model else "",
        f"![A photo before and after its edits]({BEFORE_AFTER})" if BEFORE_AFTER in images else "",
        _sanitize_markdown(card.caption) if BEFORE_AFTER in images else "",
        f"![Scenes generated by this model]({SHEET})" if SHEET in images else "",
        *(f"## {heading}\n\n{text}" for heading, text in sections.items() if text),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _render_scores(scores: dict[str, float]) -> str:
    rows = [
        f"| {plain(name)} | {value:{',.0f' if abs(value) >= 1000 else '.4g'}} |"
        for name, value in scores.items()
    ]
    return "\n".join(["| Measure | Value |", "|---|--:|", *rows]) if rows else ""


def plain(text: str) -> str:
    """Return `text` as one line with all Markdown syntax escaped."""
    escaped = re.sub(r"[\\`*_\[\]>|&~#$]", r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("<", "&lt;")  # an autolinked URL would consume a backslash escape


def _sanitize_markdown(markdown: str) -> str:
    """Escape HTML and unclosed code fences in `markdown`.

    `<` stays unescaped in code. What counts as code depends on context, so a parser verifies it.
    """

    def escape_syntax(*preserved_patterns: str) -> str:
        pattern = f"(?m)({'|'.join([_ESCAPE, *preserved_patterns])})|{_UNSAFE_SYNTAX}"
        return re.sub(pattern, lambda match: match[1] or f"&#{ord(match[0][-1])};", lines)

    lines = "\n".join(markdown.strip().splitlines())
    with_code = escape_syntax(*_CODE, _LINK)
    return with_code if _is_safe_markdown(with_code) else escape_syntax()


def _is_safe_markdown(markdown: str) -> bool:
    """Return whether every `<` is in code or begins a link, and no block is left open."""
    from markdown_it import MarkdownIt

    blocks = MarkdownIt("commonmark").enable("table").parse(f"{markdown}\n\n# Next")
    tokens = [token for block in blocks for token in block.children or [block]]
    code = [token.content for token in tokens if token.type in ("fence", "code_inline")]
    links = sum(token.type == "link_open" and token.markup == "autolink" for token in tokens)
    is_closed = blocks[-1].type == "heading_close"
    return is_closed and markdown.count("<") == "".join(code).count("<") + links
