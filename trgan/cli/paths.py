"""Resolves and validates a command's input and output paths before any processing."""

import hashlib
import os
import unicodedata
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from trgan import images
from trgan.cli.batch import print_status
from trgan.errors import TrGANError
from trgan.images import formats, raw, reading
from trgan.utils.files import expand, is_visible

# A shell's * matches these beside the photos. Any other file argument is decoded as an image.
SIDECAR_SUFFIXES = {".aae", ".db", ".dop", ".ini", ".json", ".pp3", ".thm", ".xmp"}
# The output format for source formats that are slow to encode or too limited.
OUTPUT_FORMATS = dict.fromkeys([".heic", ".heif", ".hif", ".mpo"], "jpg")
OUTPUT_FORMATS |= dict.fromkeys([".apng", ".gif", ".jp2", ".pbm", ".pgm", ".pnm", ".ppm"], "png")
EXTRA_MODULES = {"raw": "rawpy", "video": "av"}  # the module that each extra installs

MAX_NAME_BYTES = 255  # bytes, on Linux; other systems count characters, and allow at least this

FileId = tuple[int, int]


@dataclass
class InputFiles:
    """The images and clips found in the path arguments."""

    accepts_clips: bool = False
    sources: dict[Path, Path] = field(default_factory=dict)  # source to relative output path
    unsupported_files: list[Path] = field(default_factory=list)  # unsupported files
    duplicate_files: list[Path] = field(
        default_factory=list
    )  # skipped for an image of the same stem
    errors: list[str] = field(default_factory=list)
    _added_keys: set[tuple[FileId | None, str]] = field(default_factory=set)

    def add(self, path: Path, relative_path: Path) -> None:
        """Add `path`, unless the same file was already added through another path."""
        if (key := (get_file_id(path.parent), path.name)) not in self._added_keys:
            self._added_keys.add(key)
            self.sources[path] = relative_path

    def get_required_extra(self, path: Path) -> str | None:
        """Return the extra that reads `path` if it is a RAW file or a clip."""
        is_clip = self.accepts_clips and formats.is_clip(path)
        return "raw" if raw.is_named(path) else "video" if is_clip else None

    @property
    def install_hint(self) -> str:
        """A sentence that names the extras that would read `unsupported_files`, if any."""
        extras = ",".join(
            sorted(set(filter(None, map(self.get_required_extra, self.unsupported_files))))
        )
        return extras and f" Some would be read after pip install 'trgan[{extras}]'."


def get_file_id(path: str | Path) -> FileId | None:
    """Return the device and inode numbers of `path`, or None if it does not exist."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def expand_patterns(arguments: Namespace) -> None:
    """Expand the glob patterns in every image argument, as a POSIX shell does."""

    def expand_single(name: str) -> str:
        first, *others = expand([name])
        if others:
            raise TrGANError(f"{name} matches {1 + len(others)} files, where one image is needed.")
        return first

    values = vars(arguments)
    values |= {
        key: expand(values[key]) for key in ("photos", "averaged", "references") if key in values
    }
    values |= {
        key: expand_single(values[key]) for key in ("photo", "style", "mask") if values.get(key)
    }
    values["pairs"] = [list(map(expand_single, pair)) for pair in values.get("pairs", [])]


def is_directory_argument(output: str) -> bool:
    """Whether `-o` names a directory: one that exists, ends in a slash or has no suffix."""
    return Path(output).is_dir() or output.endswith(("/", os.sep)) or not Path(output).suffix


def require_file(path: str | Path) -> None:
    if not Path(path).is_file():
        raise TrGANError(f"{path} {'is not a file' if Path(path).exists() else 'does not exist'}.")


def require_directory(output: str) -> None:
    """Raise unless `output` can be a writable directory."""
    if not is_directory_argument(output) and (images.is_picture(output) or formats.is_clip(output)):
        raise TrGANError(f"{output} names one file, but a directory is needed for the results.")
    require_writable(Path(output))


def require_writable(directory: Path) -> None:
    """Raise unless `directory` is writable or can be created."""
    ancestor = next(path for path in [directory, *directory.parents] if os.path.lexists(path))
    if not ancestor.is_dir():
        raise TrGANError(f"Cannot write in {directory}: {ancestor} is not a directory.")
    if not os.access(ancestor, os.W_OK):
        raise TrGANError(f"Cannot write in {directory}: {ancestor} is read-only.")


def find_inputs(
    names: Sequence[str], output: Path | None = None, clips: bool = False
) -> InputFiles:
    """Collect the inputs under `names`. `output` is excluded, so results are not edited again."""
    output_id = get_file_id(output) if output and output.is_dir() else None
    paths = [Path(name) for name in names if not output_id or get_file_id(name) != output_id]
    if names and not paths:
        raise TrGANError(f"{output} holds the photos themselves: name another directory.")
    if len(paths) < len(names):
        print_status(f"{output} is the output, so its images are left out.")
    inputs, visited_ids = InputFiles(accepts_clips=clips), {output_id}
    for path in paths:
        if get_file_id(path) and path.is_dir():
            _walk_directory(
                path, Path(path.resolve().name if len(paths) > 1 else ""), inputs, visited_ids
            )
        elif not get_file_id(path):
            inputs.errors.append(f"{path} does not exist.")
        elif len(paths) > 1 and path.suffix.lower() in SIDECAR_SUFFIXES:
            inputs.unsupported_files.append(path)
        else:
            inputs.add(path, Path(path.name))
    if names and not inputs.sources:
        message = f"There are no images in {paths[0]}.{inputs.install_hint}"
        raise TrGANError(" ".join(inputs.errors[:3]) or message)
    return inputs


def _walk_directory(
    directory: Path, relative_path: Path, inputs: InputFiles, visited_ids: set[FileId | None]
) -> None:
    if get_file_id(directory) in visited_ids:  # the output directory, or a symlink cycle
        return
    visited_ids.add(get_file_id(directory))
    try:
        with os.scandir(directory) as entries:
            sorted_entries = sorted(entries, key=lambda entry: (entry.is_symlink(), entry.name))
    except OSError as error:
        inputs.errors.append(f"Cannot read {directory}: {error.strerror}.")
        return
    stems = {
        Path(entry.name).stem.casefold()
        for entry in sorted_entries
        if images.is_picture(entry.name)
    }
    for entry in sorted_entries:
        path = directory / entry.name
        if not is_visible(entry.name):
            continue
        if get_file_id(path) and entry.is_dir():
            _walk_directory(path, relative_path / entry.name, inputs, visited_ids)
        elif images.is_picture(path):
            inputs.add(path, relative_path / entry.name)
        elif not (extra := inputs.get_required_extra(path)) or not find_spec(EXTRA_MODULES[extra]):
            inputs.unsupported_files.append(path)
        elif path.stem.casefold() in stems:  # shot as RAW and JPEG, or a Live Photo's clip
            inputs.duplicate_files.append(path)
        else:
            inputs.add(path, relative_path / entry.name)


def apply_output_format(
    relative_path: Path, format: str | None, source: Path | None = None
) -> Path:
    """Return `relative_path` with the suffix of `format`, or of the closest writable format."""
    suffix = relative_path.suffix.lower()
    if formats.is_clip(relative_path):
        format = _select_clip_format(suffix, source)
    elif format is None and not images.is_picture(relative_path):
        format = "tif" if raw.is_named(relative_path) else "png"
    elif format is None:
        exceeds_jpeg = (
            formats.BY_SUFFIX[suffix] == "HEIF"
            and source
            and (reading.is_deep(source) or reading.has_alpha_channel(source))
        )
        format = None if exceeds_jpeg else OUTPUT_FORMATS.get(suffix)
    return relative_path.with_suffix(f".{format}") if format else relative_path


def _select_clip_format(suffix: str, source: Path | None) -> str | None:
    """Return the output format that stores all of the clip `source`, or None to keep `suffix`."""
    if source and suffix not in (".mov", ".mkv") and find_spec(EXTRA_MODULES["video"]):
        from trgan.video.reading import has_alpha_channel, has_matroska_only_subtitles

        if has_alpha_channel(source) or has_matroska_only_subtitles(source):
            return "mkv"
    return None if suffix in formats.CLIP_FORMATS else "mp4"


def deduplicate_targets(requested_targets: dict[Path, Path]) -> dict[Path, Path]:
    """Give each source a unique target, even under case folding and Unicode normalization.

    Every source in a collision is renamed. Otherwise a photo added before a rerun could map to
    the existing result of another photo, and be skipped.
    """
    tags: list[Callable[[Path], str]] = [
        lambda source: source.suffix[1:].lower(),
        lambda source: source.absolute().parent.name,
        lambda source: hashlib.sha256(bytes(source.absolute())).hexdigest()[:8],
    ]
    targets = {source: _truncate_name(target) for source, target in requested_targets.items()}
    while collisions := _find_collisions(targets):
        if not tags:
            raise TrGANError(f"{collisions[0]} and {collisions[1]} need names that differ more.")
        tag = tags.pop(0)
        for source in collisions:
            tagged = requested_targets[source].with_stem(
                f"{requested_targets[source].stem}-{tag(source)}"
            )
            targets[source] = _truncate_name(tagged)
    return targets


def _truncate_name(target: Path) -> Path:
    """Replace the end of a name above `MAX_NAME_BYTES` with a hash of the full name."""
    if len(name := os.fsencode(target.name)) <= MAX_NAME_BYTES:
        return target
    end, stem = f"-{hashlib.sha256(name).hexdigest()[:8]}{target.suffix}", target.stem
    while len(os.fsencode(stem + end)) > MAX_NAME_BYTES:
        stem = stem[:-1]
    return target.with_name(stem + end)


def _find_collisions(targets: dict[Path, Path]) -> list[Path]:
    directories = {
        directory: os.path.realpath(directory) for directory in {t.parent for t in targets.values()}
    }
    names = {
        source: unicodedata.normalize(
            "NFD", f"{directories[target.parent]}/{target.name}"
        ).casefold()
        for source, target in targets.items()
    }
    counts = Counter(names.values())
    return [source for source, name in names.items() if counts[name] > 1]


def check_not_inputs(inputs: Iterable[str | Path], targets: Iterable[Path]) -> None:
    """Raise if a target is the same file as an input, through any path or link."""
    inputs_by_id = {get_file_id(path): path for path in inputs}
    for target in targets:
        # Resolve it first: new/../photo.jpg does not exist until new/ is created.
        if (key := get_file_id(os.path.realpath(target))) and key in inputs_by_id:
            raise TrGANError(
                f"Writing {target} would replace the input {inputs_by_id[key]}: "
                "name another output."
            )
