"""No image is written to a server that cannot boot it."""

from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from temper.api.host import BootMode, Hardware
from temper.api.machine_class import BootPlatform
from temper.api.problems import Blocked
from temper.api.reports import CachedImage
from temper.rules.hosts import bootability
from temper.rules.hosts.choice import Candidate, Demand, choose_host
from tests.properties.strategies import assert_explained, decided, one
from tests.unit.builders import OTHER_UUID, UUID, class_spec, facts, host, machine, report

architectures = one(None, "amd64", "arm64")
modes = one(*get_args(BootMode))
images = st.lists(one(*get_args(BootPlatform)), min_size=1, unique=True).map(
    lambda platforms: CachedImage(url="u", digest="d", size=1, content="c", boots_on=platforms)
)
reports = st.builds(
    lambda uuid, architecture, mode: report(uuid=uuid).model_copy(
        update={"architecture": architecture, "boot_mode": mode}
    ),
    one(UUID, UUID, OTHER_UUID),
    one("amd64", "arm64"),
    one("UEFI", "Legacy"),
)


def passes(rule, *arguments):
    try:
        rule(*arguments)
    except Blocked as stop:
        problem = stop.problem
    else:
        return True
    assert_explained(problem)
    assert problem.remedy
    return False


@given(architectures, architectures)
def test_a_server_counts_as_arm_only_if_someone_has_said_so_and_its_spec_has_the_last_word(given_, found):
    server = facts(hardware=Hardware(uuid=UUID, architecture=found))
    is_arm = bootability.architecture_of(host(architecture=given_), server) == "arm64"
    assert is_arm == (given_ == "arm64" or (given_, found) == (None, "arm64"))


@given(architectures, modes, architectures, images)
def test_a_host_is_claimed_or_reinstalled_exactly_if_it_can_boot_the_image(found, mode, wanted, image):
    resource, server = host(boot={"mode": mode}), facts(hardware=Hardware(uuid=UUID, architecture=found))
    spec, architecture = class_spec(hardware={"architecture": wanted}), found or "amd64"
    demand = Demand(machine(), spec, frozenset({"default"}), boots_on=image.boots_on)
    boots = f"{architecture}/{mode.removesuffix('SecureBoot')}" in image.boots_on
    assert bool(decided(choose_host, demand, [Candidate(resource, server)])) == (
        boots and wanted in (None, architecture)
    )
    assert passes(bootability.require_bootable, resource, server, image) == boots


@given(architectures, modes, reports, images)
def test_a_write_needs_an_agent_that_came_up_as_the_host_says_and_as_the_image_can(given_, mode, seen, image):
    as_specified = mode.startswith(seen.boot_mode) and given_ in (None, seen.architecture)
    resource = host(architecture=given_, boot={"mode": mode})
    assert passes(bootability.require_as_specified, resource, seen, image) == as_specified
    boots = f"{seen.architecture}/{seen.boot_mode}" in image.boots_on
    assert passes(bootability.require_bootable_as_reported, image, seen) == boots


@given(reports, images)
def test_nobody_is_told_to_take_up_a_mode_in_which_the_image_does_not_boot(seen, image):
    resource = host(boot={"mode": "UEFI" if seen.boot_mode == "Legacy" else "Legacy"})
    with pytest.raises(Blocked) as held:
        bootability.require_as_specified(resource, seen, image)
    advised = f"Set spec.boot.mode to {seen.boot_mode}" in held.value.problem.remedy
    assert advised == passes(bootability.require_bootable_as_reported, image, seen)


@given(modes, one(None, "UEFI", "Legacy"))
def test_a_mode_that_the_bmc_cannot_change_must_be_the_hosts(mode, fixed):
    assert passes(bootability.require_mode_as_fixed, host(boot={"mode": mode}), fixed) == mode.startswith(fixed or "")


@given(architectures, reports, one(UUID, OTHER_UUID))
def test_the_agent_fills_in_what_the_bmc_leaves_out_and_that_is_kept_for_the_same_server(by_bmc, seen, later_uuid):
    server = facts(hardware=Hardware(uuid=UUID, architecture=by_bmc))
    bootability.note_architecture(server, seen)
    known = by_bmc or (seen.architecture if seen.system_uuid == UUID else None)
    assert server.hardware.architecture == known
    later = bootability.with_known_architecture(Hardware(uuid=later_uuid), server.hardware)
    assert later.architecture == (known if later_uuid == UUID else None)
