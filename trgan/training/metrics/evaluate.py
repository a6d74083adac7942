"""Score a model beside the baselines, and draw contact sheets. See docs/scores.md."""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from PIL import Image

from trgan import TrGAN, images
from trgan.baselines import ColourTransfer, colour
from trgan.training.data import pictures as data
from trgan.training.data.annotations import load_annotations
from trgan.training.metrics import features, looks, scores, sheets, states
from trgan.training.metrics.scores import Editor, Pair
from trgan.training.metrics.segmentation import compute_mask_ious
from trgan.utils.extras import require

SIZE = 256
Score = tuple[str, float]


def _affine(
    before: Image.Image, after: Image.Image, photo: Image.Image, strength: float
) -> Image.Image:
    own, a, b = (images.to_tensor(x).flatten(1).T for x in (photo, before, after))
    edited = own.lerp(colour.affine(own, a, b).clamp(0, 1), strength)
    return images.to_image(edited.T.unflatten(1, (photo.height, photo.width)))


BASELINES: dict[str, Editor] = {
    "no edit": lambda before, after, photo, strength: photo,
    "Reinhard": scores.toward_after(ColourTransfer("reinhard")),
    "MKL": scores.toward_after(ColourTransfer("mkl")),
    "affine map of the pair": _affine,
}


def photo_scores(model: TrGAN, pairs: Sequence[Pair], baselines: bool) -> Iterator[Score]:
    editors = (BASELINES if baselines else {}) | {"TrGAN": scores.by_regions(model)}
    for name, editor in editors.items():
        yield f"edit error, {name}", scores.edit_error(editor, pairs)
    midway = scores.midway_errors(list(editors.values()), pairs)
    yield from zip((f"midway error, {name}" for name in editors), midway, strict=True)


def scene_scores(model: TrGAN, pairs: Sequence[Pair], judged: bool) -> Iterator[Score]:
    drawn = scores.draw(model, pairs)
    yield from scores.scene_scores(pairs, drawn).items()
    if judged:
        yield "feature carry", features.feature_carry([pair[:2] for pair in pairs], drawn)


def distances(model: TrGAN, real: Sequence[Image.Image], sizes: Sequence[int]) -> Iterator[Score]:
    drawn = [model.generate(seed) for seed in range(len(real))]
    for judge, name in ("Inception", "FID"), ("DINOv2", "DINOv2 distance"):
        for size in sizes:
            yield f"{name} at {size} px", features.distance(judge, real, drawn, size)


def look_scores(model: TrGAN, judge: looks.Judge, baselines: bool) -> Iterator[Score]:
    mkl, pictures = BASELINES["MKL"], judge.looks
    peers: dict[str, looks.Edit] = {
        "MKL": lambda before, after, photo, _: mkl(before, after, photo, 1)
    }
    peers = peers if baselines else {}
    ours: dict[str, looks.Edit] = {
        "by the pair": lambda before, after, photo, _: model.edit(
            photo, model.direction(before, after)
        )
    }
    if pictures.afters.keys() <= model.directions.keys():
        ours["named"] = lambda before, after, photo, look: model.edit(photo, model.directions[look])
    for name, edit in (peers | ours).items():
        each = judge.likeness(edit)
        yield f"likeness, {name}", fmean(each.values())
        yield from ((f"likeness, {name}, {look}", value) for look, value in each.items())
    peers["TrGAN"] = lambda before, after, photo, _: model.edit(photo, model.look(after))
    for name, edit in peers.items():
        yield from zip(
            (f"look error, {name}", f"detail kept, {name}"),
            looks.look_error(edit, pictures),
            strict=True,
        )


def compute_state_scores(model: TrGAN, judge: looks.Judge, directory: Path) -> Iterator[Score]:
    photos = list(map(model.analyse, judge.looks.photos))
    if likeness := dict(states.compute_pair_likeness(model, judge, photos, directory)):
        yield "pair likeness", fmean(likeness.values())
        yield from ((f"pair likeness, {look}", value) for look, value in likeness.items())
    for look, value in states.compute_midpoint_likeness(model, judge, photos):
        yield f"midpoint likeness, {look}", value
    if pairs := states.load_pairs(directory / "overcast"):
        yield "shading error", states.compute_shading_error(model, pairs)


def draw_sheets(
    model: TrGAN, pairs: Sequence[Pair], photos: Sequence[Image.Image], folder: Path
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    few = pairs[:: max(1, len(pairs) // 8)][:8]
    drawn = {"scenes": sheets.scenes(model, cell=SIZE)}
    if few:
        drawn["changes"] = sheets.changes(model, few)
        drawn["edits"] = sheets.edits(model, few, photos[:8] or [pair.before for pair in few])
    for name, sheet in drawn.items():
        images.save(sheet, folder / f"{name}.jpg", overwrite=True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default="landscape", help="a bundled name, a folder or org/name")
    add("--sequences", nargs="+", default=[], metavar="PATH", help="fixed cameras, for the pairs")
    add("--data", nargs="+", default=[], metavar="PATH", help="real photos, for FID")
    add("--looks", type=Path, metavar="FILE", help="a looks.json, for likeness and look error")
    add("--pairs", type=Path, metavar="DIR", help="real pairs of each look; needs --looks")
    add("--annotations", type=Path, metavar="DIR", help="photos with masks, for IoU")
    add("--samples", type=int, default=2000, help="pictures on each side of FID (%(default)s)")
    add("--sizes", type=int, nargs="+", default=[64, 256], help="sizes for FID (%(default)s)")
    add("--quick", action="store_true", help="leave out what needs a pretrained network")
    add("--no-baselines", action="store_true")
    add("--sheets", type=Path, metavar="DIR", help="draw contact sheets here")
    add("--json", type=Path, metavar="FILE", help="also write the scores here")
    args = parser.parse_args(argv)
    if not (args.data or args.sequences or args.looks or args.annotations):
        parser.error("give --sequences, --data, --looks, --annotations or several")
    if args.pairs and not args.looks:
        parser.error("--pairs needs --looks")

    for module in () if args.quick else ("timm", "transformers"):
        require(module, "train", "Scoring without --quick")

    model = TrGAN.from_pretrained(args.model)
    pairs: list[Pair] = []
    real: list[Image.Image] = []
    if args.data or args.sequences:
        pictures = data.load(args.data, args.sequences, SIZE)
        pairs = scores.frame_pairs(pictures) if pictures.cameras else []
        real = [pictures.image(index) for index in pictures.stills[: args.samples]]
    if args.sheets:
        draw_sheets(model, pairs, real, args.sheets)

    parts = []
    if pairs:
        parts += [
            photo_scores(model, pairs, not args.no_baselines),
            scene_scores(model, pairs, not args.quick),
        ]
    if args.looks:
        judge = looks.Judge(looks.LookSet.read(args.looks))
        parts.append(look_scores(model, judge, not args.no_baselines))
        parts += [compute_state_scores(model, judge, args.pairs)] if args.pairs else []
    if args.annotations:
        annotations = load_annotations(args.annotations, SIZE, model.device)
        parts.append(iter(compute_mask_ious(model, annotations).items()))
    if real and not args.quick:
        parts.append(distances(model, real, args.sizes))
    print(f"{model.name}: {len(pairs)} frame pairs, {len(real)} photos")
    results = {}
    for name, value in (score for part in parts for score in part):
        results[name] = round(value, 3)
        print(f"{name:40}{value:8.2f}", flush=True)
    if args.json:
        args.json.write_text(json.dumps(results, indent=2) + "\n")
