"""After a restore or a move: does the server still run the install that its Record names?"""

import asyncio
import contextlib

from activities.nodes.clusters import unless_out_of_reach
from activities.nodes.membership import machine_node
from activities.operations.guard import ClaimedServer, Server
from activities.runtime.definition import Scope
from temper.api.base import now
from temper.api.core import Node
from temper.api.host import Host, Power
from temper.api.problems import Held, Polling
from temper.clients.freshness import require_fresh
from temper.clients.kubernetes import Kube
from temper.drivers.ansible.host_keys import bare_keys, scan_host_keys
from temper.rules.hosts import restores
from temper.state.hold import Hold
from temper.state.record import HostFacts, HostRecord, MachineRecord

ADDRESSES_TRIED = 8


async def require_proof(server: Server, power: Power) -> None:
    """Before a power-off, or a boot that leads to a write."""
    if not isinstance(server, ClaimedServer) or not restores.needs_proof(server.facts, server.operation, power):
        return
    require_fresh()
    if not (await _keys_match(server.facts) or await _node_confirms(server)):
        raise Held.of(restores.unconfirmed(server.host))
    await server.update(lambda facts, _: restores.dispel_doubt(facts))


async def _node_confirms(server: ClaimedServer) -> bool:
    with unless_out_of_reach(server.machine):
        async with machine_node(server.scope, server.machine_record, server.facts) as (_, node):
            confirms = restores.node_confirms(node, server.machine_record.spec, server.facts)
        if confirms and (too_early := restores.node_may_be_stale(server.facts, now())):
            raise Polling.of(too_early)
        return confirms
    return False


async def verify_by_keys(host: Host, facts: HostFacts) -> None:
    """From the Host's site. Silence proves nothing either way."""
    if not restores.is_in_doubt(facts) or facts.hold or facts.power == Power.OFF:
        return
    match await _keys_match(facts):
        case True:
            restores.dispel_doubt(facts)
        case False:
            facts.hold = Hold(
                problem=restores.unconfirmed(host, "Its address answers with other SSH keys."), since=now()
            )


async def verify_by_node(
    scope: Scope, record: MachineRecord, host_record: HostRecord, cluster: Kube | None, node: Node | None
) -> HostRecord:
    """The Node's yes outweighs the keys' no, whichever comes first: the system may have another address by now."""
    facts = host_record.spec.model_copy(deep=True)
    if not restores.is_in_doubt(facts) or cluster is None:
        return host_record
    require_fresh()
    if restores.node_confirms(node, record.spec, facts):
        if too_early := restores.node_may_be_stale(facts, now()):
            raise Polling.of(too_early)
        restores.dispel_doubt(facts)
    elif facts.hold:
        return host_record
    else:
        other = restores.foreign_node(await cluster.list_all(Node), record.spec, facts)
        host = await scope.kube.get(Host, record.namespace, facts.name)
        if other is None or host is None:
            return host_record
        finding = f"The server runs another install, as Node {other.name}."
        facts.hold = Hold(problem=restores.unconfirmed(host, finding), since=now())
    return await scope.kube.replace(host_record.model_copy(update={"spec": facts}))


async def _keys_match(facts: HostFacts) -> bool | None:
    """Only the first address can say no: the others may be a container bridge's, and lead elsewhere from here."""
    call = facts.install.first_boot if facts.install else None
    if call is None or not call.addresses or not (pinned := set(bare_keys(call.ssh_host_keys))):
        return None

    async def shown_at(address: object) -> list[str]:
        with contextlib.suppress(Polling, ValueError):
            return await scan_host_keys(str(address), call.ssh_port)
        return []

    shown = await asyncio.gather(*map(shown_at, call.addresses[:ADDRESSES_TRIED]))
    if any(pinned.intersection(keys) for keys in shown):
        return True
    return False if shown[0] else None
