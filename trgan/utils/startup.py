"""Process-wide tuning. Only the entry points call this, never the library."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

BLOCKED_MODULES = "torch._dynamo", "accelerate", "transformers", "peft"  # optional in diffusers

atexit.register(gc.unfreeze)  # extensions report a leak unless their objects are collected at exit


def initialize_zero_gpu() -> None:
    """Register with ZeroGPU if `SPACES_ZERO_GPU` is set. Must precede `import torch`."""
    if not os.environ.get("SPACES_ZERO_GPU"):
        return
    import spaces

    # `spaces` installs a dispatch mode that needs this module for every tensor operation.
    # `importing` does not block a module that is already imported.
    import_module("torch._dynamo")
    # ZeroGPU requires one GPU function. It is never called: the studio computes on the CPU.
    spaces.GPU(lambda: None)


def keep_freed_memory() -> None:
    """Raise glibc's trim threshold, so that memory is not returned to the OS after every edit.

    The threshold is twice the largest freed block under 32 MiB, so this frees such a block.
    """
    bytes(31 * 2**20)


def keep_all_memory() -> None:
    """Disable glibc's trimming and mmap. A training step frees and reallocates hundreds of MB."""
    if platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, mmap_max = ctypes.CDLL(None).mallopt, -1, -4
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_max, 0)


@contextmanager
def importing() -> Iterator[None]:
    """Halve import time by blocking `BLOCKED_MODULES` and pausing the garbage collector.

    Python takes None in `sys.modules` to mean "not installed". They are importable after the block.
    """
    keep_freed_memory()
    blocked = [name for name in BLOCKED_MODULES if name not in sys.modules]
    sys.modules.update(dict.fromkeys(blocked))  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name in blocked:
            del sys.modules[name]
