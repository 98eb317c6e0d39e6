"""Turns many running servers into machines at once."""

from dataclasses import dataclass, field

from temper.api.base import PROTECT, SET, Json, Metadata
from temper.api.core import Node
from temper.api.fields import checked_name
from temper.api.host import Host, Power
from temper.api.machine import MetalMachine, MetalMachineSpec
from temper.api.machine_class import Cluster, MachineClass
from temper.api.node_set import MAX_MEMBERS, NodeSet
from temper.api.problems import Blocked, UserError
from temper.clients.kubernetes import Kube, KubeError, parse, path_of
from temper.clients.machines import kind_of, list_machines
from temper.clients.many import map_concurrently
from temper.clients.person import other_cluster
from temper.commands import hosts
from temper.rules.fleet.membership import HOST_NAME, number_of
from temper.rules.nodes.matching import on_server

MERGE = "application/merge-patch+json"


@dataclass
class Adoptee:
    target: hosts.Target
    machine: MetalMachine
    """It has no UID if it is still to be created."""
    asks: bool
    """False if the machine has the server already, as when the command is run again."""
    nodes: list[Node] | None = None
    """The Nodes on the server. None if the class has no cluster, or the cluster cannot be reached from here."""


@dataclass
class AdoptionPlan:
    node_set: NodeSet | None
    adoptees: list[Adoptee] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)


async def plan(
    kube: Kube, namespace: str, host: str | None, selector: str | None, machine_class: str | None, set_name: str | None
) -> AdoptionPlan:
    """Changes nothing."""
    node_set = await kube.get(NodeSet, checked_name(namespace), checked_name(set_name)) if set_name else None
    if set_name and (node_set is None or node_set.deleting):
        raise UserError(f"There is no NodeSet {set_name} in the namespace {namespace}. Create it, with no replicas.")
    found, result = await selected_hosts(kube, checked_name(namespace), host, selector), AdoptionPlan(node_set)
    machines = await list_machines(kube, namespace)
    classes = {listed.name: listed for listed in await kube.list_all(MachineClass, namespace)}
    machine_class = machine_class or (node_set.spec.machine_class if node_set else None)
    if machine_class and machine_class not in classes:
        raise UserError(f"There is no MachineClass {machine_class} in the namespace {namespace}. Create it first.")

    async def consider(name: str) -> Adoptee | None:
        try:
            return await _adoptee(kube, namespace, name, machines, machine_class, node_set, named=host is not None)
        except UserError as why:
            result.passed_over[name] = str(why)
            return None

    result.adoptees = [adoptee for adoptee in await map_concurrently(found, consider) if adoptee]
    if node_set and len({*node_set.spec.members, *(adoptee.machine.name for adoptee in result.adoptees)}) > MAX_MEMBERS:
        raise UserError(f"A set has at most {MAX_MEMBERS} named members. Select fewer Hosts for each set.")
    for name in {adoptee.machine.spec.machine_class for adoptee in result.adoptees} & classes.keys():
        kubernetes = classes[name].spec.kubernetes
        if kubernetes and (nodes := await _nodes_of(kube, namespace, kubernetes.cluster)) is not None:
            for adoptee in result.adoptees:
                if adoptee.machine.spec.machine_class == name and adoptee.target.facts:
                    adoptee.nodes = [node for node in nodes if on_server(node, adoptee.target.facts)]
    return result


async def selected_hosts(kube: Kube, namespace: str, host: str | None, selector: str | None) -> list[str]:
    if host:
        return [(await hosts.find(kube, namespace, host, even_in_use=True)).host.name]
    try:
        items, _ = await kube.list_raw(Host.KIND, namespace, labels=selector or "")
    except KubeError as error:
        if error.status != 400:
            raise
        raise UserError(f"The selector is not valid: {error}. Write it as for kubectl, such as rack=a.") from None
    if not items:
        raise UserError(f"No Host in the namespace {namespace} matches. See `kubectl get hosts --show-labels`.")
    return [parse(Host, raw).name for raw in items]


async def _adoptee(
    kube: Kube,
    namespace: str,
    name: str,
    machines: list[MetalMachine],
    machine_class: str | None,
    into: NodeSet | None,
    *,
    named: bool,
) -> Adoptee:
    """A UserError says why the Host is passed over."""
    target = await hosts.find(kube, namespace, name, even_in_use=True)
    facts, by_name = target.facts, {machine.name: machine for machine in machines}
    if facts is None or facts.hardware is None or facts.power != Power.ON:
        raise UserError("Its server is not known to be on.")
    adopted = target.claimant and (facts.adoption or (facts.install and facts.install.adopted)) and not facts.hold
    if not adopted and target.claimant and not facts.hold:
        raise UserError(f"Machine {target.claimant} has it.")
    if target.claimant and facts.hold and not named:  # it may be running Temper's agent, or a foreign system
        raise UserError(f"It is Held for the machine {target.claimant}. Look at it, and adopt it by its name.")
    pointing_here = await hosts.adopter_for(kube, target, None, None, machines)
    if (machine := by_name.get(pointing_here[0] or "")) is None:
        machine = _new_machine(target.host, machine_class, taken=name in by_name)
    if machine.paused or target.host.paused:
        raise UserError("It is paused, or its machine is.")
    if into and kind_of(machine) != "MetalMachine":
        raise UserError(f"Machine {machine.name} is Cluster API's, and can be in no set.")
    if into and machine.node_set not in (None, into.name):
        raise UserError(f"Machine {machine.name} is a member of the set {machine.node_set}.")
    if into and machine.node_set is None and number_of(into, machine.name) is not None:
        raise UserError(f"The set would take {machine.name} for one of its replicas. Give the set another name.")
    return Adoptee(target, machine, asks=not adopted)


def _new_machine(host: Host, machine_class: str | None, *, taken: bool) -> MetalMachine:
    if machine_class is None:
        raise UserError("No machine names it. Give --class, to have one made.")
    if taken or not HOST_NAME.fullmatch(host.name):
        raise UserError(f"Its name cannot be its machine's. Create a machine with `host: {host.name}`.")
    metadata = Metadata(name=host.name, namespace=host.namespace, annotations={PROTECT: "true"})
    return MetalMachine(metadata=metadata, spec=MetalMachineSpec(machine_class=machine_class, host=host.name))


async def _nodes_of(kube: Kube, namespace: str, cluster: Cluster) -> list[Node] | None:
    try:
        if cluster.kubeconfig_secret is None:
            return await kube.list_all(Node)
        async with await other_cluster(kube, namespace, cluster.kubeconfig_secret) as other:
            return await other.list_all(Node)
    except (KubeError, Blocked):
        return None  # the worker may have rights and routes that this person lacks


async def carry_out(kube: Kube, plan: AdoptionPlan) -> None:
    """The request comes before the machine, and the machine before the set names it: so nothing is ever installed."""
    node_set = plan.node_set

    async def adopt(adoptee: Adoptee) -> None:
        machine, labels = adoptee.machine, {SET: node_set.name} if node_set else {}
        if adoptee.asks:
            await hosts.send(kube, adoptee.target.host, "adopt", machine=machine.name)
        if machine.metadata.uid is None:
            machine.metadata.labels = labels
            await kube.create(machine)
        elif labels:
            path = path_of(machine.KIND, machine.namespace, machine.name)
            await kube.request("PATCH", path, {"metadata": {"labels": labels}}, MERGE)

    await map_concurrently(plan.adoptees, adopt)
    if node_set:
        joining = [adoptee.machine for adoptee in plan.adoptees if number_of(node_set, adoptee.machine.name) is None]
        patch = {"spec": {"members": {machine.name: _as_member(machine) for machine in joining}}}
        await kube.request("PATCH", path_of(node_set.KIND, node_set.namespace, node_set.name), patch, MERGE)


def _as_member(machine: MetalMachine) -> Json:
    """Copies the machine's spec, since a set replaces a machine that differs from its entry and has no server yet."""
    spec = machine.spec
    return {"machineClass": spec.machine_class, "host": spec.host, "addresses": spec.addresses}
