"""Reads what a deletion or a reinstall would erase, and whether the class said so when it was asked for."""

from datetime import datetime

from temper.api.infrastructure import TemperMachine
from temper.api.machine import MetalMachine
from temper.api.machine_class import ErasePolicy, MachineClass
from temper.clients.freshness import require_fresh
from temper.clients.kubernetes import Kube
from temper.clients.machines import get_machine
from temper.rules.hosts.erasure import at_most, may_be_edited_since


async def on_release(kube: Kube, machine: MetalMachine, known: ErasePolicy, now_said: ErasePolicy) -> ErasePolicy:
    """`known` is the policy in the machine's Record, and `now_said` that of its class, which has just been read."""
    if at_most(now_said, known) != now_said:
        # The class now erases more. The machine is read again, to see a deletion that came before that edit.
        require_fresh()
        machine = await get_machine(kube, machine.KIND.name, machine.namespace, machine.name) or machine
        deleted = _deleted_at(machine)
        if deleted and machine.confirmed_erase is None and await is_edited_since(kube, machine, deleted):
            return known
    return at_most(now_said, machine.confirmed_erase if _deleted_at(machine) else None)


def _deleted_at(machine: MetalMachine) -> datetime | None:
    """Cluster API deletes a TemperMachine only once it has drained the Machine that a person deleted."""
    owner = machine.owners.machine if isinstance(machine, TemperMachine) else None
    return (owner and owner.metadata.deletion_timestamp) or machine.metadata.deletion_timestamp


async def is_edited_since(kube: Kube, machine: MetalMachine, asked: datetime) -> bool:
    """Whether the machine's class was edited after `asked`. True, too, if that cannot be told."""
    found = await kube.get_raw(MachineClass.KIND, machine.namespace, machine.spec.machine_class)
    writes = found["metadata"].get("managedFields", []) if found else []
    times = [write["time"] for write in writes if "time" in write and not write.get("subresource")]
    return may_be_edited_since(max(map(datetime.fromisoformat, times), default=None), asked)
