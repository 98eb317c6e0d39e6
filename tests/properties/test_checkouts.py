"""A service from Git has one commit for all sites, which no outage and no lagging mirror takes away."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from temper.api.base import digest
from temper.api.node_service import NodeServiceSpec
from temper.api.problems import Problem, Reason
from temper.rules.fleet import checkouts, installed
from temper.rules.fleet.revisions import freeze
from temper.state.service_record import Checkout, Reading, ServiceFacts
from tests.unit.fleets import inputs, node_set

SERVICE = NodeServiceSpec(git={"url": "https://git.example.com/site.git"}, playbook="site.yml")
BODY, SITES = installed.body_of(SERVICE), ["a", "b"]
OUTAGE = Problem(reason=Reason.INPUT_MISSING, message="It is down.")


def checkout_of(commit):
    return Checkout(body=BODY, commit=commit, name=commit, pieces=1)


@given(st.lists(st.tuples(st.sampled_from(SITES), st.sampled_from(["1", "2", "3", None])), max_size=8))
def test_the_commit_is_the_last_news_and_only_a_new_rollout_minds_an_outage(rounds):
    facts, web = ServiceFacts(name="site", id="s"), node_set(services=[{"name": "site"}])
    seen, down, wanted = {}, set(), None
    for site, commit in rounds:
        made = checkout_of(commit) if commit and checkouts.is_news(SERVICE, facts, site, commit) else None
        reading = Reading(commit=commit or checkouts.last_seen(SERVICE, facts, site), fault=None if commit else OUTAGE)
        installed.note_reading(facts, BODY, site, SITES, reading)
        checkouts.note_checkout(facts, SERVICE, facts.checkout, made)
        down = down - {site} if commit else down | {site}
        if commit and commit != seen.get(site):
            seen[site] = wanted = commit

    frozen = freeze(web, web.spec.services, replace(inputs(), services={"site": SERVICE}, readings={"site": facts}))
    if wanted is None:
        assert [fault.reason for fault in frozen] == [OUTAGE.reason if down else Reason.AWAITING_READING]
        return
    assert frozen.services[0].checkout.commit == wanted
    assert digest(wanted) in frozen.fingerprint.services[0].parts.values()
    assert {site for site in SITES if checkouts.why_stale(frozen.fingerprint, [site])} == down
    assert bool(checkouts.doubts(frozen.fingerprint)) == bool(down)


@given(st.sampled_from([None, checkout_of("1"), checkout_of("2")]))
def test_a_slow_site_replaces_only_the_checkout_that_it_began_with(before):
    facts = ServiceFacts(name="site", id="s", checkout=checkout_of("2"))
    checkouts.note_checkout(facts, SERVICE, before, checkout_of("3"))
    assert facts.checkout.commit == ("3" if before == checkout_of("2") else "2")
    assert checkouts.current(SERVICE.model_copy(update={"playbook": "other.yml"}), facts) is None
