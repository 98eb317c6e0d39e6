"""A person's decisions about a Host. They travel as an annotation, so a kubeconfig is all that they need."""

import asyncio
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import uuid4

from temper.api.base import REQUEST, Metadata
from temper.api.fields import checked_name
from temper.api.host import DataDisks, Host, HostAction, Request
from temper.api.machine import MetalMachine, MetalMachineSpec
from temper.api.machine_class import MachineClass
from temper.api.problems import UserError
from temper.clients.kubernetes import Conflict, Kube
from temper.clients.machines import list_machines, read_machine
from temper.clients.names import no_such
from temper.clients.records import RACES, Records
from temper.rules.hosts.identity import has_claimant, own_facts, record_missing
from temper.rules.hosts.registration import is_in_use
from temper.state.record import HostFacts, HostRecord, MachineRecord

ANSWER_SECONDS = 10


@dataclass(frozen=True)
class Target:
    host: Host
    facts: HostFacts | None
    claimant: str | None


async def find(kube: Kube, namespace: str, name: str, *, even_in_use: bool = False) -> Target:
    """The Host, if there is anything to decide about it."""
    records = Records(kube)
    host = await kube.get(Host, checked_name(namespace), checked_name(name))
    if host is None:
        raise await no_such(kube, Host.KIND, namespace, name)
    if host.deleting:
        raise UserError(f"Host {name} is being deleted. Apply it again once it is gone.")
    record = await records.get(HostRecord, namespace, name)
    if record and not own_facts(host, record.spec):
        raise UserError(str(record_missing(host, record.spec)))
    facts = record.spec if record else None
    if facts is None or facts.claim is None:
        return Target(host, facts, None)
    claimant = facts.claim.machine
    machine, found = await read_machine(kube, namespace, claimant)
    exists = has_claimant(facts, machine, found.spec if found else None)
    if is_in_use(facts, claimant_exists=exists) and not even_in_use:
        raise UserError(f"Host {name} is in use: machine {claimant} is on it. It is free once that machine is gone.")
    return Target(host, facts, claimant if exists else None)


async def adopter_for(
    kube: Kube, target: Target, wanted: str | None, machine_class: str | None, known: list[MetalMachine] | None = None
) -> tuple[str | None, bool]:
    """The machine that the server is to become, if that is known yet, and whether it must be created."""
    host = target.host
    known = await list_machines(kube, host.namespace) if known is None else known
    machines = {machine.name: machine for machine in known if not machine.deleting}
    if target.claimant and wanted not in (None, target.claimant):
        raise UserError(
            f"Machine {target.claimant} has claimed Host {host.name}. Adopt as that one, or delete it first."
        )
    pointing_here = [
        name
        for name, machine in machines.items()
        if host.name in (machine.spec.host, machine.status and machine.status.host)
    ]
    if not (wanted or target.claimant) and len(pointing_here) > 1:
        raise UserError(f"The machines {', '.join(pointing_here)} all want Host {host.name}. Choose with --machine.")
    name = wanted or target.claimant or next(iter(pointing_here), host.name if machine_class else None)
    if name is None:
        return None, False
    if machine := machines.get(checked_name(name)):
        await _check_is_free_for(kube, machine, host)
        if machine_class not in (None, machine.spec.machine_class):
            raise UserError(f"Machine {name} exists, with the class {machine.spec.machine_class}. Leave out --class.")
        return name, False
    if machine_class and not await kube.get(MachineClass, host.namespace, checked_name(machine_class)):
        raise UserError(f"There is no MachineClass {machine_class} in the namespace {host.namespace}. Create it first.")
    return name, machine_class is not None


async def _check_is_free_for(kube: Kube, machine: MetalMachine, host: Host) -> None:
    records = Records(kube)
    record = await records.get(MachineRecord, host.namespace, machine.name)
    other = await records.get(HostRecord, host.namespace, record.spec.host) if record and record.spec.host else None
    elsewhere = (
        other.spec.name if other and record and has_claimant(other.spec, machine, record.spec) else machine.spec.host
    )
    if elsewhere not in (None, host.name):
        raise UserError(f"Machine {machine.name} belongs on Host {elsewhere}. Choose another with --machine.")


async def ask(
    kube: Kube, host: Host, action: HostAction, machine: str | None = None, data_disks: DataDisks | None = None
) -> bool:
    """Returns whether Temper has acted on the request by now. If not, the request stays pending."""
    return await _granted(kube, host, await request(kube, host, action, machine, data_disks))


async def request(
    kube: Kube, host: Host, action: HostAction, machine: str | None, data_disks: DataDisks | None = None
) -> Request:
    uid, time_ = host.metadata.uid or "", datetime.now(UTC)
    request = Request(id=str(uuid4()), action=action, uid=uid, machine=machine, time=time_, data_disks=data_disks)
    annotation = {"metadata": {"annotations": {REQUEST: request.model_dump_json(exclude_none=True)}}}
    for _ in range(RACES):
        latest = await kube.get(Host, host.namespace, host.name)
        if latest is None or (latest.metadata.uid, latest.spec) != (host.metadata.uid, host.spec):
            break
        try:
            await kube.patch(latest, annotation)
        except Conflict:
            continue
        return request
    raise UserError(f"Host {host.name} changed meanwhile. Look at it, and run the command again.")


async def _granted(kube: Kube, host: Host, request: Request) -> bool:
    deadline = time.monotonic() + ANSWER_SECONDS
    while time.monotonic() < deadline:
        record = await Records(kube).get(HostRecord, host.namespace, host.name)
        if record and request.id in record.spec.requests:
            return True
        await asyncio.sleep(0.2)
    return False


async def create_machine(kube: Kube, host: Host, name: str, machine_class: str) -> None:
    spec = MetalMachineSpec(machine_class=machine_class, host=host.name)
    await kube.create(MetalMachine(metadata=Metadata(name=name, namespace=host.namespace), spec=spec))
