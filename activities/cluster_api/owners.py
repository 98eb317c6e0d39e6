"""What Temper asks of a TemperMachine's owners, and what it tells them."""

from activities.nodes.clusters import workload_cluster
from activities.runtime.definition import Scope
from temper.api.core import Secret
from temper.api.host import Host
from temper.api.infrastructure import TemperMachine
from temper.api.machine import MetalMachine
from temper.api.problems import Polling, Waiting
from temper.clients.machines import get_machine
from temper.clients.secrets import read_value, value_of
from temper.rules.cluster_api import machines as rules
from temper.rules.hosts.identity import holds_claim, own_facts
from temper.rules.machines import classes
from temper.rules.machines.repair import cluster_of
from temper.state.operation import Operation
from temper.state.record import HostRecord, MachineFacts, MachineRecord


async def require_owners(scope: Scope, machine: MetalMachine) -> None:
    """Waits until Cluster API has given a TemperMachine its owners and valid bootstrap data."""
    if not isinstance(machine, TemperMachine):
        return
    ref = rules.bootstrap_secret(machine)
    secret = await scope.kube.get(Secret, machine.namespace, ref.name) if ref else None
    if problem := rules.gate(machine, has_secret=secret is not None):
        raise Waiting.of(problem)
    assert secret
    value_of(secret, classes.VALUE, classes.user_data)


async def require_usable_bootstrap_data(scope: Scope, machine: MetalMachine, facts: MachineFacts) -> None:
    """Waits if a reinstall could not rejoin the cluster: Cluster API makes bootstrap data for a single use."""
    cluster = cluster_of(facts)
    if not isinstance(machine, TemperMachine) or cluster is None or (ref := rules.bootstrap_secret(machine)) is None:
        return
    creates, token = await read_value(scope.kube, machine.namespace, ref, classes.VALUE, rules.kubeadm_needs)
    if creates:
        raise Polling.of(rules.spent_bootstrap_data(machine, "would create a new one"))
    if token:
        async with workload_cluster(scope, machine.namespace, cluster) as kube:
            if await kube.get(Secret, "kube-system", token) is None:  # Kubernetes deletes one that has expired
                raise Polling.of(rules.spent_bootstrap_data(machine, "has a join token that has expired"))


async def pass_on_pause(scope: Scope, machine: MetalMachine, record: MachineRecord | None) -> None:
    facts = own_facts(machine, record.spec) if record and isinstance(machine, TemperMachine) else None
    if not isinstance(machine, TemperMachine) or facts is None or facts.host is None:
        return
    server = await scope.records.get(HostRecord, machine.namespace, facts.host)
    if server is None or not holds_claim(facts, server.spec):
        return
    host = await scope.kube.get(Host, machine.namespace, facts.host)
    if host and (patch := rules.pass_on_pause(machine, host)):
        await scope.kube.patch(host, patch)


async def shield(scope: Scope, machine: MetalMachine, operation: Operation | None) -> None:
    owner = machine.owners.machine if isinstance(machine, TemperMachine) else None
    if owner and (patch := rules.shield(owner, operation)):
        await scope.kube.patch(owner, patch)


async def publish_provider_id(scope: Scope, machine: MetalMachine, facts: MachineFacts) -> MetalMachine:
    """Sets spec.providerID, and returns the updated machine. Like any edit, that restarts a running operation."""
    if not isinstance(machine, TemperMachine) or machine.deleting or machine.spec.provider_id == facts.provider_id:
        return machine
    latest = await scope.kube.get(TemperMachine, machine.namespace, machine.name)  # enrolment may just have patched it
    if latest is None or latest.id != facts.id:
        return machine
    await scope.kube.patch(latest, {"spec": {"providerID": facts.provider_id}})
    return await get_machine(scope.kube, facts.kind, machine.namespace, machine.name) or machine
