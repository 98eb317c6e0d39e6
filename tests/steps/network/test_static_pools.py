"""A set on a static pool, with DHCP beside it and a bridge: Ansible reaches the machine at its leased address."""

from tests.lab.fleet import Fleet, named, noting
from tests.lab.world import resource


def test_a_play_reaches_a_machine_at_the_address_that_it_leased(world):
    networks = [{"network": "provisioning", "dhcp": True}, {"network": "ctlplane", "interface": "br0"}]
    bridge = {"name": "br0", "bridge": {"vlan": 7}}
    fleet = Fleet(world, 1, interfaces=[bridge, bridge | {"name": "br1"}], networks=networks)
    world.until("MachineClass", "lab", reason="NetworkInvalid", says="br0 and br1 have the same uplink")
    world.patch("MachineClass", "lab", {"spec": {"interfaces": [bridge]}})

    world.apply(resource("Subnet", "pool", network="ctlplane", cidr="127.2.0.0/24", vlan=8))
    world.apply(noting("where", "{{ ansible_host }}"))
    fleet.apply(replicas=1, services=named("where"))
    world.until("MetalMachine", fleet[0], reason="NetworkInvalid", says="VLAN 7 by the class and VLAN 8 by Subnet pool")
    world.patch("Subnet", "pool", {"spec": {"vlan": 7}})
    fleet.until(running=1)
    fleet.roll_out()
    assert fleet.runs(fleet[0]) == ["where 127.2.0.1"]
