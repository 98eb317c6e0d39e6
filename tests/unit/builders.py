"""Small objects for tests of the rules."""

from temper.api.base import ZONE, now
from temper.api.host import Hardware, Host
from temper.api.host_profile import HostProfile
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClassSpec
from temper.api.reports import AgentReport, Content, Disk
from temper.state.claim import Claim
from temper.state.install import Install
from temper.state.record import HostFacts, MachineFacts

UUID = "4c4c4544-0042-4d10-8053-b4c04f4e3732"
OTHER_UUID = "9b2f7c1e-55aa-4d10-8053-0123456789ab"
CLAIM = Claim(machine="web", id="machine-id", machine_class="c")
MACHINE = MachineFacts(
    name="web", id="machine-id", provider_id="temper://default/machine-id", machine_class="c", host="h"
)


def host(name="h", zone="a", annotations=None, **spec):
    metadata = {"name": name, "namespace": "default", "uid": "uid", "labels": {ZONE: zone}}
    bmc = {"address": "https://192.0.2.7", "credentialsSecret": {"name": "s"}}
    return Host(metadata=metadata | {"annotations": annotations or {}}, spec={"bmc": bmc, **spec})


def facts(name="h", **changes):
    registered = {"hardware": Hardware(uuid=UUID, cpus=16, memory="64Gi"), "access": "checked"}
    return HostFacts(name=name, id="host-id", **registered | changes)


def profile(name="r650", **spec):
    return HostProfile(metadata={"name": name, "namespace": "default"}, spec=spec)


def machine(**spec):
    return MetalMachine(metadata={"name": "web", "namespace": "default"}, spec={"machineClass": "c", **spec})


def class_spec(**spec):
    return MachineClassSpec(image={"url": "https://example.com/a", "checksum": "sha256:" + "0" * 64}, **spec)


def install(**changes):
    return Install(**{"id": "ours", "state": "Writing", "since": now()} | changes)


def disk(state="Blank", stamp=None, serial="S1", **changes):
    content = Content(state=state, install=stamp, fingerprint=f"{state}/{stamp}")
    return Disk(**{"path": f"/dev/{serial}", "size": 2**40, "serial": serial, "content": content} | changes)


def report(*disks, uuid=UUID):
    return AgentReport(protocol=1, boot_id="boot", system_uuid=uuid, macs=["00:00:5e:00:53:0a"], disks=list(disks))
