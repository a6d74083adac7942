"""Resumable writing of an output directory, which never mixes the results of two edits.

Each result stores a provenance hash in its metadata: a digest of the edit and a checksum of the
source. The hash is written atomically with the result, survives copying, and contains no path.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import zlib
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import torch
from PIL import Image

from trgan import images
from trgan.cli import batch
from trgan.errors import TrGANError
from trgan.images import DeepImage, catalogue, formats, reading
from trgan.images.sequences import ImageSequence, save_sequence
from trgan.utils import drafts

if TYPE_CHECKING:
    from trgan import Direction, TrGAN

Subject = TypeVar("Subject", Path, int)  # a photo or a seed

# The options that affect a result, besides its file name and the mask.
DIGEST_OPTIONS = "strength", "steps", "keep_gps", "quality", "size"
SAVE_OPTIONS = "overwrite", "keep_gps", "quality"
CONFLICT_HINT = "add --overwrite to replace it, or name another directory"


def compute_edit_digest(arguments: Namespace, model: TrGAN, direction: Direction | None) -> str:
    """Return a digest that is equal for two commands only if all their results would be equal."""
    change = {} if direction is None else direction.to_dict()
    change.pop("model", None)  # only the name of the model directory
    options = {name: value for name in DIGEST_OPTIONS if (value := getattr(arguments, name, None))}
    if mask := getattr(arguments, "mask", None):
        options["mask"] = _compute_checksum(Path(mask))
    digest = hashlib.sha256(json.dumps([change, options], sort_keys=True).encode())
    for _, tensor in sorted(model.state_dict().items()):
        digest.update(tensor.flatten().contiguous().view(torch.uint8).numpy(force=True).data)
    return digest.hexdigest()[:16]


def _compute_checksum(subject: Path | int) -> int:
    """Return a seed itself, or the CRC-32 of a file: copying changes mtime, and SHA is slower."""
    if isinstance(subject, int):
        return subject
    checksum = 0
    try:
        with subject.open("rb") as file:
            while block := file.read(2**20):
                checksum = zlib.crc32(block, checksum)
    except OSError as error:
        raise TrGANError(f"Cannot read {subject}: {error.strerror}.") from error
    return checksum


def write_results(
    arguments: Namespace,
    targets: Mapping[Subject, Path],
    edit_digest: str,
    render: Callable[[Subject], Image.Image | DeepImage | ImageSequence],
    unit: str,
    failed_count: int = 0,
    write_clip: Callable[[Subject, str], list[str]] | None = None,
) -> int:
    """Write each subject's result unless it already exists, and return the exit status.

    `write_clip` takes a subject and its provenance hash, and returns the loss warnings.
    """
    for directory in {target.parent for target in targets.values()}:
        drafts.sweep(directory)
    existing_targets = [] if arguments.overwrite else filter(os.path.isfile, targets.values())
    hashes = {target: _read_provenance_hash(target) for target in existing_targets}
    for target, provenance_hash in hashes.items():  # fail before writing anything
        if provenance_hash and not provenance_hash.startswith(edit_digest):
            raise TrGANError(
                f"{target} is the result of another change or other options: {CONFLICT_HINT}."
            )
    first_mtime = min((path.stat().st_mtime for path in hashes if hashes[path]), default=math.inf)
    clips = {subject: target for subject, target in targets.items() if formats.is_clip(target)}
    skipped = []

    def write_result(subject: Subject, provenance_hash: str) -> list[str]:
        if write_clip and subject in clips:
            return write_clip(subject, provenance_hash)
        result = render(subject)
        options = {key: value for key, value in vars(arguments).items() if key in SAVE_OPTIONS}
        if isinstance(result, ImageSequence):
            save_sequence(result, targets[subject], provenance_hash, **options)
            return []
        result.info[catalogue.STAMP] = provenance_hash
        images.save(result, targets[subject], **options)
        return images.losses(result)

    def process_subject(subject: Subject) -> None:
        target = targets[subject]
        provenance_hash = f"{edit_digest}-{_compute_checksum(subject):08x}"
        if target not in hashes:
            for loss in write_result(subject, provenance_hash):
                batch.print_status(f"{subject}: {loss}")
        elif hashes[target] == provenance_hash or (
            _is_bitmap(target) and _has_same_pixels(target, render(subject))
        ):
            skipped.append(subject)
        elif hashes[target]:
            raise TrGANError(f"{target} was not made from {subject} as it is now: {CONFLICT_HINT}.")
        elif target.stat().st_mtime > first_mtime and not _is_bitmap(target):
            # The user has retouched this result in a program that drops XMP.
            batch.print_status(f"{target} has been changed by another program, and stays as it is.")
            skipped.append(subject)
        else:
            raise TrGANError(
                f"{target} exists, and is not known to be this result: {CONFLICT_HINT}."
            )

    stills = [subject for subject in targets if subject not in clips]
    jobs = getattr(arguments, "jobs", None)
    error_count = batch.process_items(process_subject, stills, unit, jobs) if stills else 0
    # A clip uses every core by itself, and on this thread Ctrl-C stops it at once.
    error_count += sum(not batch.try_process(process_subject, subject) for subject in clips)
    written_count = len(targets) - len(skipped) - error_count
    failed_count += error_count
    if skipped or written_count + failed_count > 1:  # a single written file needs no summary
        counts = [f"{written_count} written"]
        counts += [f"{len(skipped)} already there"] * bool(skipped)
        counts += [f"{failed_count} failed"] * bool(failed_count)
        batch.print_status(f"{Path(arguments.output)}: {', '.join(counts)}.")
    return 1 if failed_count else 0


def _read_provenance_hash(target: Path) -> str | None:
    if not formats.is_clip(target):
        return reading.stamp(target)
    from trgan.video import reading as video_reading

    return video_reading.stamp(target)


def _is_bitmap(target: Path) -> bool:
    """BMP cannot store a provenance hash, but is lossless, so its pixels can be compared."""
    return target.suffix.lower() == ".bmp"


def _has_same_pixels(target: Path, result: Image.Image | DeepImage | ImageSequence) -> bool:
    assert not isinstance(result, ImageSequence)  # BMP stores one frame
    return images.load(target).tobytes() == images.load(result).convert("RGB").tobytes()
