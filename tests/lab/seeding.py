"""Seeds a world's Hosts and machines, wherever that leaves what a real registration or install would."""

import asyncio
import contextlib
from pathlib import Path

from benchmarks.seeding import facts
from benchmarks.seeding.seeder import seeder
from temper.api.base import ID
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass
from temper.api.node_set import NodeSet
from temper.api.problems import Waiting
from temper.clients.many import map_concurrently
from temper.clients.reading import parse
from temper.rules.fleet.membership import decide
from temper.rules.hosts.choice import Candidate, Demand, choose_host
from temper.rules.machines.classes import current_verdict
from temper.state.claim import Claim
from temper.state.class_record import ClassRecord
from temper.state.fleet_record import SetFacts
from temper.state.record import HostRecord
from tests.support import eventually

HARMLESS_FAULTS = {"stores-data"}


def seed_hosts(world, manifests):
    """Returns whether it has. A profile may call for a survey, which only a registration makes."""
    if not manifests or world.all("HostProfile"):
        return False
    _for_each(world, manifests, lambda seeds, manifest: seeds.add_host(world.namespace, manifest))
    world.applied |= {("Host", manifest["metadata"]["name"]): manifest for manifest in manifests}
    world.seeded_hosts |= {manifest["metadata"]["name"] for manifest in manifests}
    return True


def seed_members(world, node_set):
    """Before the set exists, which then finds them as it would after `deletionPolicy: Retain`."""
    wanted = NodeSet.model_validate(node_set | {"metadata": node_set["metadata"] | {"namespace": world.namespace}})
    members = decide(wanted, SetFacts(name=wanted.name, id=""), [], []).create
    seed_machines(world, [member.manifest() for member in members if not member.spec.pre_provisioned])


def seed_machines(world, manifests):
    """Returns the names of those that it has seeded: all that find a Host, or none if anything is out of the usual."""
    machines = [MetalMachine.model_validate(manifest) for manifest in manifests]
    classes = {machine.spec.machine_class for machine in machines}
    if len(classes) != 1 or any(machine.spec.addresses for machine in machines):
        return []
    if (found := world.get("MachineClass", classes.pop())) is None:
        return []
    machine_class = parse(MachineClass, found)
    usual = MachineClass.model_validate(world.manifest("MachineClass", "lab")).spec
    is_usual = (machine_class.spec.image, machine_class.spec.ssh_key_secret) == (usual.image, usual.ssh_key_secret)
    if not (is_usual and facts.covers(machine_class.spec)) or world.all("HostProfile"):
        return []
    hosts = [parse(Host, host) for host in world.all("Host")]
    raw = {record["metadata"]["name"]: record for record in world.all("Record")}
    if not all(HostRecord.name_for(host.name) in raw for host in hosts):
        return []
    records = {host.name: parse(HostRecord, raw[HostRecord.name_for(host.name)]) for host in hosts}
    pool = [Candidate(host, records[host.name].spec.model_copy()) for host in hosts]
    places = _place(machines, machine_class, pool)
    if not (places and all(_is_untouched(world, host) for host in places.values())):
        return []
    image = eventually(lambda: _image_of(world, machine_class))

    def add(seeds, manifest):
        host = places[manifest["metadata"]["name"]]
        return seeds.add_machine(manifest, host, records[host.name], machine_class, image)

    _for_each(world, [manifest for manifest in manifests if manifest["metadata"]["name"] in places], add)
    for name, host in places.items():
        world.until("MetalMachine", name, phase="Running", reason="Running")
        world.until("Host", host.name, state="Claimed", power="On")
    return list(places)


def _is_untouched(world, host):
    if host.name not in world.seeded_hosts or (host.metadata.generation, set(host.metadata.annotations)) != (1, {ID}):
        return False
    server = world.server(host.name)
    is_blank = not any(Path(disk).stat().st_blocks for disk in server["disks"])
    return is_blank and not server["boots"] and set(server["faults"]) <= HARMLESS_FAULTS


def _place(machines, machine_class, pool):
    """The Host that each would claim."""
    places, reserved = {}, frozenset(machine.spec.host for machine in machines if machine.spec.host)
    for machine in machines:
        with contextlib.suppress(Waiting):
            chosen = choose_host(Demand(machine, machine_class.spec, frozenset(["default"]), reserved), pool)
            chosen.facts.claim = Claim(machine=machine.name, id="", machine_class=machine_class.name)
            places[machine.name] = chosen.host
    return places


def _image_of(world, machine_class):
    record = parse(ClassRecord, world.get("Record", ClassRecord.name_for(machine_class.name)))
    verdict = current_verdict(machine_class, record.spec)
    return verdict and verdict.complete and verdict.images["default"]


def _for_each(world, items, act):
    async def connected():
        async with seeder(world.lab.folder, "test") as seeds:
            await map_concurrently(items, lambda item: act(seeds, item))

    asyncio.run(connected())
