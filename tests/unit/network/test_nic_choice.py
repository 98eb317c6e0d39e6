"""NICs that a class or a profile names by speed, switch or port."""

import pytest

from temper.api.base import now
from temper.api.host import Hardware
from temper.api.problems import Expecting, Waiting
from temper.api.reports import Inventory, SeenNic
from temper.rules.hosts.inventory import note_report, with_inspection
from temper.rules.hosts.profiles import shortcomings
from temper.rules.machines.meta_data import added_meta_data
from temper.rules.network.network_config import network_config
from temper.rules.network.nic_choice import misfits, name_nics, require_settled, rules_for, with_named
from tests.unit.builders import MACHINE, UUID, class_spec, facts, host, profile, report

A, B, C = (f"00:00:5e:00:53:0{digit}" for digit in "abc")
NICS = [
    {"mac": B, "speed": "25G", "switch": "r1-a", "port": "Ethernet[7]"},
    {"mac": A, "speed": "25G", "switch": "r1-b", "port": "Ethernet8"},
    {"mac": C, "speed": "1G"},
]
BOND = [{"name": "bond0", "bond": {"mode": "802.3ad", "members": ["left", "right"]}}]
FAST = {"minSpeed": "25G"}


def bonded(left=FAST, right=FAST, **spec):
    return class_spec(interfaces=BOND, nics=[{"name": "left", **left}, {"name": "right", **right}], **spec)


def named(spec, nics=NICS, server=None, profiles=(), before=None, reported=True):
    server, hardware = server or host(), Hardware(uuid=UUID, nics=nics, inspected=now() if nics else None)
    return name_nics(server, hardware, spec, rules_for(server, spec, profiles), before, reported=reported)


@pytest.mark.parametrize(
    ("left", "right", "macs"),
    [
        (FAST, FAST, [A, B]),
        ({"switch": "*-a"}, {"switch": "r?-b"}, [B, A]),
        (FAST, {"port": "Ethernet8"}, [B, A]),
        ({"port": "Ethernet[7]"}, {"maxSpeed": "1G"}, [B, C]),
    ],
)
def test_each_name_gets_a_nic_of_its_own(left, right, macs):
    assert list(named(bonded(left, right)).macs.values()) == macs


@pytest.mark.parametrize(("rule", "says"), [({}, "3 match, and not 2"), ({"switch": "*-a"}, "1 match, and not 2")])
def test_too_many_or_too_few_are_no_choice(rule, says):
    with pytest.raises(Waiting, match=rf"left and right: {says}.*{C} \(1G, no switch heard\)"):
        named(bonded(rule, rule))


def test_the_hosts_own_entry_comes_first_and_then_its_profiles():
    assert named(bonded(), server=host(nics={"left": {"mac": B.upper()}})).macs == {"right": A}
    slow = [profile(nics=[{"name": "left", "maxSpeed": "1G"}])]
    assert named(bonded(right={"switch": "*-a"}), profiles=slow).macs == {"left": C, "right": B}
    assert named(class_spec(), profiles=slow) is None


def test_a_machine_keeps_its_nics_while_a_link_is_down_but_not_a_choice_from_an_old_inspection():
    degraded = [{"mac": A}, *NICS[::2]]
    own = named(bonded())
    assert named(bonded(), degraded, before=own, reported=False) == own
    with pytest.raises(Waiting):
        named(bonded(), degraded, before=named(bonded(), reported=False))


def test_unknown_nics_are_left_to_the_agent_unless_it_is_too_old_to_tell():
    assert named(bonded(), None, reported=False).pending
    with pytest.raises(Waiting, match="earlier release"):
        named(bonded(), None)


def test_rules_wait_until_the_switches_have_been_heard():
    early = report().model_copy(update={"inventory": Inventory()})
    require_settled(host(), class_spec(), [], early)
    with pytest.raises(Expecting, match="listens for their switches"):
        require_settled(host(), bonded(), [], early)


@pytest.mark.parametrize(
    ("looks", "known"), [([False], False), ([False, False], False), ([False, True], True), ([True, False], True)]
)
def test_silence_counts_only_once_an_agent_has_listened_long_enough(looks, known):
    server, spec = facts(), bonded({"switch": "*-a"}, {"switch": "*-b"})
    for settled in looks:
        seen = Inventory(nics=[SeenNic(mac=A), SeenNic(mac=B)], settled=settled)
        note_report(server, report().model_copy(update={"inventory": seen}), now())
    hardware, rules = with_inspection(Hardware(uuid=UUID), server.hardware), rules_for(host(), spec, [])
    assert bool(misfits(host(), hardware, spec, rules)) == known
    assert bool(shortcomings(host(), hardware, [profile(expect={"nics": [FAST]})])) == known
    if known:
        with pytest.raises(Waiting, match="do not fit"):
            name_nics(host(), hardware, spec, rules, None, reported=False)
    else:
        assert name_nics(host(), hardware, spec, rules, None, reported=False).pending


def test_with_no_boot_mac_dhcp_runs_on_the_first_interface_and_meta_data_has_the_macs():
    spec = bonded(metaData=[{"key": "mac", "mac": {"nic": "right"}}])
    choice = named(spec)
    assert network_config(with_named(host(), spec, choice), spec, [])["bonds"]["bond0"]["dhcp4"]
    assert added_meta_data(spec, MACHINE.model_copy(update={"named_nics": choice}), host()) == {"mac": B}
