"""Spreads the work on an image's blocks over the cores. zlib lets other threads run while it works."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = min(os.cpu_count() or 1, 4)
UNTHREADED = 4
"""A small image is not worth threads, nor is a look at the first block of a large one."""


def in_order(work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """As `map`. The caller's own thread takes the items, and only a few ahead, where `Executor.map` takes them all."""
    items = iter(items)
    yield from map(work, itertools.islice(items, UNTHREADED))
    begun: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(THREADS) as threads:
        for item in items:
            begun.append(threads.submit(work, item))
            if len(begun) > THREADS:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
