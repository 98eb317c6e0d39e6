"""How a TemperMachine differs from a MetalMachine. Given a MetalMachine, each of these leaves all as it is."""

import re
from ipaddress import ip_address, ip_network

from temper.api.base import GROUP, PAUSED, Json, Metadata, digest
from temper.api.cluster_api import SKIP_REMEDIATION, Machine, PoolAddress, owner_name
from temper.api.fields import SecretKeyRef
from temper.api.host import Host
from temper.api.infrastructure import AddressPool, TemperMachine, is_paused
from temper.api.machine import MetalMachine
from temper.api.machine_class import Cluster, Kubernetes, MachineClassSpec
from temper.api.problems import Polling, Problem, Reason
from temper.api.subnet import Subnet, SubnetSpec
from temper.rules.hosts.identity import namespace_flag
from temper.rules.machines import ignition_input
from temper.rules.network.addresses import Assignment
from temper.state.operation import Operation
from temper.state.record import MachineFacts

BY_ITS_CLUSTER = "by-cluster-api"
"""The value that tells the pause which Temper passes on to a Host from a person's own."""


def gate(machine: TemperMachine, *, has_secret: bool) -> Problem | None:
    """What Cluster API has yet to provide before an install may begin."""
    owner, cluster = machine.owners.machine, machine.owners.cluster
    if owner is None:
        named = owner_name(machine, "Machine")
        return Problem(
            reason=Reason.AWAITING_OWNER,
            message=f"Its Machine {named} does not exist." if named else "No Machine owns it yet.",
            remedy="If this lasts, check that Cluster API runs, and that a Machine's infrastructureRef names this.",
        )
    if (name := machine.cluster_name(owner)) is None:
        message = f"Machine {owner.name} does not have the label cluster.x-k8s.io/cluster-name yet."
        return Problem(reason=Reason.AWAITING_CLUSTER_LABEL, message=message, remedy="Cluster API sets it.")
    if cluster is None or not cluster.has_infrastructure:
        return Problem(
            reason=Reason.AWAITING_INFRASTRUCTURE,
            message=f"Cluster {name} {'does not have its infrastructure yet' if cluster else 'does not exist'}.",
            remedy=f"If this lasts, see `kubectl describe cluster {name}`.",
        )
    if not has_secret:
        secret = bootstrap_secret(machine)
        if secret is None and owner.spec.bootstrap.data_secret_name:
            message = f"The dataSecretName of Machine {owner.name} is not a name that a Secret can have."
            return Problem(reason=Reason.AWAITING_BOOTSTRAP_DATA, message=message, remedy="Correct it there.")
        return Problem(
            reason=Reason.AWAITING_BOOTSTRAP_DATA,
            message=f"Secret {secret.name} does not exist." if secret else f"Machine {owner.name} has no data yet.",
            remedy="The bootstrap provider makes it; for a worker, once the control plane is up.",
        )
    return None


def bootstrap_secret(machine: TemperMachine) -> SecretKeyRef | None:
    name = machine.owners.machine.spec.bootstrap.data_secret_name if machine.owners.machine else None
    return _secret(name) if name else None


def _secret(name: str) -> SecretKeyRef | None:
    """Cluster API does not check that its fields and labels make a Secret's name."""
    try:
        return SecretKeyRef(name=name)
    except ValueError:
        return None


def class_snapshot_for(
    machine: MetalMachine, spec: MachineClassSpec, before: MachineClassSpec | None
) -> MachineClassSpec:
    """The class, with Cluster API's data and cluster. `before` stands in for owners that have gone."""
    if not isinstance(machine, TemperMachine):
        return spec
    kubernetes, owner = before.kubernetes if before else None, machine.owners.machine
    if (name := machine.cluster_name(machine.owners.machine)) and (kubeconfig := _secret(f"{name}-kubeconfig")):
        kubernetes = Kubernetes(
            cluster=Cluster(kubeconfig_secret=kubeconfig),
            node_template=spec.kubernetes.node_template if spec.kubernetes else None,
        )
    changes = {
        "user_data_secret": bootstrap_secret(machine) or (before.user_data_secret if before else None),
        # Cluster API drains the Node and deletes it. The last server of a control plane takes the cluster's API
        # with it, so a deletion that needed that API could never finish.
        # While its Machine stays, Cluster API has drained nothing.
        "kubernetes": None if machine.deleting and (owner is None or owner.deleting) else kubernetes,
        "health": spec.health.model_copy(update={"repair": "None"}),
    }
    return spec.model_copy(update=changes)


def kubeadm_needs(bootstrap_data: bytes) -> tuple[bool, str | None]:
    """Whether the data makes a new cluster, and else the name of the Secret of the token that it joins with."""
    bootstrap_data = b"\n".join([bootstrap_data, *ignition_input.files_in(bootstrap_data)])
    token = re.search(rb"\btoken: [\"']?([a-z0-9]{6})\.[a-z0-9]{16}\b", bootstrap_data)
    joins = token and b"kubeadm join" in bootstrap_data
    return b"kubeadm init" in bootstrap_data, f"bootstrap-token-{token[1].decode()}" if token and joins else None


def spent_bootstrap_data(machine: MetalMachine, why: str) -> Problem:
    return Problem(
        reason=Reason.AWAITING_BOOTSTRAP_DATA,
        message=f"The machine could not join its cluster again, since its bootstrap data {why}.",
        remedy=f"Renew the data; or run `temper machine cancel {machine.name}{namespace_flag(machine)}`, "
        "and delete its Machine to have it replaced.",
    )


def failure_domain(machine: MetalMachine) -> str | None:
    owner = machine.owners.machine if isinstance(machine, TemperMachine) else None
    return owner.spec.failure_domain or None if owner else None


def has_cloud_provider(machine: MetalMachine) -> bool:
    infrastructure = machine.owners.infrastructure if isinstance(machine, TemperMachine) else None
    return infrastructure is not None and infrastructure.spec.cloud_provider_enabled


def metal3_meta_data(machine: MachineFacts, host: Host) -> dict[str, str]:
    if machine.kind != "TemperMachine":
        return {}
    return {
        "uuid": host.id or "",
        "metal3-name": host.name,
        "metal3-namespace": host.namespace,
        "local_hostname": machine.name,
        "providerid": f"{host.namespace}/{host.name}/{machine.name}",
    }


def pass_on_pause(machine: TemperMachine, host: Host) -> Json | None:
    """Like the next, a merge patch, or None if there is nothing to change."""
    if is_paused(machine, machine.owners.cluster):
        return None if host.paused else _annotate(PAUSED, BY_ITS_CLUSTER)
    # A move takes the machine's annotations away, and leaves it paused in another way.
    lifted = not machine.paused and host.metadata.annotations.get(PAUSED) == BY_ITS_CLUSTER
    return _annotate(PAUSED, None) if lifted else None


def shield(owner: Machine, operation: Operation | None) -> Json | None:
    """Keeps a health check from replacing a machine that Temper takes down on purpose."""
    value = owner.metadata.annotations.get(SKIP_REMEDIATION)
    if operation and not operation.traits.implied_by and not operation.failure:
        return _annotate(SKIP_REMEDIATION, GROUP) if value is None else None
    return _annotate(SKIP_REMEDIATION, None) if value == GROUP else None


def _annotate(key: str, value: str | None) -> Json:
    return {"metadata": {"annotations": {key: value}}}


def pools_of(machine: MetalMachine) -> list[AddressPool]:
    return machine.spec.address_pools if isinstance(machine, TemperMachine) else []


def without_pools(machine: MetalMachine, class_snapshot: MachineClassSpec) -> MachineClassSpec:
    """With only the networks whose addresses come from Subnets."""
    pooled = {pool.network for pool in pools_of(machine)}
    return class_snapshot.model_copy(
        update={"networks": [network for network in class_snapshot.networks if network.network not in pooled]}
    )


def claim_name(machine: MetalMachine, id_: str, pool: AddressPool) -> str:
    """With the id, since a claim may outlive its machine, and the name be used again."""
    return f"{machine.name}-{digest(id_, pool.network, pool.pool_ref)[:10]}"


def pooled_assignment(pool: AddressPool, given: PoolAddress) -> Assignment:
    spec = given.spec
    try:
        subnet = SubnetSpec(
            cidr=str(ip_network(f"{spec.address}/{spec.prefix}", strict=False)),
            gateway=spec.gateway or None,
            **pool.model_dump(by_alias=False, exclude={"pool_ref"}),
        )
    except ValueError:
        message = f"IPAddress {given.name} has a prefix or a gateway that cannot be used."
        raise Polling(Reason.ADDRESS_UNUSABLE, message, "Correct the pool, and delete the IPAddressClaim.") from None
    return Assignment(Subnet(metadata=Metadata(name=pool.pool_ref.name), spec=subnet), ip_address(spec.address))
