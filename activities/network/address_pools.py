"""A TemperMachine's addresses from the pools of an IPAM provider. The IPAddressClaim takes the place of a lease."""

from activities.runtime.definition import Scope
from temper.api.base import CLUSTERCTL, ID, Metadata
from temper.api.cluster_api import ADDRESS_CLAIMS, CLUSTER_NAME, POOL_ADDRESSES, WATCH_FILTER, AddressClaim
from temper.api.infrastructure import AddressPool, TemperMachine
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClassSpec
from temper.api.problems import Polling, Reason
from temper.clients.kubernetes import KubeError
from temper.clients.machines import get_served, list_served
from temper.rules.cluster_api.machines import claim_name, pooled_assignment
from temper.rules.network.addresses import AddressBook, Assignment, require_static

MOVE_HIERARCHY = f"{CLUSTERCTL}/move-hierarchy"


async def pooled_addresses(
    scope: Scope, book: AddressBook, machine: MetalMachine, id_: str, class_snapshot: MachineClassSpec
) -> list[Assignment]:
    if not isinstance(machine, TemperMachine):
        return []
    pools = machine.spec.address_pools
    require_static(class_snapshot, "spec.addressPools", (pool.network for pool in pools))
    assignments = []
    for pool, claim in [(pool, await _claim(scope, machine, id_, pool)) for pool in pools]:
        name = claim.status.address_ref.name if claim.status else None
        given = await get_served(scope.kube, POOL_ADDRESSES, machine.namespace, name)
        if given is None:
            message = f"{pool.pool_ref.kind} {pool.pool_ref.name} has not given an address yet."
            remedy = f"If this lasts, see `kubectl describe ipaddressclaim {claim.name}`."
            raise Polling(Reason.AWAITING_ADDRESS, message, remedy)
        assignment = pooled_assignment(pool, given)
        holder_id, holder = book.holders.get(assignment.address, (id_, ""))
        if holder_id != id_:
            message = f"The pool's address {assignment.address} is held by the machine {holder}."
            remedy = f"Exclude it from the pool, and delete the IPAddressClaim {claim.name}."
            raise Polling(Reason.ADDRESS_TAKEN, message, remedy)
        assignments.append(assignment)
    return assignments


async def _claim(scope: Scope, machine: TemperMachine, id_: str, pool: AddressPool) -> AddressClaim:
    name, cluster = claim_name(machine, id_, pool), machine.cluster_name(machine.owners.machine) or ""
    if claim := await get_served(scope.kube, ADDRESS_CLAIMS, machine.namespace, name):
        return claim
    labels = {key: value for key, value in machine.metadata.labels.items() if key == WATCH_FILTER}
    # It has no owner: a deletion in the foreground would give its address back before the server is off.
    labels |= {ID: id_, CLUSTER_NAME: cluster, MOVE_HIERARCHY: ""}
    metadata = Metadata(name=name, namespace=machine.namespace, labels=labels)
    spec = {"clusterName": cluster, "poolRef": pool.pool_ref.to_json()}
    for model in ADDRESS_CLAIMS:
        try:
            return await scope.kube.create(model(metadata=metadata, spec=spec))
        except KubeError as error:
            if error.status != 404:
                raise
    raise Polling(Reason.AWAITING_ADDRESS, "This cluster has no kind IPAddressClaim.", "Install Cluster API's CRDs.")


async def release_claims(scope: Scope, kind: str, namespace: str, machine_id: str) -> None:
    if kind == TemperMachine.KIND.name:
        for claim in await list_served(scope.kube, ADDRESS_CLAIMS, namespace):
            if claim.metadata.labels.get(ID) == machine_id:
                await scope.kube.delete(claim, if_unchanged=False)
