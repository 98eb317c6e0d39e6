"""Moves the signatures that commands have left on an object into the audit trail in its Record."""

from activities.runtime.definition import Scope, defn
from activities.runtime.progress import record_of
from temper.api.base import REQUEST, Resource, now
from temper.api.host import Host
from temper.api.infrastructure import TemperMachine
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass
from temper.api.node_rollout import NodeRollout
from temper.api.node_set import NodeSet
from temper.api.signatures import key_for, signature_keys
from temper.api.subnet import Subnet
from temper.rules import trail
from temper.rules.hosts.identity import own_facts
from temper.state.record import Record
from temper.state.work import Ref

_MODELS: tuple[type[Resource], ...] = (Host, MachineClass, MetalMachine, TemperMachine, Subnet, NodeSet, NodeRollout)


@defn
async def note_commands(scope: Scope, ref: Ref) -> bool:
    """Returns whether a signature is left, since the object has no Record yet or its request is still there."""
    model = next(model for model in _MODELS if model.KIND.name == ref.kind)
    resource, record = await scope.kube.get_or_stand_in(model, ref.namespace, ref.name), await record_of(scope, ref)
    if resource is None or record is None or not own_facts(resource, record.spec):
        return resource is not None

    def write(record: Record) -> None:
        for entry in trail.unnoted(resource, record.spec, now()):
            trail.add(record.spec, entry)

    await scope.records.update(record, write)
    # A request that is still there needs its signature.
    if spent := set(signature_keys(resource)) - {key_for(resource.metadata.annotations.get(REQUEST, ""))}:
        await scope.kube.patch(resource, {"metadata": {"annotations": dict.fromkeys(spent)}})
    return spent != set(signature_keys(resource))
