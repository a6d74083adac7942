"""Checks for optional dependencies."""

from importlib.util import find_spec

from trgan.errors import TrGANError


def require(module: str, extra: str, purpose: str) -> None:
    """Raise `TrGANError` for `purpose` unless `module`, which `extra` provides, is installed."""
    if find_spec(module) is None:
        raise TrGANError(f"{purpose} needs the {extra} extra: pip install 'trgan[{extra}]'")
