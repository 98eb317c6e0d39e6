"""Many requests, a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

A = TypeVar("A")
R = TypeVar("R")

AT_ONCE = 16


async def map_concurrently(items: Iterable[A], act: Callable[[A], Awaitable[R]]) -> list[R]:
    """The results, in order. The first error ends the rest, and is raised as it is."""
    pending, results = enumerate(items), dict[int, R]()

    async def work() -> None:
        for number, item in pending:
            results[number] = await act(item)

    try:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(AT_ONCE):
                tasks.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [results[number] for number in sorted(results)]
