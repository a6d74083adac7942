"""Three-way merge of a manually edited README.md with a newly generated one.

The unit of comparison is a non-blank line, or a top-level key of the YAML front matter with its
value. The common ancestor is stored only as a checksum for each unit.
"""

import re
import zlib
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

_FRONT_MATTER = re.compile(r"---[ \t]*\n((?:.*\n)*?)(?=---[ \t]*$)", re.MULTILINE)
_YAML_KEY = re.compile(r"\n([\w-]+):")


class ReadmeEdits(NamedTuple):
    """A README's current text, with the checksums of the generated text that it started from."""

    text: str
    base_checksums: list[str]


class _Hunk(NamedTuple):
    """Replaces the ancestor's units from index `start` to `stop` with `units`."""

    start: int
    stop: int
    units: list[str]


def compute_checksum(text: str) -> str:
    """Return a CRC-32 that ignores leading line breaks and trailing whitespace."""
    content = re.sub(r"\A\s*\n", "", text).rstrip().encode(errors="surrogateescape")
    return f"{zlib.crc32(content):08x}"


def compute_checksums(text: str) -> list[str]:
    """Return the checksum of each unit of `text`."""
    return [compute_checksum(unit) for unit in _split_units(text)]


def merge_readme(generated: str, edits: ReadmeEdits) -> str:
    """Return `generated` with `edits` applied. In a conflict, `edits` takes priority."""
    edited_units, generated_units = _split_units(edits.text), _split_units(generated)
    manual_hunks, unchanged_units = _diff_units(edits.base_checksums, edited_units)
    generated_hunks, _ = _diff_units(edits.base_checksums, generated_units)
    shared_keys = _find_yaml_keys(edits.text) & _find_yaml_keys(generated)
    added_keys = {_get_key(unit) for hunk in manual_hunks for unit in hunk.units} & shared_keys

    hunks = list(manual_hunks)
    for start, stop, units in generated_hunks:
        # Discard what was already typed at this position, and duplicates of a YAML key.
        adjacent = [hunk for hunk in manual_hunks if hunk.start <= stop and start <= hunk.stop]
        duplicates = {unit.strip() for hunk in adjacent for unit in hunk.units}
        units = [x for x in units if x.strip() not in duplicates and _get_key(x) not in added_keys]
        overlaps = (x.start < x.stop and x.start < stop and start < x.stop for x in adjacent)
        if not any(overlaps):
            hunks.append(_Hunk(start, stop, units))

    merged, position = [], 0
    for start, stop, units in sorted(hunks, key=lambda hunk: (hunk.start, hunk.stop)):
        merged += [unchanged_units[index] for index in range(position, start)] + units
        position = max(position, stop)
    merged += [unchanged_units[index] for index in range(position, len(edits.base_checksums))]
    return "".join(merged).removeprefix("\n") + "\n"


def _split_units(text: str) -> list[str]:
    """Split `text` so that each unit starts with the line breaks that precede it."""
    boundary = match.end() - 1 if (match := _FRONT_MATTER.match(text)) else -1
    text = f"\n{text}"
    entries = re.split(r"(?=\n[\w#])", text[: boundary + 1])
    return [*filter(None, entries), *re.findall(r"\s*\S.*", text[boundary + 1 :].rstrip())]


def _get_key(unit: str) -> str | None:
    return match[1] if (match := _YAML_KEY.match(unit)) else None


def _find_yaml_keys(text: str) -> set[str]:
    return set(_YAML_KEY.findall(match[0])) if (match := _FRONT_MATTER.match(text)) else set()


def _diff_units(
    base_checksums: Sequence[str], units: list[str]
) -> tuple[list[_Hunk], dict[int, str]]:
    """Return the hunks that turn the ancestor into `units`, and its unchanged units by index."""
    matcher = SequenceMatcher(None, base_checksums, list(map(compute_checksum, units)), False)
    hunks: list[_Hunk] = []
    unchanged_units: dict[int, str] = {}
    for operation, start, stop, first, last in matcher.get_opcodes():
        if operation == "equal":
            unchanged_units.update(enumerate(units[first:last], start))
        elif stop - start == last - first:  # such as table rows, which merge independently
            hunks += [_Hunk(i, i + 1, [unit]) for i, unit in enumerate(units[first:last], start)]
        else:
            hunks.append(_Hunk(start, stop, units[first:last]))
    return hunks, unchanged_units
