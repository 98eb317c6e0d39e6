"""What the commands that diagnose make of what they read."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.api.common.v1 import Payload, Payloads
from temporalio.api.history.v1 import HistoryEvent

from temper.api.base import Condition, Wait, now
from temper.api.host import HostStatus
from temper.api.machine import MetalMachineStatus
from temper.api.machine_class import MachineClass
from temper.api.node_set import NodeSetStatus
from temper.cli import connection, reports
from temper.clients import clocks
from temper.commands.diagnose import checks
from temper.commands.diagnose.bundle import Bundle
from temper.commands.diagnose.causes import chain, other_faults
from temper.commands.diagnose.cures import commands_for
from temper.commands.diagnose.doctor import site_checks
from temper.commands.diagnose.history import History
from temper.commands.diagnose.installation import fields_lacking
from temper.commands.diagnose.overview import finding, in_trouble, overview
from temper.commands.diagnose.redaction import Redactor
from temper.commands.diagnose.services import silent_watcher
from temper.commands.diagnose.situation import Situation
from temper.commands.diagnose.timeline import run_of
from temper.commands.diagnose.why import Explanation
from temper.manifests import crds
from temper.state.examination import SiteFindings
from tests.unit import builders
from tests.unit.fleets import member, node_set

START = datetime(2026, 1, 1, tzinfo=UTC)
HOSTILE = "\x1b[2J\x9b31m\r[red]text"


def waiting_host(**wait):
    wait = Wait(**{"reason": "PoweredOn", "message": "It is on.", "since": now()} | wait)
    return builders.host().model_copy(update={"status": HostStatus(state="Held", waiting=wait)})


def test_a_running_machine_that_is_paused_is_listed_as_planned():
    paused = Condition(type="Paused", status="True", reason="Paused", last_transition_time=START)
    machine = builders.machine().model_copy(update={"status": MetalMachineStatus(phase="Running", conditions=[paused])})
    machine.metadata.annotations["temper.metal/paused"] = "true"
    situation = Situation([machine], [], [])
    (found,) = overview(situation).planned
    assert overview(situation).needs_a_person == []
    assert (found.waiting.reason, found.waiting.since, found.ready) == ("Paused", START, False)
    assert commands_for(situation, machine, found.waiting) == ["temper resume metalmachine/web -n default"]


@pytest.mark.parametrize(("zone", "root"), [("a", "h"), ("b", "web")])
def test_a_machine_that_no_host_fits_leads_only_to_a_host_that_would(zone, root):
    status = MetalMachineStatus(waiting=Wait(reason="NoHostFits", message="", since=START))
    selector = {"matchLabels": {"topology.kubernetes.io/zone": zone}}
    machine = builders.machine(hostSelector=selector).model_copy(update={"status": status})
    machine_class = MachineClass(metadata={"name": "c", "namespace": "default"}, spec=builders.class_spec())
    assert chain(Situation([machine, machine_class, waiting_host()], [], []), machine)[-1].name == root


def test_a_spare_host_in_maintenance_does_not_excuse_a_machine_that_finds_none():
    status = MetalMachineStatus(waiting=Wait(reason="NoHostFits", message="", since=START))
    machine, host = builders.machine().model_copy(update={"status": status}), waiting_host(reason="Maintenance")
    machine_class = MachineClass(metadata={"name": "c", "namespace": "default"}, spec=builders.class_spec())
    situation = Situation([machine, machine_class, host], [], [])
    found = overview(situation)
    assert [[entry.object for entry in group if entry.waiting] for group in (found.needs_a_person, found.planned)] == [
        ["metalmachine/web"],
        ["host/h"],
    ]
    assert in_trouble(situation) == [machine]


def test_why_gives_every_failed_member_of_a_set_and_the_faults_of_their_hosts(capsys):
    def waits(reason):
        return Wait(reason=reason, message=f"It is {reason}.", since=START)

    reasons = {"web-0": "JoinTimeout", "web-1": "NodeNotReady", "web-2": "AwaitingAgent"}
    members = [member(name).machine for name in reasons]
    for machine in members:
        machine.status = MetalMachineStatus(waiting=waits(reasons[machine.name]))
    members[1].status.host = "h"
    of = node_set().model_copy(update={"status": NodeSetStatus(waiting=waits("JoinTimeout"))})
    situation = Situation([of, *members, waiting_host(reason="LoginRefused")], [], [])
    links = chain(situation, of)
    found = [*map(finding, other_faults(situation, links))]
    answer = Explanation(chain=[*map(finding, links)], also=found, commands=[], workflow="", outages=[])
    reports.print_explanation(answer, "", everywhere=False, wide=False)
    named = [re.findall(r"\w+/\S+", part) for part in capsys.readouterr().out.split("Also:")]
    assert named == [["nodeset/web", "metalmachine/web-0"], ["metalmachine/web-1", "host/h"]]


def test_why_gives_the_fault_of_a_hosts_machine():
    host = builders.host().model_copy(update={"status": HostStatus(state="Claimed", machine="web")})
    status = MetalMachineStatus(host="h", waiting=Wait(reason="JoinTimeout", message="", since=START))
    machine = builders.machine().model_copy(update={"status": status})
    situation = Situation([host, machine], [], [])
    assert other_faults(situation, chain(situation, host)) == [machine]


def test_a_name_that_a_machine_shares_with_its_host_means_the_machine():
    host, machine = builders.host("web"), builders.machine(host="web")
    assert Situation([host, machine], [], []).find("web", "default") is machine


def test_an_offered_command_reaches_the_same_cluster_and_has_nothing_for_a_shell(monkeypatch, capsys):
    host = waiting_host(remedy="Run `temper host adopt h`, not `temper host adopt h; reboot` or `kubectl $(id)`.")
    situation = Situation([host], [], [])
    commands = commands_for(situation, host, host.status.waiting)
    assert commands == ["temper host adopt h -n default"]
    monkeypatch.setattr(connection, "GIVEN", {"context": "the lab"})
    answer = Explanation(chain=[finding(host)], commands=commands, workflow="", outages=[])
    reports.print_explanation(answer, "", everywhere=False, wide=False)
    assert "temper host adopt h -n default --context 'the lab'\n" in capsys.readouterr().out


def test_no_report_lets_a_server_s_text_steer_the_terminal(capsys):
    host = waiting_host(step=HOSTILE, reason=HOSTILE, message=HOSTILE, remedy=HOSTILE)
    host.metadata.labels["topology.kubernetes.io/zone"] = HOSTILE
    situation = Situation([host, builders.machine(host="h")], [], [])
    answer = Explanation(chain=[*map(finding, chain(situation, host))], commands=[], workflow="", outages=[])
    run = run_of("id", "run", [started({"askedBy": HOSTILE}), scheduled(2, 1, HOSTILE), completed(3, HOSTILE)])
    reports.print_overview(overview(situation), everywhere=True, wide=True)
    reports.print_explanation(answer, HOSTILE, everywhere=True, wide=True)
    reports.print_history(History(object="host/h", runs=[run]), wide=True)
    reports.print_checks([checks.Check.fault("BMC", HOSTILE, HOSTILE)])
    shown = capsys.readouterr().out
    assert shown.replace("\n", "").isprintable()
    assert shown.count("[red]text") == 15


# History


def payloads(value):
    return Payloads(payloads=[Payload(data=value if isinstance(value, bytes) else json.dumps(value).encode())])


def event(number, second, summary=None, **attributes):
    metadata = {"summary": payloads(summary).payloads[0]} if summary else None
    when = START + timedelta(seconds=second)
    return HistoryEvent(event_id=number, event_time=when, user_metadata=metadata, **attributes)


def started(given, parent="metalmachine/default/web"):
    attributes = {"workflow_type": {"name": "Reboot"}, "input": payloads(given), "identity": "ada@desk"}
    attributes["parent_workflow_execution"] = {"workflow_id": parent}
    return event(1, 0, workflow_execution_started_event_attributes=attributes)


def scheduled(number, second, step):
    return event(number, second, step, activity_task_scheduled_event_attributes={"activity_id": "1"})


def answered(number, second, reason=None):
    outcome = {"problem": {"reason": reason} if reason else None}
    attributes = {"scheduled_event_id": number, "result": payloads(outcome)}
    return event(100 + number, second, activity_task_completed_event_attributes=attributes)


def completed(second, result):
    return event(999, second, workflow_execution_completed_event_attributes={"result": payloads(result)})


def steps_of(run):
    def second(time):
        return time and (time - START).total_seconds()

    return [(span.step, second(span.began), second(span.ended), span.waits) for span in run.steps]


def test_a_step_lasts_from_its_first_try_to_its_last_whatever_comes_between():
    events = [started({"askedBy": "ada with the CLI"})]
    events += [scheduled(2, 1, "Powering off"), answered(2, 2, "BMCUnreachable")]
    events += [scheduled(3, 2, "Status: BMCUnreachable"), answered(3, 3)]
    events += [scheduled(4, 4, "Another branch"), answered(4, 5)]
    events += [scheduled(5, 30, "Powering off"), answered(5, 31)]
    events += [scheduled(6, 31, "Awaiting the Node"), answered(6, 32, "AwaitingNode")]
    before = [("Powering off", 1, 31, ["BMCUnreachable"]), ("Another branch", 4, 5, [])]

    run = run_of("id", "run", events)
    assert (run.asked_by, run.outcome, run.ended) == ("ada with the CLI", "Under way", None)
    assert steps_of(run) == [*before, ("Awaiting the Node", 31, None, ["AwaitingNode"])]
    run = run_of("id", "run", [*events, completed(90, "It ran out of time.")])
    assert (run.outcome, steps_of(run)[-1]) == ("It ran out of time.", ("Awaiting the Node", 31, 90, ["AwaitingNode"]))


@pytest.mark.parametrize("given", [b"\xff", b"[" * 100_000, [1], {"askedBy": "somebody else"}], ids=range(4))
def test_a_run_that_a_person_started_is_theirs_whatever_its_input(given):
    failed = event(2, 1, workflow_execution_failed_event_attributes={"failure": {"message": "No such machine."}})
    run = run_of("id", "run", [started(given, parent=""), failed])
    assert (run.asked_by, run.outcome) == ("ada@desk in Temporal", "Failed: No such machine.")


# The doctor


def test_a_crd_that_lacks_a_field_is_noticed():
    wanted, old = (crds.crd(crds.DEFINITIONS[0]) for _ in range(2))
    spec = old["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    del spec["nics"]["additionalProperties"]["properties"]["mac"]
    assert (fields_lacking(wanted, old), fields_lacking(old, wanted)) == (["Host.spec.nics.mac"], [])


@pytest.mark.parametrize(("sent", "answered", "ahead"), [(0.9, 1, 0), (-100, 100, 0), (-61, -60, 60), (61, 62, -60)])
def test_a_slow_answer_is_no_wrong_clock(sent, answered, ahead):
    zero = START.timestamp()
    assert clocks.offset_by_header("Thu, 01 Jan 2026 00:00:00 GMT", zero + sent, zero + answered) == ahead
    assert clocks.offset_by_header(None, zero + sent, zero + answered) == 0


def test_a_site_s_wrong_clock_and_a_queue_without_a_worker_are_faults():
    sight, ahead = {"clock": 2, "gatewayUrl": "https://gateway.example", "gatewayClock": -300}, {}
    unserved = {"problem": {"reason": "NoWorker", "message": "Nobody."}}
    found = site_checks(SiteFindings(site="a", redfish={"value": sight}, ansible=unserved), ahead)
    assert [check.verdict for check in found] == ["ok", "fault", "ok"]
    assert checks.clocks(ahead).message == "The gateway of a is 300 s behind the API server."
    found = site_checks(SiteFindings(site="a", redfish=unserved, ansible=unserved), ahead)
    assert [check.verdict for check in found] == ["fault", "fault", "skipped"]


@pytest.mark.parametrize(("holder", "seconds", "silent"), [("a", 5, False), ("a", 120, True), ("", 5, True)])
def test_a_watcher_that_does_not_renew_its_lease_is_down(holder, seconds, silent):
    lease = {"spec": {"holderIdentity": holder, "renewTime": "2026-01-01T00:00:00.000000Z"}}
    assert bool(silent_watcher([lease], START + timedelta(seconds=seconds))) == silent


# The support bundle


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Cannot fetch https://u:PLANTED@a.example/disk.raw.", "Cannot fetch https://a.example/disk.raw."),
        ("https://u:PLANTED/x@a.example/disk.raw", "https://a.example/disk.raw"),
        ("https://u:PLANTED?PLANTED@a.example/disk.raw", "https://***?***"),
        ("https://a.example/disk.raw?sig=PLANTED: HTTP 403", "https://a.example/disk.raw?***: HTTP 403"),
        ("https://a.example/v1/boot/PLANTED/temper.iso", "https://a.example/***/temper.iso"),
        ("https://a.example/d/PLANTED#PLANTED", "https://a.example/***?***"),
        ("https://[2001:db8::1]:8443/redfish/v1/Systems/1", "https://[2001:db8::1]:8443/redfish/v1/Systems/1"),
        ('db-0, service a, task "Log in": no user PLANTED.', 'db-0, service a, task "Log in": ***'),
        ("Authorization: Bearer PLANTED and password=PLANTED", "Authorization: Bearer *** and password=***"),
    ],
)
def test_what_may_be_secret_is_taken_out_of_a_message(text, left):
    assert Redactor().prose(text) == left


def test_a_removed_value_is_also_taken_out_of_whatever_quotes_it():
    secret, digest = 'PLANTED "ü"', "0123456789abcdef0123"
    bundle = Bundle(
        data={
            "events": [{"message": f"It said {secret}."}],
            "records": [{"applied": digest, "wanted": digest, "spec": {"extraVars": {"a": [secret], "b": "true"}}}],
            "sets": [{"values": [{"values": {"a": "PLANTED"}}], "changes": [{"old": "PLANTED", "new": "PLANTED"}]}],
        },
        logs={"worker": f"{json.dumps({'event': 'true', 'error': secret})}\nplain {secret}\n"},
        gaps=["pods: https://PLANTED@api.example"],
    )
    files = bundle.files()
    assert [name for name, text in files.items() if "PLANTED" in text or digest in text] == []
    assert files["worker.log"] == '{"event": "true", "error": "***"}\nplain ***\n'
    applied, wanted = (line.split()[-1] for line in files["records.yaml"].splitlines()[:2])
    assert applied == wanted
