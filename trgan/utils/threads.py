"""Thread pools and bounded prefetching."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def sharing_cores(jobs: int) -> Iterator[ThreadPoolExecutor]:
    """Yield `jobs` threads that share PyTorch's cores. On exit, wait for the running tasks."""
    import torch

    core_count = torch.get_num_threads()
    pool = ThreadPoolExecutor(
        jobs, initializer=torch.set_num_threads, initargs=(core_count // jobs or 1,)
    )
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(core_count)


def ahead(items: Iterable[T], count: int) -> Iterator[T]:
    """Yield `items`, while consuming the iterable `count` items in advance."""
    buffer: deque[T] = deque()
    for item in items:
        buffer.append(item)
        if len(buffer) > count:
            yield buffer.popleft()
    yield from buffer
