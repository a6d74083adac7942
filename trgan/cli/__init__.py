"""The `trgan` command. It imports torch only after the arguments are parsed."""

import sys
from collections.abc import Sequence

from trgan.cli.arguments import build_parser
from trgan.cli.batch import print_status
from trgan.errors import TrGANError
from trgan.training import cli as trainer
from trgan.utils.startup import importing


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    arguments = build_parser().parse_args(argv)
    if arguments.command == "train":
        return trainer.run(arguments)
    try:
        with importing():
            from trgan.cli import commands, paths

        paths.expand_patterns(arguments)
        return getattr(commands, f"run_{arguments.command}")(arguments) or 0
    except TrGANError as error:
        print_status(f"trgan: {error}")
        return 1
    except OSError as error:
        location = f"Cannot access {error.filename}: " if error.filename else ""
        print_status(f"trgan: {location}{error.strerror or error}")
        return 1
    except KeyboardInterrupt:
        print("\ntrgan: interrupted.", file=sys.stderr)
        return 130
