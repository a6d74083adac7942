"""Training pictures, decoded once: loose photos, and the frames of fixed cameras."""

import functools
import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from trgan import TrGANError
from trgan.training.console import counted, say
from trgan.training.data import procedural, sources, store
from trgan.training.data.unpacking import Kind, kind
from trgan.utils.files import expand

T = TypeVar("T")
PHOTOS_PER_CAMERA = 3  # a camera shows one place, so it weighs only as much as a few photos
FEW = 5  # photos or cameras
MIN_VALIDATION_FRAMES = 2  # per sequence; scoring a change needs a pair
PROBLEMS_NAMED = 50
BUILT_IN = "built in"  # in place of a digest
SHARD = re.compile(r"-\d+-of-\d+[^/]*\.parquet")  # a camera's rows may run on into the next file


@dataclass(frozen=True, eq=False)
class Pictures:
    """A view of decoded pictures. Every random choice comes from torch's global generator."""

    pixels: np.ndarray  # (count, size, size, 3), uint8
    names: Sequence[str]
    stills: list[int]
    cameras: list[list[int]]
    device: torch.device = torch.device("cpu")  # noqa: RUF009
    summary: str = ""  # of all the data, with a digest that changes when any picture does

    @property
    def built_in(self) -> bool:
        return self.summary.endswith(f"({BUILT_IN})")

    def __str__(self) -> str:
        frames = counted(sum(map(len, self.cameras)), "frame")
        parts = [counted(len(self.stills), "photo")] if self.stills else []
        parts += [f"{counted(len(self.cameras), 'camera')} with {frames}"] if self.cameras else []
        return " and ".join(parts)

    def __getitem__(self, indices: Sequence[int]) -> Tensor:
        """(len(indices), 3, size, size) in [0, 1]."""
        return self.raw(indices).to(self.device) / 255

    def raw(self, indices: Sequence[int]) -> Tensor:
        """The same as uint8 on the CPU, which is how a batch carries them."""
        return torch.from_numpy(self.pixels[list(indices)]).movedim(-1, 1)

    @functools.cached_property
    def still_set(self) -> frozenset[int]:
        return frozenset(self.stills)

    def image(self, index: int) -> Image.Image:
        return Image.fromarray(self.pixels[index])

    def draw(self, count: int, frames: float | None = None) -> list[int]:
        """Random pictures, of which about the part `frames` come from cameras."""
        if frames is None or not (self.stills and self.cameras):
            weight = PHOTOS_PER_CAMERA * len(self.cameras)
            frames = weight / (weight + len(self.stills))
        pools = [
            pick(self.cameras) if torch.rand(()) < frames else self.stills for _ in range(count)
        ]
        return [pick(pool) for pool in pools]

    def loose(self) -> "Pictures":
        """The same pictures, with the cameras' frames shuffled in as photos like any other."""
        return replace(self, stills=[*self.stills, *chain(*self.cameras)], cameras=[])

    def split(self, by_frames: bool = False) -> tuple["Pictures", "Pictures"]:
        """Nine tenths to train on and a tenth to score on, whole cameras at a time.

        Photos and cameras are assigned by a hash of their own name, so that other data or a moved
        directory does not reassign them. With `by_frames`, or if no camera is assigned to
        validation, each camera is split in time. So is each video that was loaded as photos.
        """

        def drawn(index: int, part: int) -> bool:
            name = self.names[index].split("/")[part].encode(errors="replace")
            return int.from_bytes(hashlib.sha1(name).digest()[:8]) < 2**64 // 10

        photos: list[int] = []
        videos: dict[str, list[int]] = defaultdict(list)
        for index in self.stills:
            parent = self.names[index].rpartition("/")[0]
            (videos[parent] if kind(parent) is Kind.VIDEO else photos).append(index)
        stills, held_stills = _deal(photos, lambda index: drawn(index, -1))
        for train_frames, validation_frames in map(self._split_sequence, videos.values()):
            stills, held_stills = stills + train_frames, held_stills + validation_frames
        cameras, held_cameras = _deal(self.cameras, lambda frames: drawn(frames[0], -2))
        if by_frames or not held_cameras:
            splits = [self._split_sequence(frames) for frames in self.cameras]
            cameras, held_cameras = [a for a, _ in splits], [b for _, b in splits if b]
        return (
            replace(self, stills=stills, cameras=cameras),
            replace(self, stills=held_stills, cameras=held_cameras),
        )

    def _split_sequence(self, frames: list[int]) -> tuple[list[int], list[int]]:
        """Split `frames` into training frames and a contiguous validation block, the last tenth.

        Neighboring frames are nearly identical, so an interleaved split would leak. Appending
        frames never moves a training frame into the block.
        """

        def get_sort_key(index: int) -> str:
            """Pad numbers with zeros, so that frame 9 precedes frame 10."""
            return re.sub(r"\d+", lambda number: number[0].zfill(20), self.names[index])

        validation_count = round(len(frames) / 10)
        if validation_count < MIN_VALIDATION_FRAMES:
            return frames, []
        ordered = sorted(frames, key=get_sort_key)
        return sorted(ordered[:-validation_count]), sorted(ordered[-validation_count:])


def _deal(items: list[T], is_held: Callable[[T], bool]) -> tuple[list[T], list[T]]:
    """Those to train on, and those to hold out. A handful has none to spare."""
    train = [item for item in items if not is_held(item)]
    return (train, list(filter(is_held, items))) if train and len(items) > FEW else (items, [])


def pick(items: Sequence[T]) -> T:
    return items[int(torch.randint(len(items), ()))]


def load(data: Sequence[str], sequences: Sequence[str], size: int, across: int = 1) -> Pictures:
    """Loose photos and fixed cameras as squares of `size`. Without either, the built-in scenes.

    A picture that holds several side by side becomes as many squares `across`.
    """
    if not (data or sequences):
        return _arrange(*procedural.practice(size), digest=BUILT_IN)
    data, sequences = expand(data), expand(sequences)
    framed = {file.path: file for source in sequences for file in _files(source, videos=True)}
    loose = {file.path: file for source in data for file in _files(source, videos=False)}
    paths = sorted(loose.keys() - framed.keys(), key=lambda path: path.split("/"))
    files = [*(loose[path] for path in paths), *framed.values()]

    place = list(map(sources.locate, [*data, *sequences]))
    decoded = store.decode(files, (across * size, size), place)
    problems = [problem for entry in decoded.entries for problem in entry.problems]
    photos = [name for entry in decoded.entries[: len(paths)] for name in entry.names]
    frames = [name for entry in decoded.entries[len(paths) :] for name in entry.names]
    if not (photos or frames):
        cause = f" {problems[0]}" if problems else ""
        raise TrGANError(f"No picture could be read from {', '.join([*data, *sequences])}.{cause}")
    for problem in problems[:PROBLEMS_NAMED]:
        say(f"Skipped: {problem}")
    if len(problems) > PROBLEMS_NAMED:
        say(f"Skipped {len(problems) - PROBLEMS_NAMED:,} more, which {decoded.listing} lists.")
    return _arrange(decoded.pixels, photos, frames, decoded.digest)


def _files(source: str, videos: bool) -> list[sources.File]:
    """A video among loose photos is more likely a phone's clip than data, unless it is named."""
    files = found = sources.find(source)
    if not videos and kind(source) is not Kind.VIDEO:
        files = [file._replace(videos=False) for file in found if kind(file.path) is not Kind.VIDEO]
    passed = counted(len(found) - len(files), "video")
    if not files:
        hint = f", but {passed}: give a fixed camera's to --sequences" if found else ""
        raise TrGANError(f"There are no pictures in {source}{hint}.")
    if len(files) < len(found):
        say(f"Passing over {passed} in {source}. A fixed camera's belongs in --sequences.")
    return files


def _arrange(pixels: np.ndarray, photos: list[str], frames: list[str], digest: str) -> Pictures:
    """Frames that lie in the same folder, or the same video, are one camera's."""
    folders = defaultdict(list)
    for index, name in enumerate(frames, len(photos)):
        folders[SHARD.sub("", name.rpartition("/")[0])].append(index)
    cameras = [indices for indices in folders.values() if len(indices) > 1]
    single = [indices[0] for indices in folders.values() if len(indices) == 1]
    if single:
        say(f"One frame shows no change, so {counted(len(single), 'camera')} became loose photos.")
    pictures = Pictures(pixels, [*photos, *frames], [*range(len(photos)), *single], cameras)
    return replace(pictures, summary=f"{pictures} ({digest})")
