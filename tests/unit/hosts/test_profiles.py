"""How a server differs from its profile, and which Hosts a class then passes over."""

import asyncio

import pytest

from temper.api.base import now
from temper.api.host import Hardware
from temper.api.host_profile import HostProfile
from temper.api.problems import Waiting
from temper.clients.kubernetes import Kube, KubeError
from temper.clients.profiles import profiles_if_allowed
from temper.clients.reading import parse_or_stand_in
from temper.rules.hosts.choice import Candidate, Demand, choose_host
from temper.rules.hosts.profile_status import matches_profile, profile_status
from temper.rules.hosts.profiles import profile_of, require_clear, require_expected
from temper.rules.hosts.status import host_status
from temper.rules.verdicts import Moment
from tests.unit.builders import CLAIM, UUID, class_spec, facts, host, machine, profile

SSD, HDD = {"size": 480 * 10**9, "rotational": False}, {"size": 8 * 10**12, "rotational": True}
FAST, SLOW, DOWN = {"mac": "a", "speed": "25G"}, {"mac": "b", "speed": "10G"}, {"mac": "c"}
TWO_FAST = {"nics": [{"count": 2, "minSpeed": "25G"}]}


def seen(**parts):
    return Hardware(uuid=UUID, inspected=now(), **parts)


def told(**parts):
    return Hardware(uuid=UUID, **parts)


def choose(pool, **spec):
    return choose_host(Demand(machine(), class_spec(**spec), frozenset({"default"})), pool).host.name


@pytest.mark.parametrize(
    ("expect", "hardware", "status", "says"),
    [
        ({"cpus": 64, "memory": "512Gi"}, told(cpus=128, memory="512Gi"), "True", "matches the profile r650"),
        ({"cpus": 64, "memory": "512Gi"}, told(cpus=32, memory="480Gi"), "False", "not 64; it has 480Gi of memory"),
        ({"cpus": 64, "memory": "512Gi"}, told(), "Unknown", "`temper host inspect h`"),
        ({"cpus": 64, "disks": [{}]}, told(cpus=2), "False", "and not 64; its disks are not known"),
        ({}, None, "Unknown", "once its BMC has answered"),
        ({"disks": [{"count": 2, "rotational": False}]}, seen(disks=[SSD, HDD]), "False", "1 of the 2 solid-state"),
        ({"disks": [{"rotational": False}]}, told(disks=[{"size": 1}]), "Unknown", "too little is known"),
        ({"disks": [{"minSize": "400G"}, {"minSize": "4T"}]}, seen(disks=[HDD, SSD]), "True", ""),
        ({"disks": [{"minSize": "400G"}, {"minSize": "4T"}]}, seen(disks=[HDD]), "False", "0 of the 1 disks"),
        (TWO_FAST, seen(nics=[FAST, SLOW]), "False", "1 of the 2 NICs with a link of at least 25G"),
        (TWO_FAST, seen(nics=[FAST, DOWN]), "False", "1 of the 2 NICs"),
        (TWO_FAST, told(nics=[FAST]), "Unknown", "list it has 1 of the 2 NICs"),
        (TWO_FAST, told(nics=[FAST, DOWN]), "Unknown", "too little is known of its NICs"),
    ],
)
def test_the_condition_names_each_difference(expect, hardware, status, says):
    found = matches_profile(host(), hardware, [profile(expect=expect)])
    assert (found.status, says in found.message) == (status, True), found


def test_a_host_that_no_profile_selects_has_no_condition():
    assert matches_profile(host(), told(), [profile(hostSelector={"matchLabels": {"model": "x"}})]) is None


def test_two_profiles_leave_a_host_with_neither():
    both = [profile("b"), profile("a")]
    assert profile_of(host(), both) is None
    assert "a and b select Host h" in matches_profile(host(), told(), both).message
    pool = [Candidate(host(), facts(), both)]
    assert profile_status(both[0], pool, Moment(now())).waiting.reason == "ProfilesOverlap"
    with pytest.raises(Waiting, match="1 selected by the profiles a and b"):
        choose(pool)
    require_clear(host(), both)
    with pytest.raises(Waiting, match="a and b select"):
        require_clear(host(), [profile("a"), profile("b", rootDisk={})])


def test_a_profile_that_cannot_be_read_is_no_match():
    broken = parse_or_stand_in(HostProfile, {"metadata": {"name": "p"}, "spec": {"expect": {"memory": "lots"}}})
    assert matches_profile(host(), told(), [broken]).reason == "SpecUnreadable"
    with pytest.raises(Waiting, match="cannot be read"):
        choose([Candidate(host(), facts(), [broken])])


class Refusing(Kube):
    def __init__(self, status):
        self.status = status

    async def request(self, *_, **__):
        raise KubeError("refused", self.status)


def test_for_what_decides_nothing_only_a_missing_crd_or_role_counts_as_no_profiles():
    assert [asyncio.run(profiles_if_allowed(Refusing(status), "default")) for status in (403, 404)] == [[], []]
    for status in (None, 500):
        with pytest.raises(KubeError):
            asyncio.run(profiles_if_allowed(Refusing(status), "default"))


def test_only_a_free_host_that_falls_short_is_not_ready():
    strict = [profile(expect={"memory": "1Ti"})]
    assert host_status(host(), facts(), False, Moment(now()), strict).waiting.reason == "ShortOfProfile"
    assert host_status(host(), facts(claim=CLAIM), True, Moment(now()), strict).waiting is None


def test_a_host_that_may_fall_short_comes_after_one_that_matches_and_its_agent_decides():
    wanted = [profile(expect={"disks": [{}]})]
    unknown, known = (
        Candidate(host("a"), facts(), wanted),
        Candidate(host("b"), facts(hardware=seen(disks=[SSD])), wanted),
    )
    assert (choose([unknown, known]), choose([unknown])) == ("b", "a")
    with pytest.raises(Waiting, match=r"0 of the 1 disks\. Nothing was written"):
        require_expected(host(), seen(disks=[]), wanted)


def test_all_the_faults_of_a_host_are_named_at_once():
    hardware = seen(cpus=4, memory="8Gi", gpus=[{}], disks=[HDD], nics=[SLOW])
    with pytest.raises(Waiting) as waiting:
        choose(
            [Candidate(host(), facts(hardware=hardware), [profile(expect={"memory": "16Gi"})])],
            hardware={"minCPUs": 8, "minGPUs": 2},
            rootDisk={"rotational": False},
            nics=[{"name": "left", "minSpeed": "25G"}],
            interfaces=[{"name": "bond0", "bond": {"mode": "802.3ad", "members": ["left", "right"]}}],
        )
    for fault in ("minCPUs (8)", "minGPUs (2)", "0 of its 1 disks", "spec.nics.right", "left: 0 match", "not 16Gi"):
        assert fault in waiting.value.problem.message


def test_gpus_must_be_known_to_be_there():
    pool = [Candidate(host("a"), facts()), Candidate(host("b"), facts(hardware=seen(gpus=[{}, {}])))]
    assert choose(pool, hardware={"minGPUs": 2}) == "b"
    with pytest.raises(Waiting, match=r"1 not known to have GPUs.*1 short of minGPUs"):
        choose(pool, hardware={"minGPUs": 3})


def test_a_bmcs_list_of_disks_rules_no_host_out():
    assert choose([Candidate(host(), facts(hardware=told(disks=[HDD])))], rootDisk={"rotational": False}) == "h"


@pytest.mark.parametrize("named", [{}, {"host": "h"}])
def test_a_host_that_the_agents_last_look_keeps_out_is_to_be_inspected_again(named):
    def remedy(hardware, **more):
        demand = Demand(machine(**named), class_spec(rootDisk={"rotational": False}), frozenset({"default"}))
        with pytest.raises(Waiting) as waiting:
            choose_host(demand, [Candidate(host(), facts(hardware=hardware, **more))])
        return waiting.value.problem.remedy

    assert "`temper host inspect h`" in remedy(seen(disks=[HDD]))
    assert "inspect" not in remedy(seen(disks=[HDD]), claim=CLAIM)
    assert "inspect" not in remedy(seen(disks=[SSD]), access=None)
