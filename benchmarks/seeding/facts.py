"""What the Records hold after a registration and after an install. Nothing here reads or writes."""

from collections.abc import Iterable
from typing import TypeVar
from uuid import uuid4

from temper.api.base import FINALIZER, ID, Json, Metadata, Object, Resource, now
from temper.api.host import BmcHealth, Host, Power
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClassSpec
from temper.api.reports import CachedImage
from temper.clients.kubernetes import RECORD_OF
from temper.lab.rack.preinstalled import Preinstall, Sighting
from temper.rules.cluster_api.machines import class_snapshot_for
from temper.rules.fleet.drift import class_parts
from temper.rules.hosts import inventory
from temper.rules.hosts.bootability import note_architecture
from temper.rules.hosts.data_disks import owner_of
from temper.rules.hosts.identity import provider_id
from temper.rules.hosts.install_ids import new_install_id
from temper.rules.machines.lifecycle import addresses_of, next_install
from temper.rules.network.network_config import network_config
from temper.rules.network.new_board import fields_of
from temper.rules.operations import transitions
from temper.state.claim import Claim
from temper.state.install import Erasure, Install, InstallState
from temper.state.operation import Operation
from temper.state.record import Facts, HostFacts, MachineFacts, Record, ServerFacts
from temper.state.work import Ref
from workers.watcher.inputs import trigger_for
from workers.watcher.view import Store, View

R = TypeVar("R", bound=Record)

HOME = "temper-system"
_COVERED = {"image", "sshKeySecret", "kubernetes", "health", "drain", "erase"}


def covers(class_spec: MachineClassSpec) -> bool:
    """Whether a machine of this class can be seeded: it leases no address, and joins no cluster but the local one."""
    given = class_spec.model_dump(mode="json", exclude_defaults=True)
    return given.keys() <= _COVERED and given.get("kubernetes") in (None, {"cluster": {"local": True}})


def marks(id_: str) -> Json:
    """The metadata that Temper adds to a resource."""
    return {"annotations": {ID: id_}, "finalizers": [FINALIZER]}


def record_of(model: type[R], namespace: str, facts: Facts) -> R:
    metadata = Metadata(name=model.name_for(facts.name), namespace=namespace, labels={RECORD_OF: model.PREFIX})
    return model(metadata=metadata, spec=facts)


def handled(resource: Resource, others: Iterable[Object]) -> str:
    """The digest with which the watcher leaves it alone. `others` are its Record, and all that it depends on."""
    store = Store("")
    for obj in (resource, *others):
        store.objects[type(obj), obj.namespace][obj.name] = obj
    ref = Ref.model_validate({"kind": resource.KIND.name, "namespace": resource.namespace, "name": resource.name})
    trigger = trigger_for(View(store, lambda _: None), ref, HOME)
    assert trigger
    return trigger.inputs


def registered(name: str, id_: str, sighting: Sighting, access: str) -> HostFacts:
    """`access` is the version of the Host's credentials."""
    return HostFacts(
        name=name,
        id=id_,
        generation=1,
        hardware=sighting.hardware,
        sought=sighting.hardware.uuid,
        console_ports=sighting.console_ports,
        bmc_health=BmcHealth(level="OK"),
        power=Power.OFF,
        access=access,
    )


def lock_of(host: HostFacts, namespace: str) -> ServerFacts:
    assert host.sought
    return ServerFacts(name=host.sought, id=host.id, host=host.name, host_namespace=namespace)


def bound(machine: MetalMachine, host: Host, class_spec: MachineClassSpec) -> MachineFacts:
    """A machine's facts as its install begins."""
    id_, network = str(uuid4()), network_config(host, class_spec, [])
    return MachineFacts(
        name=machine.name,
        id=id_,
        generation=1,
        provider_id=provider_id(machine.namespace, id_),
        machine_class=machine.spec.machine_class,
        named_host=machine.spec.host,
        node_set=machine.node_set,
        host=host.name,
        bound=True,
        class_snapshot=class_snapshot_for(machine, class_spec, None),
        network=network,
        mac_fields=fields_of(host, network),
    )


def new_install(class_spec: MachineClassSpec, image: CachedImage, signing_key: str) -> Install:
    install = next_install(None, new_install_id(), image, now())
    install.class_digests, install.signing_key = class_parts(class_spec), signing_key
    return install


def finish_install(
    machine: MetalMachine, facts: MachineFacts, host: HostFacts, install: Install, told: Preinstall
) -> None:
    """Changes `facts`, and those of a free Host, to those of a Running machine and its server."""
    assert facts.class_snapshot
    root = told.report.disks[0]
    host.claim = Claim(
        machine=facts.name, id=facts.id, machine_class=facts.machine_class, owner=owner_of(machine), started=True
    )
    host.epoch += 1
    host.operation = Operation(type="Provision", id=str(uuid4()), since=now())
    note_architecture(host, told.report)
    inventory.note_report(host, told.report, now())
    install.disk, install.replaces = root.name, root.content.fingerprint
    install.state, install.since, install.first_boot = InstallState.RUNNING, now(), told.first_boot
    host.install, host.power, host.take_over = install, Power.ON, None
    host.erased = [Erasure(disk=root.name, method=told.erased, time=now())]
    facts.addresses = addresses_of(facts, host)
    if facts.class_snapshot.kubernetes:
        facts.node, facts.node_system = facts.name, told.first_boot.machine_id
    transitions.end(host, "Successful", "The machine is running.", now())
