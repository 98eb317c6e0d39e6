"""The one place where a Temporal client is made."""

import asyncio

import structlog
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter

log = structlog.get_logger()


async def connect(address: str, namespace: str, *, lazy: bool = False) -> Client:
    """Waits for the server, which may start after this process. If `lazy`, the first call connects instead."""
    pause = 0.25
    while True:
        try:
            return await Client.connect(address, namespace=namespace, data_converter=pydantic_data_converter, lazy=lazy)
        except RuntimeError as error:
            log.warning("cannot reach Temporal", address=address, error=str(error))
            await asyncio.sleep(pause)
            pause = min(pause * 2, 4)
