"""Table II and figure 7 of the TrGAN paper: style transfer and TrGAN at increasing strengths.

python -m benchmarks.styles --decoder runs/adain --paper runs/paper --sequences timelapse/test
python -m benchmarks.styles --decoder runs/adain --paper runs/paper \\
    --figure BEFORE AFTER PHOTO figure7.jpg
"""

import argparse
import time

from PIL import Image

from trgan import TrGAN, baselines, images
from trgan.training.data import pictures
from trgan.training.metrics import features, scores, sheets
from trgan.training.metrics.evaluate import BASELINES

MAX_FID_PAIR_COUNT = 100
STEP_COUNT = 5  # number of strengths in (0, 1]


def load_editors(options: argparse.Namespace) -> dict[str, scores.Editor]:
    editors = dict(BASELINES)
    for name in ["AdaIN", "PhotoWCT"] if options.decoder else []:
        decoder = baselines.Autoencoder.from_pretrained(options.decoder)
        editors[name] = scores.toward_after(decoder.use(name.lower()))
    for name, source in {"The paper's": options.paper, "Ours": options.model}.items():
        if source:
            editors[name] = scores.by_regions(TrGAN.from_pretrained(source))
    return editors


def print_metrics(editors: dict[str, scores.Editor], sequences: list[str]) -> None:
    dataset = pictures.load([], sequences, 256)
    pairs, fid_pairs = scores.frame_pairs(dataset), scores.frame_pairs(dataset, MAX_FID_PAIR_COUNT)
    # An unedited input is also a real frame, so FID measures artifacts and not edit accuracy.
    real_images = [pair.after.crop(scores.windows(pair)[1]) for pair in pairs]
    midway_errors = scores.midway_errors(list(editors.values()), pairs)
    for (name, editor), midway_error in zip(editors.items(), midway_errors, strict=True):
        edit_error = scores.edit_error(editor, pairs)
        start_time = time.process_time()
        edited_images = [
            scores.edited(editor, pair, step / STEP_COUNT)
            for pair in fid_pairs
            for step in range(1, STEP_COUNT + 1)
        ]
        seconds_per_edit = (time.process_time() - start_time) / len(edited_images)
        fid = features.distance("Inception", real_images, edited_images, 256)
        print(
            f"{name}: FID {fid:.1f} on {len(edited_images)}, edit error {edit_error:.2f}, "
            f"midway error {midway_error:.2f}, {seconds_per_edit:.3f} CPU s per edit",
            flush=True,
        )


def render_figure(editors: dict[str, scores.Editor], *paths: str) -> Image.Image:
    """Render one row per editor: the example pair, then the edited image at each strength."""
    before, after, image = (images.thumbnail(path, (256, 256)) for path in paths)
    strengths = [step / STEP_COUNT for step in range(STEP_COUNT + 1)]
    rows = [
        [before, after, *(editor(before, after, image, strength) for strength in strengths)]
        for editor in editors.values()
    ]
    print("Rows:", ", ".join(editors))
    return sheets.tiles(rows, 192)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--decoder", help="a model trained with the config adain")
    parser.add_argument("--paper", help="a model trained with the config paper")
    parser.add_argument("--model", default="landscape")
    mode_group = parser.add_mutually_exclusive_group(required=True)
    mode_group.add_argument("--sequences", nargs="+")
    mode_group.add_argument("--figure", nargs=4, metavar=("BEFORE", "AFTER", "PHOTO", "OUT"))
    options = parser.parse_args()
    if options.figure:
        render_figure(load_editors(options), *options.figure[:3]).save(options.figure[3])
    else:
        print_metrics(load_editors(options), options.sequences)
