"""Finds, marks and removes a machine's Node."""

import contextlib
from collections.abc import AsyncIterator, Callable

from activities.cluster_api.owners import publish_provider_id
from activities.machines.classes import refresh_class_snapshot
from activities.network.address_pools import release_claims
from activities.network.addresses import lease_present_addresses, leave_leases
from activities.nodes.clusters import unless_cluster_is_gone, unless_out_of_reach, workload_cluster
from activities.nodes.join_tokens import revoke_join_token
from activities.operations.guard import ClaimedServer, load_server, owning
from activities.runtime.definition import Scope, cached, defn
from temper.api.base import Json
from temper.api.core import Node
from temper.api.fields import is_ip
from temper.api.machine import MetalMachine
from temper.api.machine_class import Cluster
from temper.api.problems import Blocked, Expecting, Reason, Waiting
from temper.clients.kubernetes import Conflict, Kube, KubeError
from temper.clients.sets import read_set
from temper.clients.workloads import Workloads
from temper.rules.cluster_api.machines import has_cloud_provider
from temper.rules.hosts.booting import is_fenced
from temper.rules.machines import cloud_init
from temper.rules.machines.lifecycle import addresses_of
from temper.rules.network.new_board import silent_system
from temper.rules.nodes.boot_proof import proof_among
from temper.rules.nodes.marks import cordon, follow_template, name_provider
from temper.rules.nodes.matching import (
    has_registered,
    is_beyond_doubt,
    is_left_by,
    joined_node,
    node_to_drain,
    own_node,
    require_no_node,
    returned_node,
    undisputed_node,
)
from temper.state.install import InstallState
from temper.state.record import HostFacts, MachineFacts, MachineRecord
from temper.state.work import Job, Step


@contextlib.asynccontextmanager
async def machine_node(
    scope: Scope, record: MachineRecord, host: HostFacts
) -> AsyncIterator[tuple[Kube | None, Node | None]]:
    """The machine's cluster, if it has one, and its Node, if there is one that is beyond doubt its own."""
    facts = record.spec
    if facts.class_snapshot is None or facts.class_snapshot.kubernetes is None or _never_joined(facts, host):
        yield None, None
        return
    async with workload_cluster(scope, record.namespace, facts.class_snapshot.kubernetes.cluster) as cluster:
        nodes = [await cluster.get(Node, "", facts.node)] if facts.node else await _candidates(cluster, facts, host)
        yield cluster, undisputed_node([node for node in nodes if node], facts, host)


def _never_joined(machine: MachineFacts, host: HostFacts) -> bool:
    """A machine that came up as no Kubernetes node does not become one by an edit of its class."""
    return machine.node is None and host.install is not None and host.install.state == InstallState.RUNNING


async def find_node_to_drain(server: ClaimedServer) -> Node | None:
    """It looks at every Node, since the one that the Record names may not be the one that runs the pods."""
    facts, kubernetes = server.machine_record.spec, server.class_snapshot.kubernetes

    async def nodes_of(cluster: Cluster) -> list[Node]:
        async with workload_cluster(server.scope, server.job.namespace, cluster) as kube:
            return await kube.list_all(Node)

    if facts.node is None and facts.former_cluster and facts.former_cluster != (kubernetes and kubernetes.cluster):
        require_no_node(await nodes_of(facts.former_cluster), facts, server.facts)
    if kubernetes is None:
        return None
    nodes = await nodes_of(kubernetes.cluster)
    if _never_joined(facts, server.facts):
        require_no_node(nodes, facts, server.facts)
    node = node_to_drain(nodes, facts, server.facts)
    if node and facts.node not in (None, node.name):  # it has registered anew under another name
        await _remember_node(server, node)
    return node


async def _candidates(cluster: Kube, machine: MachineFacts, host: HostFacts) -> list[Node]:
    """Most Nodes have their machine's name, and then there is no need to list them all."""
    namesake = await cluster.get(Node, "", machine.name)
    return [namesake] if namesake and is_beyond_doubt(namesake, host) else await cluster.list_all(Node)


async def change_node(cluster: Kube | None, node: Node | None, change: Callable[[Node], Json | None]) -> Node | None:
    if cluster is None or node is None or (patch := change(node)) is None:
        return node
    await cluster.patch(node, patch)
    return await cluster.get(Node, "", node.name)


async def _name_provider(cluster: Kube, node: Node, facts: MachineFacts) -> Node | None:
    """A new Node changes too often for a compare-and-swap. None is needed, since a providerID can be set only once."""
    if (patch := name_provider(node, facts)) is None:
        return node
    try:
        await cluster.patch(node, patch, if_unchanged=False)
    except KubeError as error:
        if error.status == 422:
            raise Conflict(f"Node {node.name} has got a providerID, or was replaced", 409) from None
        raise
    return await cluster.get(Node, "", node.name)


async def keep_template(cluster: Kube | None, node: Node | None, machine: MetalMachine, facts: MachineFacts) -> None:
    template = (
        facts.class_snapshot.kubernetes.node_template
        if facts.class_snapshot and facts.class_snapshot.kubernetes
        else None
    )
    if cluster and node and not has_cloud_provider(machine):
        node = await _name_provider(cluster, node, facts)  # it may have registered anew
    try:
        await change_node(cluster, node, lambda node: follow_template(node, template))
    except KubeError as error:
        if error.status != 422:
            raise
        message = f"The cluster refuses the class's nodeTemplate: {error}."
        raise Waiting(Reason.TEMPLATE_INVALID, message, "Correct the class.") from None


@defn
@cached
async def await_node(scope: Scope, job: Job) -> None:
    async with owning(scope, job) as server:
        cloud_init.require_no_error(server.install)  # it may be why there is no Node, or no cluster
        server.machine_record = record = await refresh_class_snapshot(scope, server.machine, server.machine_record)
        if server.class_snapshot.kubernetes is None:
            cloud_init.require_success(server.install)
            if server.install.adopted:
                await lease_present_addresses(server, [])
            return
        async with workload_cluster(scope, job.namespace, server.class_snapshot.kubernetes.cluster) as cluster:
            nodes = await _candidates(cluster, record.spec, server.facts)
            own = own_node(nodes, record.spec, server.facts)
            if own and await _is_to_be_configured(scope, record):
                own = await change_node(cluster, own, cordon)
            await keep_template(cluster, own, server.machine, record.spec)
        if own and server.install.adopted:
            await _remember_node(server, own)  # its addresses are in use, whether it is Ready or not
        if job.kind == "TemperMachine" and own and has_registered(own, server.facts):
            await _remember_node(server, own)  # Cluster API is told before the Node is Ready
            await publish_provider_id(scope, server.machine, server.machine_record.spec)
        node = joined_node(nodes, record.spec, server.facts)
        if has_cloud_provider(server.machine) and not node.spec.provider_id:
            message = f"The cloud provider has not given Node {node.name} a providerID yet."
            raise Expecting(Reason.AWAITING_NODE, message, "If there is none, take away cloudProviderEnabled.")
        await _remember_node(server, node)
        cloud_init.require_success(server.install)  # last: user data may wait for what is done to the Node above


async def _remember_node(server: ClaimedServer, node: Node) -> None:
    def remember(record: MachineRecord) -> None:
        facts = record.spec
        facts.node, facts.provider_id = node.name, node.spec.provider_id or facts.provider_id
        facts.addresses = addresses_of(facts, server.facts)
        facts.node_system = node.status.node_info.machine_id or None
        facts.adopted_system = facts.node_system if server.install.adopted else None

    server.machine_record = await server.scope.records.update(server.machine_record, remember)
    if server.install.adopted:  # it makes no first-boot call
        internal = [
            address.address
            for address in node.status.addresses
            if address.type == "InternalIP" and is_ip(address.address)
        ]
        await lease_present_addresses(server, internal)


async def _is_to_be_configured(scope: Scope, record: MachineRecord) -> bool:
    if not record.spec.fresh:
        return False
    _, of_set = await read_set(scope.kube, record.namespace, record.spec.node_set)
    return record.spec.reservation is not None or bool(of_set and of_set.revision)


@defn
async def await_return(scope: Scope, job: Job) -> None:
    server = await load_server(scope, job)
    async with machine_node(scope, server.machine_record, server.facts) as (cluster, node):
        if cluster:
            try:
                returned_node(node, server.machine_record.spec, server.operation)
            except Expecting as waiting:
                if Step.NEW_MACS in server.operation.done:
                    raise Expecting.of(silent_system(waiting.problem)) from None
                raise


async def has_returned(server: ClaimedServer) -> bool:
    """Whether the machine's Node is Ready after the operation's restart. False if it has none."""
    async with machine_node(server.scope, server.machine_record, server.facts) as (_, node):
        try:
            returned_node(node, server.machine_record.spec, server.operation)
        except Expecting:
            return False
    return True


async def has_joined(scope: Scope, record: MachineRecord, host: HostFacts) -> bool:
    """True, too, of a machine that is no Kubernetes node."""
    class_snapshot = record.spec.class_snapshot
    if class_snapshot is None or class_snapshot.kubernetes is None:
        return True
    try:
        async with workload_cluster(scope, record.namespace, class_snapshot.kubernetes.cluster) as cluster:
            nodes = await _candidates(cluster, record.spec, host)
        if host.install and host.install.proved_by_node and host.install.first_boot is None:
            proof_among(nodes, record.spec, host)
        joined_node(nodes, record.spec, host)
    except Blocked:
        return False
    return True


async def workloads_of(cluster: Kube | None, node: Node | None, machine: MachineFacts) -> Workloads | None:
    """Pods and attachments outlive their Node. If another machine's has taken the name, they are that one's."""
    if cluster and node:
        return Workloads(cluster, node.name)
    if cluster and machine.node and await cluster.get(Node, "", machine.node) is None:
        return Workloads(cluster, machine.node)
    return None


@defn
async def remove_node(scope: Scope, job: Job) -> None:
    async with owning(scope, job, even_if_held=True) as server:
        await revoke_join_token(server)
        # Deleting a Node releases its pods and volumes, which is safe only once its system is off.
        if is_fenced(server.facts):
            record = server.machine_record
            with unless_out_of_reach(server.machine):
                async with machine_node(scope, record, server.facts) as (cluster, node):
                    if workloads := await workloads_of(cluster, node, record.spec):
                        await workloads.remove_node(node)


async def release_remains(scope: Scope, namespace: str, machine: MachineFacts) -> None:
    """What a deleted machine left behind, on a person's word that its server is off."""
    if machine.class_snapshot and machine.class_snapshot.kubernetes:
        with unless_cluster_is_gone():
            async with workload_cluster(scope, namespace, machine.class_snapshot.kubernetes.cluster) as cluster:
                nodes = await cluster.list_all(Node)
                node = next((node for node in nodes if is_left_by(node, machine)), None)
                if workloads := await workloads_of(cluster, node, machine):
                    await workloads.remove_node(node)
    await leave_leases(scope, namespace, machine.id, in_use=False)
    await release_claims(scope, machine.kind, namespace, machine.id)
