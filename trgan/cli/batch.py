"""Parallel processing of many files, with a progress bar and per-file error handling."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from tqdm import tqdm

from trgan.errors import TrGANError, printable
from trgan.utils.threads import sharing_cores

Item = TypeVar("Item")

MAX_DEFAULT_JOBS = 4  # each job holds a full-size photo and its result in memory


def print_status(message: str) -> None:
    """Write to stderr, above any progress bar."""
    tqdm.write(printable(message), file=sys.stderr)


def track_progress(items: Iterable[Item], total: int, unit: str) -> Iterable[Item]:
    """Wrap `items` in a progress bar if `total` is above 1 and stderr is a terminal."""
    return tqdm(items, total=total, unit=unit, disable=total < 2 or None)


def try_process(process: Callable[[Item], None], item: Item) -> bool:
    """Call `work(item)`. On an exception, print its cause and return False."""
    try:
        process(item)
    except Exception as error:  # a bug must not abort the rest of the batch either
        print_status(f"trgan: {error if isinstance(error, TrGANError) else f'{item}: {error!r}'}")
        return False
    return True


def process_items(
    process: Callable[[Item], None], items: Sequence[Item], unit: str, jobs: int | None = None
) -> int:
    """Call `process` for every item, and return the number of failures.

    Decoding and encoding use one core each and release the GIL, so items run in parallel on `jobs`
    threads that share torch's cores. Only the items in progress are in memory.
    """
    import torch

    jobs = min(jobs or min(torch.get_num_threads(), MAX_DEFAULT_JOBS), len(items))
    with sharing_cores(jobs) as pool:
        return len(items) - sum(
            track_progress(pool.map(partial(try_process, process), items), len(items), unit)
        )
