"""A mirror takes two disks that may go, wherever it is cut short, and is called whole only on fresh news."""

from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from temper.api.part_rules import RootDiskRule
from temper.api.reports import MirrorReport
from temper.rules.hosts import disk_consent, disk_fit, disks, mirror_choice, root_choice, seen_disks
from temper.rules.machines import lifecycle, mirror_health
from tests.properties.strategies import T0, decided, one
from tests.properties.test_disks import IMAGE, disk_lists, installs, is_expected, records, resources
from tests.unit.builders import disk, facts, host, install, report

rules = one(None, RootDiskRule(), RootDiskRule(pick="Smallest"))


@given(resources, records, installs, disk_lists, rules)
def test_each_half_is_blank_expected_or_taken_over_whatever_their_order(resource, server, ours, present, rule):
    ours.mirrored = True
    chosen = decided(disks.disks_to_write, resource, server, ours, report(*present), rule)
    assert chosen == decided(disks.disks_to_write, resource, server, ours, report(*reversed(present)), rule)
    if chosen:
        assert chosen == mirror_choice.pair(resource, server, ours, report(*present), rule)
        assert len(seen_disks.distinct(chosen)) == 2
    for half in chosen or ():
        taken_over = server.take_over and server.take_over.uid == "uid" and not rule
        assert disk_consent.is_empty(server, half) or is_expected(half, server, ours) or taken_over
        assert rule or half.content.install == "ours" or half in root_choice.matching(resource, report(*present))


@given(st.lists(st.integers(0, 5), min_size=1, max_size=5), rules)
def test_wherever_reinstalls_of_a_mirror_are_cut_short_the_machine_knows_both_its_disks(stops, rule):
    ours = install(id="first", state="Running", disk="S1", halves={"S1": "", "S2": ""})
    present = {serial: disk("Installed", "first", serial) for serial in ours.halves}
    for number, stop in enumerate(stops):
        ours = lifecycle.next_install(ours, f"install-{number}", IMAGE, T0)
        ours.mirrored = True
        chosen = disks.disks_to_write(host(), facts(), ours, report(*present.values()), rule)
        stamps = [(state, half.serial) for state in ("Writing", "Installed") for half in chosen]
        for state, serial in stamps[:stop]:
            present[serial] = disk(state, ours.id, serial)
        ours.state = "Running" if stop > len(stamps) else ours.state
        assert (
            len(disks.disks_to_erase(host(), facts(), ours, report(*present.values(), disk("Unknown", None, "D")))) == 2
        )


@given(st.lists(one(512, 4096, 520), min_size=1, max_size=2), st.booleans())
def test_an_image_that_nobody_has_examined_goes_only_on_small_sectors(sectors, by_bios):
    def fits():
        disk_fit.check_fit(install(image=IMAGE), *(disk(sectorSize=size) for size in sectors), by_bios=by_bios)
        return True

    assert bool(decided(fits)) == (set(sectors) == {512})


@given(st.lists(st.tuples(one("Whole", "Rebuilding", "Degraded"), st.integers(0, 300)), max_size=6))
def test_a_mirror_is_whole_only_if_its_system_has_lately_said_so(reports):
    ours, now = install(mirrored=True), T0
    assert mirror_health.findings(ours, now)[0].status == "Unknown"
    for state, minutes in reports:
        mirror_health.note_report(ours, MirrorReport(state=state), now)
        (shown,) = mirror_health.findings(ours, now := now + timedelta(minutes=minutes))
        assert shown.status != "True" or (state == "Whole" and minutes <= 180)
        assert shown.reason == f"Mirror{state}" or (state != "Degraded" and minutes > 120)
