"""Which Hosts an inspection takes, and what it says afterwards."""

import asyncio
import contextlib
from inspect import getclosurevars
from types import SimpleNamespace

import pytest

from activities.hosts import inspection as steps
from temper.api.base import now
from temper.api.host import Power, Request
from temper.api.problems import MAX_MESSAGE, Failed, Problem, Reason, UserError
from temper.api.reports import Inventory, Order, OrderResult
from temper.cli import inspection as cli
from temper.commands import inspection as command
from temper.rules.hosts import inspection
from temper.rules.hosts.registration import hold_after_edit, replaced
from temper.rules.operations import on_hosts
from temper.state.hold import Hold
from temper.state.operation import Operation
from tests.unit.builders import OTHER_UUID, disk, facts, host, report


def test_the_names_of_untested_disks_stay_one_short_line_of_text():
    order = Order(id="o", action="Stress", disk="", expect="", install="i", seconds=60)
    said = inspection.findings(facts(), order, OrderResult(order="o", untested=["a\x1b[2J\n" * 40] * 256), now())
    assert (said.startswith("It passed"), said.isprintable(), len(said) <= MAX_MESSAGE) == (True, True, True)


def held(reason, **more):
    return Hold(problem=Problem(reason=reason, message=f"For {reason}."), since=now(), **more)


@pytest.fixture
def begun(monkeypatch):
    """The names of the Hosts that are asked."""
    holds = {"foreign": held(Reason.POWERED_ON), "failed": held(Reason.BURN_IN_FAILED)}
    names = []

    async def selected(kube, namespace, name, selector):
        return [name] if name else ["open", "closed", *holds]

    async def find_free(kube, namespace, name, action):
        return SimpleNamespace(host=host(name, maintenance=name == "open"), facts=facts(hold=holds.get(name)))

    async def begin(kube, target, action, seconds):
        names.append(target.host.name)
        return True

    monkeypatch.setattr(command, "selected_hosts", selected)
    monkeypatch.setattr(command.hosts, "find_free", find_free)
    monkeypatch.setattr(command.hosts, "begin", begin)
    monkeypatch.setattr(cli, "with_kube", lambda act: asyncio.run(act(None)))
    return names


def test_a_selector_starts_no_server_that_someone_may_be_working_on(begun):
    answers = asyncio.run(command.begin(None, "default", None, "rack=r1", "inspect", None))
    assert ("open" in begun, "in maintenance" in str(answers["open"])) == (False, True)
    assert asyncio.run(command.begin(None, "default", "open", None, "inspect", None)) == {"open": True}


@pytest.mark.parametrize(("ask", "taken"), [(cli.inspect, ["closed"]), (cli.burn_in, ["closed", "failed"])])
def test_a_selector_passes_over_held_hosts(begun, capsys, ask, taken):
    ask(namespace="default", selector="rack=r1")
    assert begun == taken
    assert "Host foreign is passed over. It is Held as PoweredOn" in capsys.readouterr().out


def test_a_held_host_that_is_named_needs_a_yes(begun, capsys):
    with pytest.raises(UserError, match=r"power cut.*--yes"):
        cli.inspect("foreign", "default")
    assert (begun, "Held: For PoweredOn." in capsys.readouterr().out) == ([], True)
    cli.inspect("foreign", "default", yes=True)
    cli.inspect("closed", "default")
    cli.burn_in("failed", "default")
    assert begun == ["foreign", "closed", "failed"]


SEEN = report().model_copy(update={"inventory": Inventory()})


def ordered(action="Stress", **more):
    operation = Operation(type="BurnIn", id="o", seconds=60, agent=SEEN, **more)
    operation.order = inspection.order_for(host(), facts(), operation, SEEN, action)
    return operation


def is_started(monkeypatch, operation, power):
    """Whether the step that keeps the server on goes so far."""
    started = []

    async def run_from(source):
        started.append(source)

    server = SimpleNamespace(host=host(), facts=facts(), operation=operation)
    bmc = SimpleNamespace(power=power, run_from=run_from)
    monkeypatch.setattr(steps, "exclusively_free", lambda *_: contextlib.nullcontext(server))
    monkeypatch.setattr(steps, "control", lambda _: contextlib.nullcontext(bmc))
    monkeypatch.setattr(steps, "require_agent", lambda *_: None)
    scope = SimpleNamespace(gateway=SimpleNamespace(check=lambda: asyncio.sleep(0)))
    asyncio.run(getclosurevars(steps.boot_to_inspect).nonlocals["body"](scope, None))
    return bool(started)


def test_a_server_that_goes_off_under_the_stress_has_failed(monkeypatch):
    with pytest.raises(Failed, match="went off under the stress"):
        is_started(monkeypatch, ordered(), Power.OFF)
    assert is_started(monkeypatch, ordered(), Power.ON)  # as after a worker's crash
    assert is_started(monkeypatch, ordered("Listen"), Power.OFF)
    assert is_started(monkeypatch, Operation(type="BurnIn", id="o", seconds=60), Power.OFF)


def test_a_server_that_restarts_under_the_stress_has_failed():
    operation, again = ordered(), SEEN.model_copy(update={"boot_id": "next"})
    inspection.start_afresh(operation, again)
    with pytest.raises(Failed, match="restarted under the stress"):
        inspection.order_for(host(), facts(), operation, again, "Stress")


@pytest.mark.parametrize(
    ("action", "news"),
    [
        ("Stress", {"disks": [disk()]}),
        ("Stress", {"boot_id": "next", "system_uuid": OTHER_UUID}),
        ("Listen", {"boot_id": "next"}),
    ],
)
def test_no_other_new_report_is_a_crash(action, news):
    operation = ordered(action)
    inspection.start_afresh(operation, SEEN.model_copy(update=news))
    assert operation.order is None
    assert inspection.order_for(host(), facts(), operation, SEEN, action).action == action


def test_a_result_that_no_worker_has_read_yet_outlasts_a_power_cut_and_a_restart(monkeypatch):
    operation = ordered(result=OrderResult(order="o", faults=["a bit error"]))
    assert not is_started(monkeypatch, operation, Power.OFF)
    inspection.start_afresh(operation, SEEN.model_copy(update={"boot_id": "next"}))
    with pytest.raises(Failed, match="a bit error"):
        inspection.findings(facts(), operation.order, operation.result, now())


def stopped_by(newer, server):
    on_hosts.begin(Request(id="r", action="inspect", uid="uid", epoch=server.epoch), host(), server, Power.OFF, now())
    server.hold = newer
    on_hosts.fail(host(), server, now())
    return server


def test_a_newer_hold_is_not_lost_to_one_that_a_burn_in_would_lift():
    server = stopped_by(held(Reason.SECOND_CALLER), facts(hold=held(Reason.BURN_IN_FAILED)))
    assert "Held as SecondCaller" in (on_hosts.refusal(host(), server, Power.OFF, "burn-in") or "")
    assert "For BurnInFailed." in server.hold.problem.message  # a take-over lifts both


@pytest.mark.parametrize("times", [1, 3])
def test_an_older_hold_is_back_once_the_newer_one_is_cured(times):
    server = facts(hold=(older := held(Reason.NOT_ERASED)))
    for _ in range(times):
        stopped_by(held(Reason.WRONG_SERVER, generation=7), server)
    assert server.hold.problem.reason == Reason.WRONG_SERVER
    assert hold_after_edit(host(), server) == older
    assert replaced(host(), server, server.hardware, now()).hold == older
