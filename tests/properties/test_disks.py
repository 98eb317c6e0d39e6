"""No disk is written or erased unless it is blank, bears a stamp that is expected, or was taken over."""

from hypothesis import given
from hypothesis import strategies as st

from temper.api.reports import CachedImage
from temper.rules.hosts import disks
from temper.rules.machines import lifecycle
from temper.state.hold import TakeOver
from tests.properties.strategies import T0, decided, one
from tests.unit.builders import OTHER_UUID, UUID, disk, facts, host, install, report

IMAGE = CachedImage(url="https://example.com/a", digest="sha256:0", size=1, content="c", partitions=["root"])

contents = one(
    ("Blank", None),
    ("Unknown", None),
    *((state, stamp) for state in ("Installed", "Writing") for stamp in ("ours", "earlier", "left", "stranger")),
    ("Erasing", "ours"),
)
attachments = one("Local", "Local", "Local", "USB", "SAN")
disk_lists = st.lists(st.tuples(contents, attachments), min_size=1, max_size=3).map(
    lambda found: [disk(*content, serial=f"S{n}", attachment=how) for n, (content, how) in enumerate(found, 1)]
)
resources = one({}, {"serial": "S1"}, {"serial": "S2"}, {"minSize": "1Gi"}).map(lambda hints: host(rootDisk=hints))
take_overs = one(None, None, TakeOver(uid="uid", running=False), TakeOver(uid="before-a-move", running=True))
records = st.builds(facts, take_over=take_overs, leftover=one(None, "left"))
installs = st.builds(install, earlier=one([], ["earlier"]), disk=one(None, "S1"), image=st.just(IMAGE))


def is_expected(found, server, ours):
    stamp = found.content.install
    return stamp in (ours.id, *ours.earlier) or (found.content.state, stamp) == ("Installed", server.leftover)


@given(resources, records, installs, disk_lists)
def test_only_a_disk_that_is_blank_expected_or_taken_over_is_written(resource, server, ours, present):
    chosen = decided(disks.disk_to_write, resource, server, ours, report(*present))
    assert chosen == decided(disks.disk_to_write, resource, server, ours, report(*reversed(present)))
    if chosen:
        taken_over = server.take_over and server.take_over.uid == "uid"
        assert chosen.content.state == "Blank" or is_expected(chosen, server, ours) or taken_over
        begun, named = chosen.content.install == "ours", chosen.serial == resource.spec.root_disk.serial
        assert begun or named or (chosen.attachment == "Local" and resource.spec.root_disk.serial is None)


@given(resources, records, installs, disk_lists)
def test_a_deletion_erases_only_what_the_machine_put_there(resource, server, ours, present):
    chosen = decided(disks.disk_to_erase, resource, server, ours, report(*present))
    assert chosen == decided(disks.disk_to_erase, resource, server, ours, report(*reversed(present)))
    if chosen and chosen.content.install not in (ours.id, *ours.earlier):
        assert (chosen.content.state, chosen.serial) == ("Blank", ours.disk)


@given(resources, records, installs, disk_lists, one(OTHER_UUID, "", UUID[:-1], "00000000-0000-0000-0000-000000000000"))
def test_no_disk_of_another_server_is_ever_chosen(resource, server, ours, present, uuid):
    for rule in (disks.disk_to_write, disks.disk_to_erase, disks.disks_to_erase, disks.disks_to_keep):
        assert decided(rule, resource, server, ours, report(*present, uuid=uuid)) is None


@given(records, installs, disk_lists, one("RootDisk", "AllDisks", "Secure"))
def test_other_disks_go_only_by_policy_or_by_their_stamp_and_never_one_that_is_not_local(server, ours, present, policy):
    everything = report(root := disk(serial="root"), *present)
    targets = disks.targets(everything, root, policy)
    twins = decided(disks.twins_to_erase, host(), server, ours, everything, targets)
    going = [*targets.others, *(twins or [])]
    assert len({target.path for target in (root, *going)}) == len(going) + 1
    assert all(target.attachment == "Local" for target in going)
    assert policy != "RootDisk" or all(is_expected(target, server, ours) for target in going)
    if twins is not None:
        assert all(found in going for found in present if found.content.state == "Installed"), "it might boot instead"


@given(st.booleans(), st.lists(one("recorded", "ordered", "Writing", "Installed", "running"), min_size=1, max_size=6))
def test_wherever_reinstalls_are_cut_short_the_machine_knows_its_own_disk(adopted, stops):
    ours = install(id="first", state="Running", adopted=adopted, disk=None if adopted else "S1")
    root = disk("Unknown") if adopted else disk("Installed", "first")
    for number, stop in enumerate(stops):
        ours = lifecycle.next_install(ours, f"install-{number}", IMAGE, T0)
        assert disks.disk_to_write(host(), facts(), ours, report(root)) == root
        if stop != "recorded":
            ours.disk, ours.replaces = "S1", root.content.fingerprint
        if stop not in ("recorded", "ordered"):
            root = disk("Writing" if stop == "Writing" else "Installed", ours.id)
        if stop == "running":
            ours.state = "Running"
        assert ours.on_disk
        assert disks.disk_to_erase(host(), facts(), ours, report(root)) == root
        if ours.disk:
            stranger = report(disk("Installed", "stranger"))
            assert decided(disks.disk_to_write, host(), facts(), ours, stranger) is None
