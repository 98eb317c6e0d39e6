"""Data goes back to its owner, and an install's id tells its age."""

from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from temper.api.base import SET
from temper.rules.hosts import data_disks, install_ids
from temper.state.claim import KeptData
from tests.unit.builders import facts, machine

words = st.sampled_from(["a", "b"])
identities = st.tuples(words, words, st.none() | words)


def machine_of(namespace, machine_class, node_set):
    made = machine(machineClass=machine_class)
    made.metadata.namespace, made.metadata.labels = namespace, {SET: node_set} if node_set else {}
    return made


@given(identities, identities)
def test_a_server_with_data_goes_first_to_its_owner_and_never_to_another(last, following):
    kept = facts(kept=KeptData(owner=data_disks.owner_of(machine_of(*last)), disks={"S2": "f"}))
    related = last[0] == following[0] and last[2] == following[2] and (last[2] or last[1] == following[1])
    asker = machine_of(*following)
    assert data_disks.is_kept_from(asker, kept) == (not related)
    assert (data_disks.precedence(asker, kept) < data_disks.precedence(asker, facts())) == bool(related)


@given(st.timedeltas(timedelta(minutes=1), timedelta(days=9999)))
def test_an_install_predates_just_the_moments_after_it(span):
    install, now = install_ids.new_install_id(), datetime.now(UTC)
    assert install_ids.predates(install, now + span)
    assert not install_ids.predates(install, now - span)
