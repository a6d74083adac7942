"""Reading and writing the config and the weights in a model directory.

Error messages are clauses, to which `HubModel` adds a prefix that names the model.
"""

import json
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

import safetensors.torch
import torch
from torch import Tensor

from trgan.errors import TrGANError
from trgan.utils.files import read_json, tensor_metadata

FORMAT_VERSION = 1
CONFIG = "config.json"
WEIGHTS = "diffusion_pytorch_model.safetensors"  # the name that diffusers' tools look for

_TYPE_DESCRIPTIONS = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
    Sequence[int]: "a list of integers",
    Sequence[str]: "a list of strings",
}


def weights_file(variant: str | None) -> str:
    """Return the weights' file name: for "fp16", diffusion_pytorch_model.fp16.safetensors."""
    if variant is None:
        return WEIGHTS
    if not re.fullmatch(r"[\w-]{1,50}", str(variant), re.ASCII):
        raise TrGANError(f"a variant is a short word such as 'fp16', not {variant!r}")
    return WEIGHTS.replace(".", f".{variant}.")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    path.write_bytes(
        json.dumps(content, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
    )


def check_names(file: str, item_type: str, actual: Iterable[str], expected: Iterable[str]) -> None:
    """Raise unless a file holds exactly the expected keys or tensors."""
    actual, expected = set(actual), set(expected)
    for description, names in (
        ("has the unknown", actual - expected),
        ("lacks the", expected - actual),
    ):
        if names:
            remainder = f" and {len(names) - 1} more" if len(names) > 1 else ""
            raise TrGANError(f"{file} {description} {item_type} {min(names)!r}{remainder}")


def read_config(
    directory: Path,
    class_name: str,
    arguments: Sequence[str],
    implied: Mapping[str, Any],
    renamed: Mapping[str, str],
) -> dict[str, Any]:
    """Return every constructor argument. Defaults are not used: they may differ from training."""
    if not (directory / CONFIG).exists():
        raise TrGANError(f"it has no {CONFIG}, so it is not a saved model")
    config = read_json(directory / CONFIG)
    if config.get("unfinished"):  # a journal of `trgan.hub.transaction` without its staged files
        raise TrGANError("it was copied during a save, without the hidden .saving directory")
    if (saved_class := config.pop("_class_name", None)) != class_name:
        raise TrGANError(
            f"{CONFIG} is for {repr(saved_class) if saved_class else 'no class'}, not {class_name}"
        )
    if (version := config.pop("format_version", None)) != FORMAT_VERSION:
        raise TrGANError(
            f"its format version is {version!r}, and this release reads only {FORMAT_VERSION}"
        )
    config = {**implied, **{renamed.get(key, key): value for key, value in config.items()}}
    check_names(CONFIG, "key", config, arguments)
    return config


def check_config_types(config: Mapping[str, Any], annotations: Mapping[str, Any]) -> None:
    """Raise `TrGANError` for a value that contradicts its constructor parameter's annotation."""
    for key, value in config.items():
        if not _matches_annotation(value, annotations.get(key)):
            raise TrGANError(
                f"{key!r} in {CONFIG} is {reprlib.repr(value)}, "
                f"but must be {_TYPE_DESCRIPTIONS[annotations[key]]}"
            )


def _matches_annotation(value: object, annotation: Any) -> bool:
    if annotation not in _TYPE_DESCRIPTIONS:
        return True  # the constructor validates it
    if item_types := get_args(annotation):
        return isinstance(value, list | tuple) and all(
            _matches_annotation(item, item_types[0]) for item in value
        )
    if annotation is bool:
        return value in (True, False)
    return isinstance(value, int | float if annotation is float else annotation)


def write_config(directory: Path, class_name: str, arguments: Mapping[str, Any]) -> None:
    header = {"_class_name": class_name, "format_version": FORMAT_VERSION}
    write_json(directory / CONFIG, {**header, **arguments})


class Weights(NamedTuple):
    tensors: Mapping[str, Tensor]
    metadata: dict[str, str]

    @property
    def dtype(self) -> torch.dtype:
        """That of the largest tensor."""
        floats = (tensor for tensor in self.tensors.values() if tensor.is_floating_point())
        return max(floats, key=Tensor.numel, default=torch.zeros(())).dtype


def read_weights(path: Path, expected: Mapping[str, Tensor]) -> Weights:
    """Read the tensors, which must match `expected` in name, shape and being floating-point."""
    if not path.exists():
        raise TrGANError(f"it has no {path.name} (pickles, such as .bin and .pt, are never opened)")
    content = path.read_bytes()  # not load_file, which refuses a path that is not UTF-8
    header = content[:32]
    try:
        weights = safetensors.torch.load(content)
    except safetensors.SafetensorError as error:
        if header.startswith(b"version https://git-lfs"):
            raise TrGANError(
                f"{path.name} is only a Git LFS pointer: run 'git lfs pull'"
            ) from error
        if header.startswith((b"PK\x03\x04", b"\x80")) and header[8:9] != b"{":
            raise TrGANError(f"{path.name} is a pickle, and those are never opened") from error
        raise TrGANError(f"{path.name} is cut short or damaged") from error

    weights = _strip_compile_prefix(weights)
    check_names(path.name, "tensor", weights, expected)
    for name, expected_tensor in expected.items():
        actual = weights[name]
        if actual.shape != expected_tensor.shape:
            raise TrGANError(
                f"the tensor {name!r} has the shape {tuple(actual.shape)}, "
                f"but {CONFIG} implies {tuple(expected_tensor.shape)}"
            )
        if actual.is_floating_point() != expected_tensor.is_floating_point():
            raise TrGANError(
                f"the tensor {name!r} holds {actual.dtype}, not {expected_tensor.dtype}"
            )
        _require_finite(name, actual.to(expected_tensor.dtype))
    return Weights(weights, tensor_metadata(content))


def write_weights(path: Path, weights: Weights) -> None:
    # Clone, because safetensors rejects tensors that share memory.
    state = _strip_compile_prefix(weights.tensors)
    tensors = {
        name: _require_finite(name, x.cpu().contiguous().clone()) for name, x in state.items()
    }
    # Not save_file, which creates the file with mode 0600.
    path.write_bytes(safetensors.torch.save(tensors, weights.metadata | {"format": "pt"}))


def _strip_compile_prefix(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Remove the prefix that the `torch.compile` wrapper adds to tensor names."""
    return {name.replace("_orig_mod.", ""): tensor for name, tensor in state.items()}


def _require_finite(name: str, tensor: Tensor) -> Tensor:
    if not tensor.isfinite().all():
        raise TrGANError(f"the tensor {name!r} holds NaN or infinity")
    return tensor
