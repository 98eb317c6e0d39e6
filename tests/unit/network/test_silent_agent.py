"""An agent that cannot call with the network that it was given gets another at a retry."""

import asyncio
import contextlib
import inspect
from unittest.mock import AsyncMock, Mock

import pytest

from activities.network import addresses
from temper.api.base import now
from temper.api.host import Power
from temper.rules.hosts.booting import Move, next_move
from temper.state.operation import Boot, BootSource, Operation
from temper.state.record import NamedNics
from tests.unit.builders import CLAIM, MACHINE, class_spec, facts, host, install

MAC, WRONG = "00:00:5e:00:53:0a", "00:00:5e:00:53:0b"
RULED = class_spec(nics=[{"name": "up"}], networks=[{"network": "net", "interface": "up"}])
PENDING = {"named_nics": NamedNics(macs={"up": "02:00:00:00:00:00"}, pending=True)}
MISTYPED = {"network": {"ethernets": {"up": {"match": {"macaddress": WRONG}}}}}


@pytest.mark.parametrize(
    ("before", "nics", "retried", "remade", "move"),
    [
        (PENDING, {"up": {"mac": MAC}}, True, True, Move.RESTART),
        (PENDING, {"up": {"mac": MAC}}, False, False, Move.NOTHING),  # it may be about to call, by DHCP
        (PENDING, {}, True, False, Move.NOTHING),
        (MISTYPED, {"up": {"mac": MAC}}, True, True, Move.RESTART),
        (MISTYPED, {"up": {"mac": MAC}}, False, True, Move.NOTHING),  # an edit is no ask for a boot
    ],
)
def test_the_hosts_own_nics_and_a_retry_start_the_agent_anew(monkeypatch, before, nics, retried, remade, move):
    boot = Boot(source=BootSource.AGENT, number=0 if retried else 1, accepted=True)
    operation = Operation(type="Provision", id="o", boot=boot)
    known = facts(claim=CLAIM.model_copy(update={"started": True}), install=install(), operation=operation)
    server = Mock(facts=known, install=known.install, operation=operation, class_snapshot=RULED)
    server.host = server.host_with_nics = host(nics=nics)
    server.machine_record.spec = MACHINE.model_copy(update=before)
    server.update = AsyncMock(side_effect=lambda change: change(known, operation))
    monkeypatch.setattr(addresses, "owning", lambda *_: contextlib.nullcontext(server))
    monkeypatch.setattr(addresses, "read_profiles", AsyncMock(return_value=[]))
    monkeypatch.setattr(addresses, "_make_network", make := AsyncMock())

    asyncio.run(inspect.getclosurevars(addresses.lease_addresses).nonlocals["body"](Mock(), Mock()))
    assert (make.called, next_move(server.host, known, operation, BootSource.AGENT, Power.ON, now())) == (remade, move)
