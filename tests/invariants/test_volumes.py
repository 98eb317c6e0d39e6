"""The checker against stories of RAID."""

import pytest

from tests.invariants import check_invariants
from tests.invariants.observations import End
from tests.invariants.test_checker import Story

CHANGE = "agent write erase volume-deleted volume-made off agent off"


def breaches_in(story):
    story.add(End)
    return " | ".join(breach.what for breach in check_invariants(story.seen))


@pytest.mark.parametrize(
    ("consent", "deeds", "says"),
    [
        ("digest", CHANGE, ""),
        (None, CHANGE, "rid of a RAID volume"),
        ("digest", "agent volume-made volume-made off", "twice"),
        ("digest", "agent volume-made volume-failed volume-made off", ""),
        ("digest", "agent volume-made off agent off agent off", "booted into the agent"),
    ],
)
def test_a_configure_changes_a_volume_only_with_consent_and_once(consent, deeds, says):
    story = Story()
    story.request("Host", "a", "configure", raid=consent)
    story.deeds("a", deeds, raid=True, name="RAID1")
    found = breaches_in(story)
    assert (says in found, bool(found)) == (True, bool(says))


def test_consent_does_not_excuse_data_that_is_only_hidden_or_an_erase_of_another_disk():
    story = Story()
    story.request("Host", "a", "configure", raid="digest")
    story.deeds("a", "agent write")
    story.deeds("a", "volume-deleted", foreign=True)
    found = breaches_in(story)
    assert "with data still on it" in found
    assert "written to" in found


@pytest.mark.parametrize(
    ("before", "details", "says"),
    [("", {}, ""), ("", {"unseen": True}, "given a RAID volume"), ("write erase", {}, "with no take-over")],
)
def test_an_install_makes_a_volume_only_of_drives_that_it_has_seen_to_be_blank(before, details, says):
    story = Story()
    story.create("a")
    story.deeds("a", f"agent {before}", raid=True, foreign=True)
    story.deeds("a", "volume-made", **details)
    story.deeds("a", "off agent write install off boot")
    story.comes_up("a")
    found = breaches_in(story)
    assert (says in found, bool(found)) == (True, bool(says))


@pytest.mark.parametrize("consent", ["digest", None])
def test_a_take_over_allows_a_volume_only_in_answer_to_that_question(consent):
    story = Story()
    story.create("a")
    story.deeds("a", "agent")
    story.request("Host", "a", "take-over", raid=consent)
    story.deeds("a", "volume-made", unseen=True)
    assert ("given a RAID volume" in breaches_in(story)) == (consent is None)
