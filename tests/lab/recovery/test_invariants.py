"""The checker sees real breaches. They are planted in a separate world, which the `world` fixture does not check."""

import functools

import pytest

from tests.invariants import check_invariants
from tests.invariants.observations import Promise
from tests.invariants.observer import Observer
from tests.lab.world import resource
from tests.support import eventually


@pytest.mark.core
def test_what_is_done_behind_temper_s_back_is_caught(world, new_world):
    other = new_world()
    other.used = world.used
    honest, planted = Observer(other), Observer(other)
    other.apply(resource("Subnet", "lan", network="lan", cidr="192.0.2.0/24"))
    host, machine = other.running_machine(networks=[{"network": "lan"}])
    other.until("Host", host, state="Claimed")
    assert check_invariants(honest.finish(calm=True)) == []

    for kind, name in (("MetalMachine", machine), ("Host", host), ("MachineClass", "lab")):
        other.annotate(kind, name, "paused", "true")
    login, bmc = other.login(host), other.manifest("Host", host)["spec"]["bmc"]["address"]
    for kind, name in (("Node", machine), ("AddressLease", "192.0.2.1")):
        other.delete(kind, name, wait=False)
        eventually(functools.partial(planted.has_seen_go, kind, name))
    other.told.clear()  # so that it looks like Temper's doing
    reset = f"{bmc}/Actions/ComputerSystem.Reset"
    assert other.api.post(reset, json={"ResetType": "ForceOff"}, auth=tuple(login.values())).ok
    about = {"kind": "Host", "name": host, "namespace": other.namespace}
    event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "leak"}, "involvedObject": about}
    other.apply(event | {"message": f"Logged in with {login['password']}."})
    other.until("Host", host, reason="Paused")

    found = check_invariants(planted.finish(calm=True))
    assert {breach.promise for breach in found} == {
        Promise.ASKED,
        Promise.OFF_FIRST,
        Promise.NO_SECRET,
        Promise.GOES_ON,
    }
    early = sorted(breach.what.split()[0] for breach in found if breach.promise == Promise.OFF_FIRST)
    assert early == ["AddressLease", "Node"]
