"""Convert the public data sets of the `landscape` config into a directory for `--annotations`.

docs/training.md describes the inputs and the layout of the result.
"""

import argparse
import csv
import json
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

SIZE = 256, 256
MASK_CLASSES = {  # a mask's pixel value is an index into this table
    "unlabelled": [],
    "sky": ["sky"],
    "water": ["water"],
    "vegetation": ["trees", "grass"],
    "wetland": ["water", "grass", "trees"],
    "terrain": ["ground", "mountain", "rock", "grass"],
    "cliff": ["rock", "mountain"],
    "shore": ["ground", "rock"],
    "embankment": ["rock", "ground", "grass", "buildings"],
    "road": ["road"],
    "vehicle": ["vehicles"],
    "person": ["people"],
    "building": ["buildings", "roofs", "windows"],
    "structure": ["buildings"],
    "window": ["windows"],
    "deck": ["buildings", "road"],
}
MASK_VALUES = {name: value for value, name in enumerate(MASK_CLASSES)}
ATLANTIS_CLASSES = {  # ATLANTIS's class IDs
    "sky": [42],
    "water": [7, 13, 16, 17, 19, 20, 32, 33, 34, 35, 36, 38, 45, 55],
    "vegetation": [11, 23, 51],
    "wetland": [24, 56],
    "terrain": [18, 43, 46],
    "cliff": [9],
    "shore": [40],
    "embankment": [3, 21],
    "road": [37, 41],
    "vehicle": [1, 2, 6, 8, 25, 39, 48, 49],
    "person": [28],
    "building": [5, 22],
    "structure": [4, 10, 12, 14, 15, 26, 27, 30, 31, 47, 50, 52, 53, 54],
    "deck": [29],
}
FACADE_COLORS = {  # the label colors of pix2pix's facades
    "unlabelled": [(0, 0, 222)],
    "window": [(0, 128, 255), (255, 255, 0), (170, 0, 0)],
    "structure": [(0, 48, 255), (0, 210, 255), (255, 80, 0), (255, 0, 0), (255, 160, 0)],
    "building": [(30, 255, 222), (110, 255, 140), (190, 255, 60)],
}
STATE_COLUMNS = {  # each state axis, and its column in Transient Attributes' crowd scores
    "night": "night",
    "dusk": "dawndusk",
    "sunset": "sunrise/sunset",
    "sun": "sunny",
    "clouds": "clouds",
    "fog": "fog",
    "snow": "snow",
    "autumn": "autumn",
    "foliage": "lush",
}
LOOK_STATES: dict[str, dict[str, float]] = {  # what each class of looks.json implies
    "day": {"night": 0, "dusk": 0, "sunset": 0, "fog": 0, "snow": 0, "autumn": 0},
    "sunset": {"night": 0.15, "dusk": 0.7, "sunset": 1, "sun": 0.3},
    "night": {"night": 1, "sunset": 0.1, "sun": 0, "fog": 0, "autumn": 0},
    "snow": {"night": 0, "snow": 1, "autumn": 0, "foliage": 0},
    "autumn": {"night": 0, "snow": 0, "autumn": 1, "foliage": 0.3},
    "fog": {"night": 0, "sun": 0, "fog": 1},
}
FROZEN_CLASS_IDS = [18, 43]  # ATLANTIS's glaciers and snow

Sample = tuple[Image.Image, Image.Image]  # a photo and its mask


def resize_sample(photo: Image.Image, mask: np.ndarray) -> Sample:
    return (
        photo.convert("RGB").resize(SIZE, Image.Resampling.LANCZOS),
        Image.fromarray(mask.astype(np.uint8)).resize(SIZE, Image.Resampling.NEAREST),
    )


def read_atlantis(directory: Path) -> Iterator[tuple[str, Sample, bool]]:
    """Yield each photo's name, its sample, and whether it shows snow or ice."""
    table = np.zeros(256, np.uint8)
    for name, class_ids in ATLANTIS_CLASSES.items():
        table[class_ids] = MASK_VALUES[name]
    for path in sorted((directory / "images").glob("*.jpg")):
        mask = np.array(Image.open(directory / "masks" / f"{path.stem}.png"))
        has_snow = bool(np.isin(mask, FROZEN_CLASS_IDS).any())
        yield f"atlantis-{path.stem}", resize_sample(Image.open(path), table[mask]), has_snow


def read_facades(directory: Path) -> Iterator[Sample]:
    colors = np.array([color for group in FACADE_COLORS.values() for color in group])
    values = np.array([MASK_VALUES[name] for name, group in FACADE_COLORS.items() for _ in group])
    for path in sorted(directory.glob("*.jpg")):
        photo, labels = np.split(np.array(Image.open(path)), 2, axis=1)
        nearest = np.square(labels[:, :, None] - colors).sum(3).argmin(2)
        yield resize_sample(Image.fromarray(photo), values[nearest])


def read_people(directory: Path) -> Iterator[tuple[str, Sample]]:
    for path in sorted((directory / "photos").iterdir()):
        is_person = np.array(Image.open(directory / "masks" / f"{path.stem}.png")) > 0
        if is_person.any():
            mask = is_person * MASK_VALUES["person"]
            yield f"people-{path.stem}", resize_sample(Image.open(path), mask)


def paste_facades(background: Sample, facades: list[Sample], rng: random.Random) -> Sample:
    """Paste three small, sheared facades, so that windows also appear at a distance."""
    photo, mask = background[0].copy(), background[1].copy()
    for facade, labels in rng.sample(facades, 3):
        size = rng.randint(50, 130), rng.randint(70, 170)
        left, top = rng.randint(-10, SIZE[0] - size[0]), rng.randint(20, SIZE[1] - size[1])
        shear = rng.gauss(0, 0.15)
        matrix = 1, 0, -left, shear, 1, -top - shear * (left + size[0] / 2)
        facade = facade.resize(size, Image.Resampling.LANCZOS)
        facade = facade.transform(SIZE, Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC)
        labels = labels.resize(size, Image.Resampling.NEAREST)
        labels = labels.transform(SIZE, Image.Transform.AFFINE, matrix)
        alpha = labels.point(lambda value: 255 * (value > 0))
        photo.paste(facade, mask=alpha)
        mask.paste(labels, mask=alpha)
    return photo, mask


def read_camera_states(path: Path) -> Iterator[dict[str, object]]:
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            if row["split"] == "train":
                scores = {axis: row[column] for axis, column in STATE_COLUMNS.items()}
                yield {"image": row["frame"], **scores}


def read_look_states(path: Path) -> Iterator[dict[str, object]]:
    for look, names in json.loads(path.read_text())["labels"].items():
        yield from ({"image": name, **LOOK_STATES[look]} for name in names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in "atlantis", "facades", "people", "camera-scores", "looks", "output":
        parser.add_argument(f"--{name}", type=Path, required=name in ("atlantis", "output"))
    arguments = parser.parse_args()

    samples = {}
    states = [*read_camera_states(arguments.camera_scores)] if arguments.camera_scores else []
    states += read_look_states(arguments.looks) if arguments.looks else []
    for name, sample, has_snow in read_atlantis(arguments.atlantis):
        samples[name] = sample
        if not has_snow:
            states.append({"image": f"photos/{name}.png", "snow": 0})
    if arguments.facades:
        facades, backgrounds = list(read_facades(arguments.facades)), list(samples.values())
        rng = random.Random(0)
        for index, facade in enumerate(facades[::3]):
            samples[f"facade-{index}"] = facade
        for index, background in enumerate(backgrounds[::6]):
            samples[f"collage-{index}"] = paste_facades(background, facades, rng)
    if arguments.people:
        samples |= dict(read_people(arguments.people))

    for index, kind in enumerate(("photos", "masks")):
        (arguments.output / kind).mkdir(parents=True, exist_ok=True)
        for name, sample in samples.items():
            sample[index].save(arguments.output / kind / f"{name}.png", compress_level=1)
    (arguments.output / "classes.json").write_text(json.dumps(list(MASK_CLASSES.values())))
    with (arguments.output / "states.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["image", *STATE_COLUMNS])
        writer.writeheader()
        writer.writerows(states)


if __name__ == "__main__":
    main()
