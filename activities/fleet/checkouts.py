"""Asks a service's repository which commit its ref names, and fetches that if it is new."""

import time

from activities.runtime.definition import Scope
from temper.api.node_service import NodeService
from temper.api.problems import Blocked, Problem
from temper.clients import checkouts
from temper.clients.secrets import get_secret
from temper.drivers.git import Repository, login_in, open_repository
from temper.rules.fleet.checkouts import current, is_news, last_seen
from temper.state.service_record import Checkout, Reading, ServiceFacts, ServiceRound

RETRY_SECONDS = 120
_failures: dict[object, tuple[float, Problem]] = {}
"""So that a commit which cannot be used is not fetched anew in every round."""


async def read_repository(
    scope: Scope, service: NodeService, facts: ServiceFacts | None, round_: ServiceRound
) -> tuple[Reading, Checkout | None]:
    """Also returns the checkout that it has made, if it needed one."""
    git = service.spec.git
    assert git
    known = current(service.spec, facts)
    is_lost = known is not None and not await checkouts.is_whole(scope.kube, service, known)
    if known and not is_lost and known.commit == git.ref.lower():
        return Reading(commit=known.commit), None
    try:
        ref = git.credentials_secret
        secret = await get_secret(scope.kube, service.namespace, ref) if ref else None
        async with open_repository(git, login_in(secret, git), scope.settings.destinations()) as repository:
            commit = await repository.resolve()
            if not (is_lost or is_news(service.spec, facts, round_.site, commit)):
                return Reading(commit=commit), None
            attempt = service.metadata.uid, service.metadata.generation, secret and secret.metadata.resource_version
            checkout = await _fetch(scope, service, repository, (attempt, commit), insist=bool(round_.rollouts))
    except Blocked as error:
        return Reading(commit=last_seen(service.spec, facts, round_.site), fault=error.problem), None
    return Reading(commit=checkout.commit), checkout


async def _fetch(
    scope: Scope, service: NodeService, repository: Repository, attempt: object, *, insist: bool
) -> Checkout:
    assert service.spec.playbook
    for old in [key for key, (at, _) in _failures.items() if time.monotonic() > at + RETRY_SECONDS]:
        del _failures[old]
    if (failure := _failures.get(attempt)) and not insist:
        raise Blocked.of(failure[1])
    try:
        commit, archive = await repository.fetch(service.spec.playbook)
        checkout = await checkouts.store(scope.kube, service, commit, archive)
    except Blocked as error:
        _failures[attempt] = time.monotonic(), error.problem
        raise
    _failures.pop(attempt, None)
    return checkout
