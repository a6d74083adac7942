"""`trgan train`: a config in, a model folder out."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from trgan.errors import TrGANError, printable
from trgan.training.arguments import parse
from trgan.utils.extras import require
from trgan.utils.startup import importing, keep_all_memory


def main(argv: Sequence[str] | None = None) -> int:
    """The script `training/train.py`."""
    return run(parse(argv))


def run(arguments: Namespace) -> int:
    """Train, and return the exit status."""
    # MPS lacks some gradients. Accelerate asks for this too, but after PyTorch has read it.
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")
    try:
        for module in "accelerate", "pydantic", "sklearn":
            require(module, "train", "Training")
        with importing():
            import_module("trgan.hub")  # before the trainer's libraries, which diffusers would load
        from trgan.training.start import train

        keep_all_memory()
        train(arguments)
    except TrGANError as error:
        print(printable(str(error)), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
