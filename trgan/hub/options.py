"""Resolves the dtype and device options of `from_pretrained`."""

import reprlib
from collections.abc import Mapping

import torch

from trgan.errors import TrGANError

Device = str | int | torch.device
DTYPES = torch.float32, torch.float16, torch.bfloat16, torch.float64


def resolve_dtype(*values: torch.dtype | str | None) -> torch.dtype | None:
    """Return the dtype that all `values` agree on, or None for "auto", the file's dtype."""
    requested = {str(x).removeprefix("torch.") for x in values if x is not None} or {"float32"}
    dtypes_by_name = {str(x).removeprefix("torch."): x for x in DTYPES} | {"auto": None}
    if len(requested) > 1 or not requested <= set(dtypes_by_name):
        actual = " and ".join(sorted(requested))
        raise TrGANError(f"The dtype must be one of {', '.join(dtypes_by_name)}, not {actual}.")
    return dtypes_by_name[requested.pop()]


def resolve_device(device_map: Device | Mapping[str, Device] | None) -> torch.device:
    """Return the single device that `device_map` names. A model is never sharded."""
    if isinstance(device_map, Mapping):
        if len(devices := set(map(resolve_device, device_map.values()))) != 1:
            raise TrGANError(f"A device_map must name one device, not {len(devices)}.")
        return devices.pop()
    if device_map in ("auto", "balanced"):
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        device = torch.device("cpu" if device_map is None else device_map)
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:  # varies by backend
        raise TrGANError(
            f"There is no device {reprlib.repr(device_map)} here: 'auto' takes a GPU if there "
            "is one, and 'cpu' always works."
        ) from error
    return device
