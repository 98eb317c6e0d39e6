"""Asks for an inspection or a burn-in of one Host, or of many."""

import asyncio

from temper.api.fields import checked_name
from temper.api.host import HostAction
from temper.api.problems import Problem, UserError
from temper.clients.kubernetes import Kube
from temper.commands import hosts
from temper.commands.adoption import selected_hosts
from temper.rules.operations import on_hosts

AT_ONCE = 20


async def hold_to_confirm(kube: Kube, namespace: str, name: str, action: HostAction) -> Problem | None:
    return on_hosts.hold_at_stake((await hosts.find_free(kube, namespace, name, action)).facts, action)


async def begin(
    kube: Kube,
    namespace: str,
    name: str | None,
    selector: str | None,
    action: HostAction,
    seconds: int | None,
    confirmed: Problem | None = None,
) -> dict[str, bool | UserError]:
    """For each Host, whether it has begun by now, or why it cannot. For a Host that was named, that is raised."""
    slots = asyncio.Semaphore(AT_ONCE)

    async def ask(host: str) -> bool | UserError:
        async with slots:
            try:
                target = await hosts.find_free(kube, namespace, host, action)
                if target.host.in_maintenance and not name:
                    raise UserError("It is in maintenance, so someone may be working on it. Name it to start it.")
                if (hold := on_hosts.hold_at_stake(target.facts, action)) and hold != confirmed:
                    raise UserError(f"It is Held as {hold.reason}. Name it, and confirm, to start it all the same.")
                hosts.require_no_request(target)
                return await hosts.begin(kube, target, action, seconds=seconds)
            except UserError as refusal:
                if name:
                    raise
                return refusal

    names = await selected_hosts(kube, checked_name(namespace), name, selector)
    return dict(zip(names, await asyncio.gather(*map(ask, names)), strict=True))
