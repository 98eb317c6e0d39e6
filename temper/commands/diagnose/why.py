"""The answer to `temper why`."""

import contextlib
from typing import TYPE_CHECKING

from pydantic import Field

from temper.api.base import Model, Resource
from temper.api.fields import checked_name
from temper.api.host import BmcHealth, Host
from temper.api.machine import MetalMachine
from temper.api.problems import Problem, Reason, UserError
from temper.clients.console_lines import secret_name
from temper.clients.kubernetes import Kube, KubeError, Unreadable
from temper.clients.records import Records
from temper.commands.console import ConsoleLines, last_lines
from temper.commands.diagnose import services
from temper.commands.diagnose.causes import chain, is_outage, other_faults, outages_in
from temper.commands.diagnose.cures import commands_for
from temper.commands.diagnose.overview import Finding, finding
from temper.commands.diagnose.situation import Situation, read_situation
from temper.rules.hosts.identity import holds_claim
from temper.rules.machines.progress import note_of
from temper.state.kinds import RECORD_OF
from temper.state.record import HostRecord, MachineRecord
from temper.state.search import Attribute

if TYPE_CHECKING:
    from temporalio.client import Client

OF_A_BOOT = (Reason.AWAITING_AGENT, Reason.AWAITING_FIRST_BOOT, Reason.JOIN_TIMEOUT)


class Explanation(Model):
    chain: list[Finding]
    """From the object that was asked about to the root of its wait."""
    also: list[Finding] = Field(default_factory=list)
    """The other faults that stand in its way."""
    before_the_outage: Problem | None = None
    """What the root waited for at its last reconcile."""
    bmc_health: dict[str, BmcHealth] = Field(default_factory=dict)
    """Of each Host that the chain leads through, if its BMC has anything to report."""
    console: ConsoleLines | None = None
    """Of a boot that has not come up, on a Host that the chain leads through."""
    console_withheld: str | None = None
    """The Secret that would hold those lines, if the user may not read it."""
    commands: list[str]
    workflow: str
    outages: list[Problem]


async def explain(
    kube: Kube, target: str, namespace: str | None, home: str, *, ask_temporal: bool = True
) -> Explanation:
    situation = await read_situation(kube, namespace)
    links = chain(situation, situation.find(target, namespace))
    root = finding(links[-1])
    outages = outages_in(situation)
    answer = Explanation(
        chain=[finding(link) for link in links],
        also=[finding(other) for other in other_faults(situation, links)],
        bmc_health=_bmc_health(situation, links),
        commands=commands_for(situation, links[-1], root.waiting) if root.waiting else [],
        workflow=root.workflow,
        outages=outages,
    )
    if root.waiting:
        await _add_console(kube, answer, _hosts_in(situation, links))
    if is_outage(root.waiting):
        with contextlib.suppress(Unreadable):
            answer.before_the_outage = await _last_note(kube, links[-1])
    seen = [await services.watcher_outage(kube, checked_name(home))]
    if ask_temporal and services.knows_temporal():
        seen.append(await _ask_temporal(answer, root))
    answer.outages += [outage for outage in seen if outage and outage.reason not in {other.reason for other in outages}]
    return answer


def _hosts_in(situation: Situation, links: list[Resource]) -> list[Host]:
    machines = [link for link in links if isinstance(link, MetalMachine)]
    hosts = [*links, *(situation.get("Host", one.namespace, one.status.host) for one in machines if one.status)]
    return list({host.name: host for host in hosts if isinstance(host, Host)}.values())


async def _add_console(kube: Kube, answer: Explanation, hosts: list[Host]) -> None:
    for host in hosts:
        try:
            answer.console = answer.console or await last_lines(kube, host.namespace, host.name)
        except Unreadable:
            continue
        except KubeError as error:
            if error.status != 403:
                raise
            if (wait := answer.chain[-1].waiting) and wait.reason in OF_A_BOOT:
                answer.console_withheld = secret_name(host.name)


def _bmc_health(situation: Situation, links: list[Resource]) -> dict[str, BmcHealth]:
    found = {host.name: host.status.bmc_health for host in _hosts_in(situation, links) if host.status}
    return {name: told for name, told in found.items() if told and (told.level != "OK" or told.events)}


async def _last_note(kube: Kube, resource: Resource) -> Problem | None:
    model = RECORD_OF.get(resource.KIND.name)
    record = await Records(kube).get(model, resource.namespace, resource.name) if model else None
    note = record.spec.note if record else None
    if isinstance(record, MachineRecord) and record.spec.host:
        server = await Records(kube).get(HostRecord, resource.namespace, record.spec.host)
        note = note_of(record.spec, server.spec.operation) if server and holds_claim(record.spec, server.spec) else note
    return note.problem if note else None


async def _ask_temporal(answer: Explanation, root: Finding) -> Problem | None:
    from temper.clients.temporal import TEMPORAL_ERRORS

    try:
        client = await services.reach_temporal()
        with contextlib.suppress(*TEMPORAL_ERRORS):
            answer.workflow = await _waiting_workflow(client, root) or answer.workflow
        return await services.worker_outage(client)
    except (UserError, *TEMPORAL_ERRORS) as error:
        return Problem(reason=Reason.TEMPORAL_UNREACHABLE, message=f"Temporal cannot be asked from here. {error}")


async def _waiting_workflow(client: "Client", root: Finding) -> str | None:
    """The workflow that works on the object shows its wait. If none does, its `NeedsPerson` may."""
    kind, _, name = root.object.partition("/")
    if root.waiting is None or not root.waiting.reason.isalnum():
        return None
    query = f"{Attribute.NAMESPACE} = '{root.namespace}' AND {Attribute.WAITING} = '{root.waiting.reason}'"
    query += f" AND {Attribute.MACHINE} = '{name}'" if kind.endswith("machine") else ""
    runs = client.list_workflows(f"{query} AND ExecutionStatus = 'Running'", rpc_timeout=services.RPC_TIMEOUT)
    found = [run async for run in runs if kind.endswith("machine") or f"/{root.workflow}/" in f"/{run.id}/"]
    return max(found, key=lambda run: (run.workflow_type != "NeedsPerson", run.start_time)).id if found else None
