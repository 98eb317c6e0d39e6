"""Sets and their members, for tests of the rules."""

import base64

from temper.api.base import SET, now
from temper.api.core import ConfigMap, Secret
from temper.api.machine import MetalMachine
from temper.api.node_service import NodeServiceSpec
from temper.api.node_set import NodeSet
from temper.rules.fleet.members import Member
from temper.rules.fleet.revisions import Inputs, Source, freeze
from temper.state.claim import Claim
from temper.state.record import MachineFacts
from tests.unit.builders import facts, host, install

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n-----END OPENSSH PRIVATE KEY-----\n"


def node_set(name="web", deleting=False, **spec):
    metadata = {"name": name, "namespace": "default", "creationTimestamp": now()}
    spec["ansible"] = {"sshKeySecret": {"name": "ssh"}} | spec.get("ansible", {})
    return NodeSet(
        metadata=metadata | ({"deletionTimestamp": now()} if deleting else {}), spec={"machineClass": "c"} | spec
    )


def member(name, zone="a", of="web", metadata=None, operation=None, state="Running", **changes):
    metadata = {"name": name, "namespace": "default", "labels": {SET: of}} | (metadata or {})
    address = [{"type": "InternalIP", "address": "192.0.2.9"}]
    known = {"id": name, "provider_id": "p", "machine_class": "c", "host": name, "bound": True, "addresses": address}
    claim = Claim(machine=name, id=name, machine_class="c")
    server = facts(name, claim=claim, install=install(id=f"{name}-1", state=state), operation=operation)
    machine = MetalMachine(metadata=metadata, spec={"machineClass": "c"})
    return Member(machine, MachineFacts(name=name, **known | changes), server, host(name, zone))


def inputs(services=None, maps=None, secrets=None):
    sources = {
        Source(ConfigMap, name): ConfigMap(metadata={"name": name}, data=data) for name, data in (maps or {}).items()
    }
    for name, values in ({"ssh": {"ssh-privatekey": KEY}} | (secrets or {})).items():
        data = {key: base64.b64encode(v if isinstance(v, bytes) else v.encode()).decode() for key, v in values.items()}
        sources[Source(Secret, name)] = Secret(metadata={"name": name}, data=data)
    return Inputs({name: NodeServiceSpec(role="r", **spec) for name, spec in (services or {}).items()}, sources)


def frozen(of, **given):
    return freeze(of, of.spec.services, inputs(**given))
