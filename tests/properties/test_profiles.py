"""Profiles, and the rules that choose a root disk and NICs."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from temper.api.host import FoundDisk, FoundNic, Hardware
from temper.api.host_profile import Expectation, ExpectedDisks
from temper.api.part_rules import NicRule, RootDiskRule
from temper.rules.hosts import disks, expectations, profile_status, profiles, root_rule
from temper.rules.network import nic_choice
from temper.state.claim import KeptData
from temper.state.hold import TakeOver
from tests.properties.strategies import T0, decided, one
from tests.unit.builders import UUID, disk, facts, host, install, profile, report

found_disks = st.lists(st.builds(FoundDisk, size=one(1, 2, 3), rotational=st.booleans()), max_size=5)
groups = st.builds(ExpectedDisks, count=one(1, 2), minSize=one(None, "2", "3"), rotational=one(None, True, False))


@given(st.lists(groups, max_size=3), found_disks)
def test_disks_suffice_exactly_if_each_entry_can_have_its_own(wanted, found):
    places = [group for group in wanted for _ in range(group.count)]
    possible = any(
        all(
            each.size >= int(group.min_size or 0) and group.rotational in (None, each.rotational)
            for group, each in zip(places, order, strict=True)
        )
        for order in itertools.permutations(found, len(places))
    )
    assert (not expectations.gaps(Expectation(disks=wanted), Hardware(uuid=UUID, disks=found))) == possible


@given(one(None, 8, 64), one(None, "8Gi", "64Gi"), st.none() | found_disks, one(None, T0))
def test_what_is_not_known_is_neither_a_match_nor_a_bar(cpus, memory, found, inspected):
    wanted = [profile(expect={"cpus": 16, "memory": "16Gi", "disks": [{}]})]
    hardware = Hardware(uuid=UUID, cpus=cpus, memory=memory, disks=found, inspected=inspected)
    is_short = cpus == 8 or memory == "8Gi" or (found == [] and inspected is not None)  # a BMC may omit disks
    expected = "False" if is_short else "Unknown" if not (cpus and memory and found) else "True"
    assert profile_status.matches_profile(host(), hardware, wanted).status == expected
    assert bool(profiles.shortcomings(host(), hardware, wanted)) == is_short


@given(
    st.lists(st.tuples(one("Blank", "Unknown"), one(1, 2), st.booleans()), max_size=4),
    st.builds(RootDiskRule, pick=one(None, "Smallest", "Largest"), rotational=one(None, False)),
    one("new", "kept", "reinstall"),
    st.booleans(),
)
def test_a_rule_writes_over_data_only_on_a_word_about_that_disk_and_never_over_a_data_disk(shapes, rule, past, named):
    found = [disk(state, serial=f"S{n}", size=size, rotational=spins) for n, (state, size, spins) in enumerate(shapes)]
    contents = {each.key: each.content.fingerprint for each in found if named}
    word = TakeOver(uid="uid", running=False, since=T0, contents=contents, named=contents, data_disks="Keep")
    server = facts(take_over=word, kept=KeptData() if past == "kept" else None)
    work = install(earlier=["before"], disk="dead") if past == "reinstall" else install()
    chosen = decided(disks.disk_to_write, host(), server, work, report(*found), rule)
    assert chosen == decided(disks.disk_to_write, host(), server, work, report(*found[::-1]), rule)
    if chosen:
        assert chosen in root_rule.picked(rule, root_rule.suitable(rule, found))
        assert chosen.content.state == "Blank" or (named and past == "new")


@given(
    st.lists(st.tuples(one(None, "1G", "25G"), one(None, "a", "b")), max_size=4),
    st.lists(st.tuples(one(None, "25G"), one(None, "a", "*")), max_size=3),
)
def test_no_nic_gets_two_names_and_the_order_of_a_report_does_not_count(cables, wishes):
    nics = [FoundNic(mac=f"m{n}", speed=speed, switch=switch) for n, (speed, switch) in enumerate(cables)]
    rules = [NicRule(name=f"n{n}", min_speed=speed, switch=switch) for n, (speed, switch) in enumerate(wishes)]
    macs, faults = nic_choice.share_out(host(), rules, nics)
    assert (macs, faults) == nic_choice.share_out(host(), rules, nics[::-1])
    assert len(set(macs.values())) == len(macs)
    assert sorted([*macs, *faults]) == [rule.name for rule in rules]
    by_mac = {nic.mac: nic for nic in nics}
    assert all(nic_choice.fits(rule, by_mac[macs[rule.name]]) for rule in rules if rule.name in macs)
