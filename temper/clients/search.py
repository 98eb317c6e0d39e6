"""Registers Temper's search attributes, and puts them on the workflows that it starts."""

from datetime import timedelta

import structlog
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from temper.api.problems import Problem, Reason
from temper.clients.temporal import TEMPORAL_ERRORS
from temper.state.search import Attribute, Tags

log = structlog.get_logger()

TIMEOUT = timedelta(seconds=10)
NOT_REGISTERED = Problem(
    reason=Reason.TEMPORAL_UNREACHABLE,
    message="Temporal refuses Temper's workflows, and Temper may not register its search attributes there.",
    remedy=f"Add these to the namespace, each of type Keyword: {', '.join(Attribute)}. `temper doctor` says more.",
)


def typed(tags: Tags) -> TypedSearchAttributes:
    return TypedSearchAttributes(
        [
            SearchAttributePair(SearchAttributeKey.for_keyword(name.value), value)
            for name, value in tags.items()
            if value
        ]
    )


async def register(client: Client) -> bool:
    """False if that failed. Temporal Cloud lets only its own tools do it."""
    operator, namespace = client.operator_service, client.namespace
    try:
        known = await operator.list_search_attributes(ListSearchAttributesRequest(namespace=namespace), timeout=TIMEOUT)
        if missing := [name.value for name in Attribute if name.value not in known.custom_attributes]:
            keywords = dict.fromkeys(missing, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
            request = AddSearchAttributesRequest(namespace=namespace, search_attributes=keywords)
            await operator.add_search_attributes(request, timeout=TIMEOUT)
    except TEMPORAL_ERRORS as error:
        log.info("search attributes are not registered from here", error=str(error))
        return False
    return True
