"""A machine is Running only if cloud-init has succeeded, and is written only to a server that has its NICs."""

from hypothesis import given
from hypothesis import strategies as st

from temper.api.problems import Blocked
from temper.api.reports import AgentReport, CloudInit, FirstBoot
from temper.rules.machines import cloud_init
from temper.rules.network import nics
from temper.rules.network.network_config import network_config
from tests.unit.builders import class_spec, host, install

NICS = {name: {"mac": f"00:00:5E:00:53:0{number}"} for number, name in enumerate("abcd")}
names = st.sets(st.sampled_from(sorted(NICS)))


def obstacle(rule, *arguments):
    try:
        rule(*arguments)
    except Blocked as blocked:
        return blocked.problem
    return None


@given(st.none() | st.builds(CloudInit, finished=st.booleans(), errors=st.lists(st.just("bootcmd: Error"), max_size=1)))
def test_only_a_clean_end_is_proof_or_the_one_call_of_an_earlier_release(told):
    call = FirstBoot(boot_id="b", system_uuid="u", addresses=[], ssh_host_keys=[], cloud_init=told)
    problem = obstacle(cloud_init.require_success, install(first_boot=call))
    assert (problem is None) == (told is None or (told.finished and not told.errors))
    assert not (told and told.errors) or "bootcmd" in problem.message
    assert obstacle(cloud_init.require_success, install(first_boot=None))


@given(names.filter(bool), names, names)
def test_exactly_the_nics_that_are_used_and_absent_are_named(bonded, in_meta_data, present):
    wanted = class_spec(
        interfaces=[{"name": "bond0", "bond": {"mode": "802.3ad", "members": sorted(bonded)}}],
        networks=[{"network": "net", "interface": "bond0"}],
        metaData=[{"key": name, "mac": {"nic": name}} for name in in_meta_data],
    )
    server, macs = host(nics=NICS), [NICS[name]["mac"].lower() for name in present]
    report = AgentReport(protocol=1, boot_id="b", system_uuid="u", macs=macs, disks=[])
    problem = obstacle(nics.require_nics, server, wanted, network_config(server, wanted, []), report)
    named = {name for name in NICS if problem and f"spec.nics.{name})" in problem.message}
    assert named == (bonded | in_meta_data) - present
