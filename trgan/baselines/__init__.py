"""The methods that TrGAN is compared with, ready to run. `docs/survey.md` is their guide.

>>> images.save(baselines.load("reinhard").transform("photo.jpg", style="night.jpg"), "dark.jpg")
>>> images.save(baselines.load("runs/pix2pix").transform("labels.png"), "facade.jpg")
"""

import os

from trgan.baselines.autoencoder import Autoencoder
from trgan.baselines.baseline import Baseline
from trgan.baselines.colour import ColourTransfer
from trgan.baselines.gatys import Gatys
from trgan.baselines.multimodal import MUNIT, AugCGAN, StarGAN
from trgan.baselines.paired import TextureGAN, Vid2Vid
from trgan.baselines.stylists import DIN, Ghiasi, StyleBank
from trgan.baselines.translators import Stylist, Translator
from trgan.baselines.unpaired import DAGAN, UNIT, DualGAN
from trgan.errors import TrGANError

__all__ = [
    "DAGAN",
    "DIN",
    "MUNIT",
    "UNIT",
    "AugCGAN",
    "Autoencoder",
    "Baseline",
    "ColourTransfer",
    "DualGAN",
    "Gatys",
    "Ghiasi",
    "StarGAN",
    "StyleBank",
    "Stylist",
    "TextureGAN",
    "Translator",
    "Vid2Vid",
    "load",
]

READY = {
    "reinhard": ColourTransfer,
    "mkl": lambda: ColourTransfer("mkl"),
    "gatys": Gatys,
}


def load(source: str | os.PathLike[str]) -> Baseline:
    """Load a baseline.

    Args:
        source: "reinhard", "mkl", "gatys", a model directory, or "org/name" on the Hub.

    Returns:
        The method, ready for `transform`.

    Raises:
        TrGANError: If `source` is ambiguous, missing or not a baseline.
    """
    if source not in READY:
        return Baseline.from_pretrained(source)
    if os.path.isdir(source):  # noqa: PTH112
        raise TrGANError(f"'{source}' is both a method and a directory: write './{source}' for it.")
    method = READY[str(source)]()
    method.name = str(source)
    return method
