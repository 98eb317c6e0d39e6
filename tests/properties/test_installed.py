"""A set is plainly up to date only if each member has had what is installed now."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from temper.api.base import now
from temper.api.node_rollout import NodeRolloutSpec
from temper.api.node_service import NodeService, NodeServiceSpec
from temper.rules.fleet import drift, installed
from temper.rules.fleet.inventory import surroundings
from temper.rules.fleet.revisions import freeze
from temper.rules.fleet.rollout_targets import is_due
from temper.rules.fleet.status import service_status, set_status
from temper.rules.verdicts import Moment
from temper.state.fleet_record import MemberFacts, SetFacts
from temper.state.service_record import Reading, ServiceFacts
from tests.unit.fleets import inputs, member, node_set

TAGGED, PINNED = installed.in_image("ee:1"), installed.in_image("ee@sha256:0")
READINGS = st.sampled_from(
    [Reading(content="a"), Reading(content="b"), Reading(content="a", doubt="?"), TAGGED, PINNED]
)


@given(st.lists(READINGS, max_size=3), st.sampled_from([None, "a", TAGGED.content, PINNED.content]))
def test_a_member_is_up_to_date_without_qualification_only_if_that_is_known(readings, ran):
    """`ran` is None for what a release that noted no digest has applied."""
    web, machine = node_set(services=[{"name": "motd"}]), member("web-0")
    given = replace(inputs(), services={"motd": NodeServiceSpec(role="r")})
    read = ServiceFacts(name="motd", id="s")
    for reading in readings:
        installed.note_reading(read, installed.body_of(given.services["motd"]), machine.site, [machine.site], reading)
    wanted = freeze(web, web.spec.services, replace(given, readings={"motd": read})).fingerprint
    place, (service,) = surroundings(machine), wanted.services
    parts = drift.wanted_parts(wanted, service, machine, place)
    machine.facts.applied["motd"] = parts | ({drift.CONTENT: ran} if ran else {})
    members = {machine.name: MemberFacts(surroundings=place)}
    facts = SetFacts(name="web", id="w", generation=1, members=members, wanted=wanted)

    deployed = set_status(web, facts, [machine], [], Moment(now())).condition("Deployed")
    known = bool(readings) and readings[-1].content == ran and not readings[-1].doubt
    assert (deployed.reason == "Deployed") == known
    assert is_due(NodeRolloutSpec(node_sets=["web"]), wanted, service, machine) == (not known)
    if ran is None and readings and all(reading.image is None for reading in readings):
        changed = readings[0].content != readings[-1].content
        assert (deployed.status, deployed.reason == "Unverified") == (str(not changed), not changed)


@given(st.lists(READINGS | st.just(Reading(missing="the role r")), max_size=2), st.booleans())
def test_a_service_is_valid_only_if_its_present_role_has_been_seen_at_every_site(readings, edited):
    service = NodeService(metadata={"name": "motd"}, spec={"role": "r"})
    sites = {f"site-{number}": reading for number, reading in enumerate(readings)}
    read = ServiceFacts(
        name="motd", id="s", handled="other" if edited else installed.body_of(service.spec), sites=sites
    )
    ready = service_status(service, read, [], Moment(now())).condition("Ready")
    seen = all(not (reading.missing or reading.doubt or reading.image) for reading in readings)
    assert (ready.reason == "Valid") == (bool(readings) and seen and not edited)
