from temper.agent.linux.netplan import plan

A, B = "02:00:00:00:00:0a", "02:00:00:00:00:0b"
BONDED = {
    "version": 2,
    "ethernets": {
        "eth1": {"match": {"macaddress": A}, "set-name": "eth1", "mtu": 9000},
        "eth0": {"match": {"macaddress": B}, "set-name": "eth0", "mtu": 9000},
    },
    "bonds": {
        "up": {
            "interfaces": ["eth1", "eth0"],
            "parameters": {"mode": "802.3ad", "mii-monitor-interval": 100},
            "mtu": 9000,
            "addresses": ["192.0.2.5/24"],
            "routes": [{"to": "0.0.0.0/0", "via": "192.0.2.1"}],
            "nameservers": {"addresses": ["192.0.2.2"], "search": ["a.example"]},
        }
    },
    "vlans": {
        "up.7": {
            "id": 7,
            "link": "up",
            "mtu": 1500,
            "addresses": ["2001:db8::5/64"],
            "routes": [{"to": "::/0", "via": "2001:db8::1"}],
            "nameservers": {"addresses": ["192.0.2.2", "2001:db8::2"], "search": ["b.example"]},
        }
    },
}


def commands(made):
    return [" ".join(command) for command in made.commands]


def test_a_bond_with_a_vlan_is_built_from_the_bottom_up():
    made = plan(BONDED, {A: "eth0", B: "eth1"})
    assert commands(made) == [
        "ip link add name bond0 type bond mode 802.3ad miimon 100",
        "ip link set dev eth0 down",
        "ip link set dev eth0 master bond0",
        "ip link set dev eth1 down",
        "ip link set dev eth1 master bond0",
        "ip link add link bond0 name vlan0 type vlan id 7",
        "ip link set dev eth0 mtu 9000 up",
        "ip link set dev eth1 mtu 9000 up",
        "ip link set dev bond0 mtu 9000 up",
        "ip address replace 192.0.2.5/24 dev bond0",
        "ip link set dev vlan0 mtu 1500 up",
        "ip address replace 2001:db8::5/64 dev vlan0",
        "ip route append 0.0.0.0/0 via 192.0.2.1 dev bond0",
        "ip route append ::/0 via 2001:db8::1 dev vlan0",
    ]
    assert made.resolver == ["nameserver 192.0.2.2", "nameserver 2001:db8::2", "search a.example b.example"]
    assert (made.dhcp, made.missing) == ({}, [])


def test_a_bond_starts_without_a_late_member_which_then_only_adds_commands():
    early, late = plan(BONDED, {B: "eth0"}), plan(BONDED, {B: "eth0", A: "eth1"})
    assert early.missing == [A]
    assert set(early.commands) < set(late.commands)
    assert all("eth1" in command for command in set(late.commands) - set(early.commands))


def test_a_vlan_on_a_missing_nic_waits_for_it():
    network = {"ethernets": {"boot": {"match": {"macaddress": A}}}, "vlans": {"boot.7": {"id": 7, "link": "boot"}}}
    assert plan(network, {B: "eth0"}).commands == []


def test_a_router_outside_the_subnet_is_reached_directly():
    routes = [{"to": "2001:db8:1::1/128", "via": "::"}, {"to": "::/0", "via": "2001:db8:1::1", "on-link": True}]
    network = {"ethernets": {"boot": {"match": {"macaddress": A}, "addresses": ["2001:db8::5/128"], "routes": routes}}}
    assert commands(plan(network, {A: "eth0"}))[2:] == [
        "ip route append 2001:db8:1::1/128 dev eth0",
        "ip route append ::/0 via 2001:db8:1::1 dev eth0 onlink",
    ]


def test_dhcp_runs_where_it_is_asked_for_or_else_everywhere():
    nics = {A: "eth0", B: "eth1"}
    assert plan({"ethernets": {"boot": {"match": {"macaddress": B}, "dhcp4": True}}}, nics).dhcp == {"eth1": None}
    assert plan(None, nics).dhcp == {"eth0": None, "eth1": None}
    assert commands(plan(None, nics)) == ["ip link set dev eth0 up", "ip link set dev eth1 up"]
