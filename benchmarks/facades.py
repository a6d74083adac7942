"""Evaluate translators on side-by-side pairs: the survey's Table III, or segmentation metrics.

python -m benchmarks.facades facades/test runs/unet runs/pix2pix [--sheet blur.jpg]
python -m benchmarks.facades facades/test runs/fcn-labels runs/unet-labels --given left
"""

import argparse
from pathlib import Path

from trgan.baselines import Translator
from trgan.training.data import pictures
from trgan.training.metrics import sheets
from trgan.training.recipes.baselines.pix2pix import compute_paired_metrics, predict_pairs

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data_directory")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--given", dest="input_half", choices=["left", "right"], default="right")
    parser.add_argument("--sheet", type=Path, help="image grid: source, target, and each model")
    options = parser.parse_args()
    dataset, rows = pictures.load([options.data_directory], [], 256, across=2), []
    for model in map(Translator.from_pretrained, options.models):
        source, target, predicted = predict_pairs(model, dataset, options.input_half)
        metrics = compute_paired_metrics(model, target, predicted)
        summary = ", ".join(f"{name} {value:.4f}" for name, value in metrics.items())
        print(f"{model.name}, on {len(predicted)} pairs: {summary}")
        rows = [*(rows or [source[:6], target[:6]]), predicted[:6]]
    if options.sheet:
        sheets.rows(rows, 256).save(options.sheet)
