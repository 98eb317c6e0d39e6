"""Power commands to the lab's BMC, around a flash that the Record has lost, never had, or cannot follow."""

import asyncio
from datetime import timedelta
from unittest.mock import AsyncMock, Mock

import pytest

from activities.hosts import flashes as looking
from activities.hosts import hands_on
from activities.hosts.control import Control
from temper.api.base import now
from temper.api.host import Request
from temper.api.problems import Blocked, Reason, Transient
from temper.lab.rack.board import Task
from temper.rules.hosts import flashes, restores
from temper.state.operation import Operation
from temper.state.record import HostRecord
from temper.state.setup import FirmwareFile, Flash
from tests.unit.builders import class_spec, facts, host

POWER_COMMANDS = {"operation": "power-off", "shutdown": "power-off", "person": "power-off", "start": "power-on"}


@pytest.fixture
def command(rack, monkeypatch):
    """Returns why the command was not sent."""
    monkeypatch.setattr(hands_on, "take", AsyncMock())
    monkeypatch.setattr(hands_on, "_switch", AsyncMock(return_value=None))
    monkeypatch.setattr(Control, "_confirm", AsyncMock())
    monkeypatch.setattr(Control, "_observe", AsyncMock(return_value=True))

    def run(server, known, by):
        operation = Operation(type="Reboot", id="o")
        held = Mock(facts=known, operation=operation, update=AsyncMock(side_effect=lambda edit: edit(known, operation)))
        with rack.visit(server) as bmc:
            if by in ("person", "start"):
                request = Request(id="r", uid="u", action=POWER_COMMANDS[by], epoch=known.epoch)
                refusal = asyncio.run(hands_on.obey(Mock(), host(maintenance=True), known, request, bmc))
                return refusal and refusal.problem.message
            try:
                control = Control(held, bmc)
                asyncio.run(control.power_off() if by == "operation" else control.shut_down(60))
            except Blocked as blocked:
                assert operation.shutdown is None
                return str(blocked.problem)
        return None

    return run


def running(rack, task=None, **details):
    server = rack.server(**details)
    with rack.visit(server) as bmc:
        bmc.power_on()
    server.board.tasks |= {"1": task} if task else {}
    return server


def restored(ago):
    known = facts(uid=restores.rollback_mark(now() - ago), boot_method="Network")
    record = HostRecord(metadata={"name": "host.h", "uid": "uid"}, spec=known)
    restores.take_in(record)
    return record.spec


@pytest.mark.parametrize("by", ["operation", "shutdown", "person"])
def test_a_flash_that_someone_else_began_keeps_the_power_on(rack, command, by):
    server = running(rack, task := Task(component="BIOS"))
    assert "firmware" in command(server, facts(), by)
    assert server.account()["power"] == "On"
    task.state = "Completed"
    assert command(server, facts(), by) is None


@pytest.mark.parametrize("task", [Task(), Task("Pending", component="BIOS")])
def test_a_task_that_is_no_update_or_that_awaits_the_reset_bars_nothing(rack, command, task):
    assert command(running(rack, task), facts(), "operation") is None


@pytest.mark.parametrize("by", POWER_COMMANDS)
@pytest.mark.parametrize("task", [Task(), Task("Pending", component="BIOS")])
def test_for_a_while_after_a_restore_any_unfinished_task_may_be_a_lost_flash(rack, command, task, by):
    server = running(rack, task)
    assert "restored" in command(server, restored(timedelta(0)), by)
    assert command(server, restored(timedelta(days=1)), by) is None


def test_a_shutdown_that_was_never_sent_is_not_recorded(rack, command, monkeypatch):
    monkeypatch.setattr(looking, "look_at", AsyncMock(side_effect=Transient(Reason.BMC_ERROR, "No answer.")))
    assert "No answer" in command(running(rack), facts(flashes=[Mock(Flash)]), "shutdown")


@pytest.mark.parametrize("by", ["operation", "person"])
@pytest.mark.parametrize("component", ["BIOS", "BMC"])
def test_over_ipmi_a_leftover_flash_bars_the_power_only_for_as_long_as_it_can_take(
    rack, command, monkeypatch, component, by
):
    file, began = FirmwareFile(component=component, version="2", source=class_spec().image), now()
    known = facts(flashes=[Flash(id="f", operation="gone", file=file, since=began, fetched=True, task="/1")])
    server = running(rack, ipmi=True)
    assert "is being written" in command(server, known, by)
    for module in (hands_on, looking):
        monkeypatch.setattr(module, "now", lambda: began + flashes.TO_POST + timedelta(minutes=1))
    assert (command(server, known, by), known.flashes) == (None, [])
