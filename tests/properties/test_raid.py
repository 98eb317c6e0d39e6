"""Whatever the drives and the profile, RAID keeps what matches, reaches its goal, and destroys nothing unasked."""

from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from temper.api.base import now
from temper.rules.hosts import raid, raid_disks, raid_layout, raid_progress
from temper.rules.hosts.raid_progress import Verdict
from temper.state.bmc_readings import UpdateState
from temper.state.operation import Operation
from temper.state.raid import Sent
from tests.unit.builders import disk, facts, host, install, report
from tests.unit.raid import controller, disk_of, drive, volume, wanted

SHAPES = st.sampled_from([("RAID0", 1), ("RAID0", 2), ("RAID1", 2), ("RAID5", 3)])
RULES = st.sampled_from([{}, {}, {"rotational": True}, {"rotational": False}, {"minSize": "900G"}])
PROFILES = st.lists(st.builds(lambda shape, rule: (*shape, rule), SHAPES, RULES), min_size=1, max_size=3)


@st.composite
def controllers(draw):
    kinds = draw(st.lists(st.tuples(st.sampled_from([480, 960]), st.booleans()), min_size=5, max_size=10))
    drives = [drive(f"d{number}", *kind) for number, kind in enumerate(kinds)]
    names, volumes = [one.serial for one in drives], []
    for number, (level, count) in enumerate(draw(st.lists(SHAPES, max_size=3))):
        if len(names) >= count:
            volumes.append(volume(level, *(names.pop() for _ in range(count)), id_=str(number)))
    return controller(*drives, volumes=volumes)


@given(PROFILES, controllers(), st.randoms())
def test_the_changes_reach_the_profile_keep_what_matched_and_do_not_depend_on_the_bmcs_order(entries, found, random):
    goal = wanted(*entries)
    layout = raid_layout.lay_out(goal, [found])
    assert bool(layout.missing) == (bool(layout.changes) != bool(layout.faults))
    drives, volumes = (random.sample(parts, len(parts)) for parts in (found.drives, found.volumes))
    assert raid_layout.lay_out(goal, [controller(*drives, volumes=volumes)]) == layout
    assert all("ERASED" in str(shown) for shown in raid.in_values(layout.changes))
    kept = raid_layout.matched(goal, [found]).values()
    for number, change in enumerate(layout.changes):
        assert not raid_layout.is_in_effect(change, [found])
        assert raid_layout.obstacle(layout.changes[number:], [found]) is None
        if change.deletes:
            found.volumes.remove(change.deletes)
        else:
            found.volumes.append(volume(change.level, *(one.serial for one in change.drives), id_=f"n{number}"))
    used = [id_ for one in found.volumes for id_ in one.drives]
    assert len(used) == len(set(used))
    assert all(one in found.volumes for one in kept)
    assert layout.faults or not raid_layout.lay_out(goal, [found]).missing


@given(PROFILES, controllers(), st.data())
def test_an_install_goes_ahead_only_if_it_has_seen_all_that_it_takes_to_be_blank(entries, found, data):
    changes = raid_layout.lay_out(wanted(*entries), [found]).changes
    states, seen, blank = st.sampled_from(["Blank", "Blank", "Blank", "Unknown", None]), [], set()
    in_use = {id_ for one in found.volumes for id_ in one.drives}
    for part in [*found.volumes, *(one for one in found.drives if one.id not in in_use)]:
        if state := data.draw(states):
            seen.append(disk_of(part, state) if part in found.volumes else disk(state, serial=part.serial))
            blank |= set(getattr(part, "drives", [part.id]) if state == "Blank" else [])
    known = facts(operation=Operation(type="Provision", id="o"), install=install())
    problem = raid_disks.objection(host(), known, known.operation, changes, report(*seen))
    assert (problem is None) == all(one.id in blank for change in changes for one in change.drives)


@given(st.sampled_from(UpdateState), st.integers(0, 300), st.lists(st.booleans(), min_size=6, max_size=6))
def test_a_change_is_sent_again_only_if_nothing_shows_that_it_arrived(task, seconds, flags):
    accepted, in_effect, at_post, restarted, erred, is_last = flags
    sent = Sent(since=(began := now()), boot_id="a", accepted=accepted, quiet_since=began, error="500" * erred or None)
    later = began + timedelta(seconds=seconds)
    verdict = raid_progress.judge(
        sent, task, "b" if restarted else "a", later, in_effect=in_effect, at_post=at_post, is_last_try=is_last
    )
    assert verdict != Verdict.LOST or not (accepted or in_effect or seconds < 30)
    assert verdict != Verdict.LOST or not erred or (restarted and seconds >= 120 and not is_last)
    assert verdict != Verdict.IN_EFFECT or in_effect
    assert verdict != Verdict.NEEDS_POST or not (restarted or task == UpdateState.WORKING)
