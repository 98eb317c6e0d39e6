"""The one place where a Temporal client is made."""

import asyncio
from datetime import timedelta

import structlog
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.service import RPCError, RPCStatusCode

from temper.api.problems import UserError

log = structlog.get_logger()

# A client that has never connected raises RuntimeError.
TEMPORAL_ERRORS = (RPCError, RuntimeError)


async def connect(address: str, namespace: str, *, patient: bool) -> Client:
    """The server may start after this process. If `patient`, this waits for it; if not, the first call connects."""
    pause = 0.25
    while True:
        try:
            client = await Client.connect(address, namespace=namespace, data_converter=pydantic_data_converter)
            request = DescribeNamespaceRequest(namespace=namespace)
            await client.workflow_service.describe_namespace(request, timeout=timedelta(seconds=10))
        except TEMPORAL_ERRORS as error:
            if isinstance(error, RPCError) and error.status in (
                RPCStatusCode.NOT_FOUND,
                RPCStatusCode.INVALID_ARGUMENT,
            ):
                cure = "Create it, or correct --temporal-namespace."
                raise UserError(f"The Temporal at {address} has no namespace {namespace}. {cure}") from None
            log.warning("cannot reach Temporal", address=address, error=str(error))
        else:
            return client
        if not patient:
            return await Client.connect(address, namespace=namespace, data_converter=pydantic_data_converter, lazy=True)
        await asyncio.sleep(pause)
        pause = min(pause * 2, 4)
