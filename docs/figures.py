"""Draws docs/figures/.

python docs/figures.py --photos PHOTO... --references PHOTO... [--model M]
"""

import argparse
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from trgan import Direction, Photo, Scene, TrGAN, animation, images
from trgan.export.animation import grid

WIDE, SQUARE = (330, 220), (176, 176)
SEEDS = 0, 1, 2
Subject = Photo | Scene


def captioned(picture: Image.Image, caption: str, size: tuple[int, int]) -> Image.Image:
    tile = ImageOps.fit(images.to_srgb(picture), size, Image.Resampling.LANCZOS)
    ImageDraw.Draw(tile).text(
        (6, 4), caption, "white", font_size=14, stroke_width=2, stroke_fill="#222"
    )
    return ImageOps.expand(tile, 1, "white")


def table(
    model: TrGAN,
    subjects: Sequence[Subject],
    changes: dict[str, Direction],
    size: tuple[int, int] = SQUARE,
) -> list[list[Image.Image]]:
    """A row for each subject and a column for each change."""
    return [
        [
            captioned(animation.draw(model, subject, change), "" if row else name, size)
            for name, change in changes.items()
        ]
        for row, subject in enumerate(subjects)
    ]


def skyline(model: TrGAN, photo: Photo, change: Direction) -> list[Image.Image]:
    """The photo and its edit at 100%, where the sky's outline is longest."""
    sky = images.to_tensor(model.masks(photo)["sky"].reduce(4))[0]
    edges = (sky[1:, 1:] - sky[:-1, :-1]).abs().unfold(0, 55, 10).unfold(1, 82, 10).sum((2, 3))
    top, left = (40 * at for at in divmod(int(edges.argmax()), edges.shape[1]))
    box = left, top, left + WIDE[0], top + WIDE[1]
    return [captioned(x.crop(box), "", WIDE) for x in (photo.image, model.edit(photo, change))]


def of_photos(model: TrGAN, paths: list[str], references: list[str]) -> dict[str, list]:
    d, whole = model.directions, [model.analyse(path) for path in paths]
    photos, nothing = [photo.preview(1000) for photo in whole], 0 * d["night"]
    named = {"as it is": nothing} | {
        name: d[name] for name in d if name not in ("bare", "greenery")
    }
    headline = {name: named[name] for name in ("as it is", "sunset", "snow", "night")}
    looks = [
        [
            captioned(images.reduced(path, 1000), "the reference", WIDE),
            *(captioned(model.edit(photo, model.look(path)), "", WIDE) for photo in photos[:4]),
        ]
        for path in references
    ]
    crops = [skyline(model, photo, d["sunset"]) for photo in whole[:4]]
    steps = [
        {f"{name} {strength:g}": strength * d[name] for strength in strengths}
        for name, strengths in (("night", (0.2, 0.45, 0.72, 1)), ("snow", (0.2, 0.4, 0.62, 1)))
    ]
    choices = {
        "keep_sky": d["sunset"].without_sky(),
        "only the sky and water": d["dusk"].only(regions=["sky", "water"]),
        "autumn + clouds": d["autumn"] + d["clouds"],
        "autumn + 0.6 fog": d["autumn"] + 0.6 * d["fog"],
    }
    return {
        "headline": table(model, photos[:3], headline, (420, 270)),
        "named": list(map(list, zip(*table(model, photos, named, WIDE), strict=True))),
        "references": looks,
        "skylines": [crops[0] + crops[1], crops[2] + crops[3]],
        "choices": [table(model, photos[2:3], row, WIDE)[0] for row in (*steps, choices)],
    }


def steps(model: TrGAN, name: str) -> list[list[Image.Image]]:
    """Seeds 0 to 15, in two blocks with a column for each seed and a row for each strength."""
    return [
        [
            captioned(
                model.generate(seed, model.directions[name], strength),
                f"{name} {strength:g}" if strength else f"seed {seed}",
                SQUARE,
            )
            for seed in range(first, first + 8)
        ]
        for first in (0, 8)
        for strength in (0, 0.5, 1)
    ]


def of_scenes(model: TrGAN) -> dict[str, list]:
    d, examples = model.directions, files("trgan.studio") / "examples"
    meadow, peaks, sunset = (
        model.analyse(str(examples / f"{name}.jpg")).preview(512)
        for name in ("meadow", "peaks", "sunset")
    )
    scenes, plain = [model.scene(seed) for seed in SEEDS], {"as it is": 0 * d["night"]}
    unrelated = model.direction(peaks, sunset)
    layers = {name: unrelated.only(layers=[name]) for name in model.layer_names}
    inverted = {"inverted": plain["as it is"]} | {n: d[n] for n in ("clouds", "snow", "sunset")}
    return {
        "scenes": table(model, scenes, plain | d),
        **{name: steps(model, name) for name in ("clouds", "greenery")},
        "layers": table(model, [meadow, *scenes[:2]], plain | {"whole change": unrelated} | layers),
        "invert": [
            [
                captioned(photo.image, "photo", SQUARE),
                *table(model, [model.invert(photo)], inverted)[0],
            ]
            for photo in (meadow, peaks)
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="landscape")
    parser.add_argument("--photos", nargs="+", required=True, help="four or more")
    parser.add_argument("--references", nargs="+", required=True)
    args = parser.parse_args()
    model = TrGAN.from_pretrained(args.model)
    for name, rows in (of_photos(model, args.photos, args.references) | of_scenes(model)).items():
        grid(rows).save(Path(__file__).parent / "figures" / f"{name}.jpg", quality=85)


if __name__ == "__main__":
    main()
