"""Weights in a few bits each, and the far end of `pack.py`. It imports nothing of TrGAN."""

import shutil
import sys
import zlib
from pathlib import Path

import torch
from safetensors.torch import load, load_file, save, save_file

SMALL = 20_000  # a tensor with fewer numbers than this is kept whole
UNUSED = "classifier."  # of a teacher, which must still find it to load
STEPS = ":steps"
RESULT = "scenes.safetensors"
SCENES = "generator.", "inverter.", "prior."  # the networks whose training comes back


def shrink(file: Path, step: float) -> None:
    """Round each row of each large tensor to multiples of `step` times its root mean square."""
    tensors = load_file(file)
    for name, tensor in list(tensors.items()):
        if tensor.numel() >= SMALL:
            tensor = tensor * (not name.startswith(UNUSED))
            rows = tensor.squeeze(0).flatten(1)
            steps = (step * rows.square().mean(1).sqrt()).maximum(rows.abs().amax(1) / 127) + 1e-30
            tensors[name] = (rows / steps[:, None]).round().to(torch.int8).view(tensor.shape)
            tensors[name + STEPS] = steps
    coder = zlib.compressobj(strategy=zlib.Z_RLE)  # weights repeat nothing but zeros
    file.with_suffix(".packed").write_bytes(coder.compress(save(tensors)) + coder.flush())
    file.unlink()


def restore(folder: Path) -> None:
    for file in folder.rglob("*.packed"):
        tensors = load(zlib.decompress(file.read_bytes()))
        for name in [name.removesuffix(STEPS) for name in tensors if name.endswith(STEPS)]:
            steps, whole = tensors.pop(name + STEPS), tensors[name]
            tensors[name] = (whole.view(len(steps), -1) * steps[:, None]).view(whole.shape)
        save_file(tensors, file.with_suffix(".safetensors"), {"format": "pt"})


def collect(run: Path, results: Path) -> None:
    """What a run has learnt, in half precision, with its log and its last sheet."""
    results.mkdir(parents=True, exist_ok=True)
    weights = load_file(run / "diffusion_pytorch_model.safetensors")
    save_file({k: x.half() for k, x in weights.items() if k.startswith(SCENES)}, results / RESULT)
    for file in *run.glob("log.jsonl"), *sorted(run.glob("samples/*"))[-1:]:  # if it was scored
        shutil.copy(file, results)


if __name__ == "__main__":
    if sys.argv[1] == "restore":
        restore(Path(sys.argv[2]))
    else:
        collect(Path(sys.argv[2]), Path(sys.argv[3]))
