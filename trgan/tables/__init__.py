"""Reading and writing LUT files: Adobe's and Resolve's .cube, and HaldCLUT images."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trgan.direction.grade import LUT
from trgan.errors import TrGANError
from trgan.tables.cube import read_cube, write_cube
from trgan.tables.hald import read_hald, write_hald

CUBE_SUFFIX = ".cube"
HALD_SUFFIXES = ".png", ".tif", ".tiff"
SUFFIXES = CUBE_SUFFIX, *HALD_SUFFIXES


def save(
    table: NDArray[np.floating],
    path: str | os.PathLike[str],
    *,
    title: str = "TrGAN",
    overwrite: bool = False,
) -> None:
    """Write a 3D LUT.

    Args:
        table: sRGB values from 0 to 1, indexed [blue, green, red, channel].
        path: A .png or .tif path for a HaldCLUT. Any other path gets the .cube format.
        title: The TITLE of a .cube file.
        overwrite: Whether to replace an existing file.

    Raises:
        TrGANError: If `path` exists and `overwrite` is false, or if it cannot be written.
    """
    if Path(path).suffix.lower() in HALD_SUFFIXES:
        write_hald(table, Path(path), overwrite)
    else:
        write_cube(table, Path(path), title, overwrite)


def read(path: str | os.PathLike[str]) -> LUT:
    """Read a .cube file or a HaldCLUT.

    Args:
        path: A file with one of `SUFFIXES`.

    Returns:
        The file's mapping from full-range sRGB to full-range sRGB.

    Raises:
        TrGANError: If the file cannot be read or is not such a LUT.
    """
    path = Path(path)
    if path.suffix.lower() == CUBE_SUFFIX:
        return read_cube(path)
    if path.suffix.lower() in HALD_SUFFIXES:
        return read_hald(path)
    raise TrGANError(f"{path} is neither a .cube file nor a HaldCLUT in PNG or TIFF format.")
