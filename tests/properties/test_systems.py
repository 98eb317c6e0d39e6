"""User data is taken for the right system, and only a Node of this install proves that Talos has booted."""

import contextlib
import gzip
import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from temper.api.base import now
from temper.api.core import Node
from temper.api.problems import Expecting
from temper.api.reports import FirstBoot
from temper.rules.machines import classes, data_urls, ignition_input, talos_input
from temper.rules.machines.lifecycle import next_install
from temper.rules.nodes.boot_proof import proof_among
from tests.unit.builders import MACHINE, UUID, class_spec, facts, install

TALOS = "version: v1alpha1\nmachine:\n  type: worker\n"
ELSEWHERE = "11111111-2222-4333-8444-555555555555"


@given(st.binary(), st.booleans())
def test_a_file_comes_out_of_a_config_as_it_went_in(content, zipped):
    contents = {"source": data_urls.encoded(gzip.compress(content) if zipped else content)}
    config = {"storage": {"files": [{"contents": contents | ({"compression": "gzip"} if zipped else {})}]}}
    assert ignition_input.files_in(json.dumps(config).encode()) == [content]
    assert ignition_input.files_in(content) == []


@given(st.sampled_from(["#!/bin/sh\n", '{"ignition": {"version": "3.3.0"}, "a": ', TALOS]), st.text() | st.just("1}"))
def test_user_data_is_refused_or_goes_untouched_to_the_system_that_its_beginning_names(beginning, rest):
    saved = (beginning + rest).encode()
    with contextlib.suppress(ValueError):
        assert classes.user_data(saved) == saved
        assert classes.system_of(saved) == {"#": "CloudInit", "{": "Ignition", "v": "Talos"}[beginning[0]]


@given(st.booleans(), st.booleans())
def test_talos_needs_a_class_with_a_cluster_and_no_bridge(is_node, bridged):
    wanted = class_spec(
        kubernetes={"cluster": {"local": True}} if is_node else None,
        interfaces=[{"name": "br0", "bridge": {}}] * bridged,
    )
    with contextlib.nullcontext() if is_node and not bridged else pytest.raises(ValueError, match="is for Talos"):
        talos_input.check_class(wanted)


@given(
    st.sampled_from([-3600, -1, 0, 60]),
    st.sampled_from(["old", "new"]),
    st.sampled_from([UUID, ELSEWHERE]),
    st.sampled_from([MACHINE.name, "other"]),
    st.sampled_from(["", MACHINE.provider_id]),
)
def test_only_the_machines_node_that_a_new_system_registered_after_the_seed_is_proof(age, system, uuid, name, provider):
    call = FirstBoot(boot_id="before", machine_id="old", system_uuid=UUID, addresses=[], ssh_host_keys=[])
    given_up = next_install(install(state="Running", disk="d", first_boot=call), "second", None, now())
    current = next_install(given_up, "third", None, now()).model_copy(update={"system": "Talos", "seeded": now()})
    node = Node(
        metadata={"name": name, "creationTimestamp": current.seeded + timedelta(seconds=age)},
        spec={"providerID": provider},
        status={
            "nodeInfo": {"bootID": "boot", "machineID": system, "systemUUID": uuid},
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": "192.0.2.5"}, {"type": "Hostname", "address": name}],
        },
    )
    counts = age >= 0 and system == "new" and uuid == UUID and (name == MACHINE.name or provider)
    with contextlib.nullcontext() if counts else pytest.raises(Expecting):
        proof = proof_among([node], MACHINE, facts(install=current))
        assert (proof.boot_id, proof.machine_id, [*map(str, proof.addresses)]) == ("boot", "new", ["192.0.2.5"])
