"""Whether a Temporal server and its namespace have what Temper needs."""

import contextlib
import re
from datetime import timedelta

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import ListSearchAttributesRequest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, GetSystemInfoRequest
from temporalio.client import Client

from temper.clients.temporal import TEMPORAL_ERRORS
from temper.commands.diagnose.checks import Check, Verdict
from temper.commands.diagnose.services import RPC_TIMEOUT
from temper.state.search import Attribute

PRIORITIES_SINCE = (1, 31)
SQL_KEYWORDS = 10
"""The Keyword search attributes that a namespace may have, where visibility is in PostgreSQL, MySQL or SQLite."""
LEAST_RETENTION = timedelta(days=1)
KEYWORD = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD


async def check_temporal(client: Client) -> list[Check]:
    service = client.workflow_service
    system = await service.get_system_info(GetSystemInfoRequest(), timeout=RPC_TIMEOUT)
    namespace = await service.describe_namespace(
        DescribeNamespaceRequest(namespace=client.namespace), timeout=RPC_TIMEOUT
    )
    return [
        await _check_attributes(client),
        check_version(system.server_version),
        check_retention(client.namespace, namespace.config.workflow_execution_retention_ttl.ToTimedelta()),
    ]


def check_version(version: str) -> Check:
    name = "Temporal's version"
    if (found := re.match(r"v?(\d+)\.(\d+)", version)) is None:
        return Check.skipped(name, "The server does not name it.")
    if (int(found[1]), int(found[2])) >= PRIORITIES_SINCE:
        return Check.ok(name, f"{version} has priorities.")
    message = f"{version} ignores priorities by default, so a repair or a deletion queues behind a burst of installs."
    return Check.fault(name, message, f"Upgrade it to {'.'.join(map(str, PRIORITIES_SINCE))} or later.")


def check_retention(namespace: str, retention: timedelta) -> Check:
    name, kept = "Temporal's retention", f"`temper history` reaches back {retention / timedelta(hours=1):g} hours."
    if retention >= LEAST_RETENTION:
        return Check.ok(name, kept)
    remedy = f"Run `temporal operator namespace update --namespace {namespace} --retention 720h`."
    return Check(name=name, verdict=Verdict.WARNING, message=kept, remedy=remedy)


async def _check_attributes(client: Client) -> Check:
    where = f"The namespace {client.namespace} at {client.service_client.config.target_host}"
    cure = f"Workers add these where they may, each of type Keyword: {', '.join(Attribute)}."
    with contextlib.suppress(*TEMPORAL_ERRORS):  # Temporal Cloud does not list them, so a query decides in the end
        request = ListSearchAttributesRequest(namespace=client.namespace)
        known = (await client.operator_service.list_search_attributes(request, timeout=RPC_TIMEOUT)).custom_attributes
        if wrong := [name for name in Attribute if known.get(name, KEYWORD) != KEYWORD]:
            return Check.fault("Temporal", f"{where} has {', '.join(wrong)} with another type than Keyword.", cure)
        others = [name for name, type_ in known.items() if type_ == KEYWORD and name not in set(Attribute)]
        if not known.keys() >= set(Attribute) and len(others) + len(Attribute) > SQL_KEYWORDS:
            message = (
                f"{where} lacks Temper's {len(Attribute)} search attributes, and has {len(others)} other Keywords. "
                f"A SQL database allows {SQL_KEYWORDS}."
            )
            return Check.fault("Temporal", message, "Give Temper a namespace of its own, or remove some of those.")
    try:
        query = " AND ".join(f"{attribute} = 'any'" for attribute in Attribute)
        await client.count_workflows(query, rpc_timeout=RPC_TIMEOUT)
    except TEMPORAL_ERRORS as error:
        return Check.fault("Temporal", f"{where} cannot be searched: {error}.", cure)
    return Check.ok("Temporal", f"{where} has Temper's search attributes.")
