"""A rotation's outcome is the true one, whichever attempts overlap; and what the commands say of backups."""

import asyncio
import base64
import contextlib
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from activities.hosts import passwords, session
from temper.api.base import ID, ROTATED, now
from temper.api.core import Secret
from temper.api.host import Host
from temper.api.problems import Waiting
from temper.cli import passwords as cli
from temper.clients.kubernetes import Conflict, KubeError
from temper.clients.records import Records
from temper.commands import adoption
from temper.commands import passwords as command
from temper.commands.backup import restore
from temper.drivers.bmc import LoginRefused
from temper.drivers.bmc.credentials import read_credentials, refused_login
from temper.rules.hosts.passwords import NEW
from temper.state.record import HostRecord
from temper.state.rotation import Rotation
from tests.unit.builders import UUID, facts, host

HOST = host(annotations={ID: "host-id"})
FRESH = "kT7-mQ2_xB9vLz4R"


def secret(**values):
    data = {key: base64.b64encode(value.encode()).decode() for key, value in ({"username": "u"} | values).items()}
    metadata = {"name": "s", "namespace": "default", "resourceVersion": "1", "labels": {ROTATED: "true"}}
    return Secret(metadata=metadata, data=data)


class Bench:
    """One Secret and one Record, and a BMC whose logins know a new password only after a pause."""

    def __init__(self, monkeypatch, stage, *, works="old", coming=None, has_new=True, sendings=1):
        rotation = Rotation(id="r", since=now(), stage=stage, sendings=sendings, message="Turned down.")
        self.record = HostRecord(metadata={"name": "host.h", "resourceVersion": "1"}, spec=facts(rotation=rotation))
        self.secret = secret(password="old", **{NEW: FRESH} if has_new else {})
        self.works, self.coming, self.after_a_refusal = works, coming, None
        self.scope = Mock(kube=self, records=Records(self), outdated_logins=set(), unrecorded_refusals=set())
        monkeypatch.setattr(passwords, "_new_visit", self._visit)
        monkeypatch.setattr(passwords, "asyncio", SimpleNamespace(sleep=self._sleep, to_thread=asyncio.to_thread))

    async def get(self, model, *_):
        return {Secret: self.secret, HostRecord: self.record, Host: HOST}[model].model_copy(deep=True)

    async def replace(self, record):
        if record.metadata.resource_version != self.record.metadata.resource_version:
            raise Conflict("it has changed", 409)
        self.record = record.model_copy(deep=True)
        self.record.metadata.resource_version += "+"
        return self.record

    async def patch(self, _, changes):
        self.secret.data = {key: value for key, value in (self.secret.data | changes["data"]).items() if value}

    async def _sleep(self, _):
        self.works = self.coming or self.works

    @contextlib.asynccontextmanager
    async def _visit(self, _scope, _host, _record, login):
        if login.access.password.decode() != self.works:
            self.works = self.after_a_refusal or self.works
            raise refused_login(HOST)
        yield Mock(uuid=UUID)

    def outcome(self):
        asyncio.run(passwords.finish_rotation(self.scope, HOST))
        return self.record.spec.rotation.stage, self.secret.value("password").decode()


@pytest.mark.parametrize(("stage", "sendings"), [("Accepted", 1), ("TurnedDown", 2)])
def test_an_attempt_that_takes_over_just_after_a_sending_gives_the_bmc_its_moment(monkeypatch, stage, sendings):
    assert Bench(monkeypatch, stage, coming=FRESH, sendings=sendings).outcome() == ("Successful", FRESH)


def test_a_bmc_that_changes_over_between_two_logins_has_the_new_password(monkeypatch):
    bench = Bench(monkeypatch, "Accepted")
    bench.after_a_refusal = FRESH
    assert bench.outcome() == ("Successful", FRESH)


def test_a_new_password_that_was_refused_while_the_old_one_worked_gets_one_more_try(monkeypatch):
    bench, bmc = Bench(monkeypatch, "Failed"), Mock(**{"connect.side_effect": LoginRefused})
    monkeypatch.setattr(session, "bmc_for", lambda *_: bmc)

    async def logins_after(*keys):
        old = await read_credentials(bench, HOST)
        for key in keys:
            with pytest.raises(Waiting):
                async with session.visit(bench.scope, HOST, bench.record, old.spares().get(key, old)):
                    pass
        return bmc.connect.call_count

    assert asyncio.run(logins_after(NEW, NEW, "password")) == 2
    assert asyncio.run(logins_after(NEW, "password", NEW, "password")) == 3


def test_a_refused_login_is_not_tried_again_while_the_record_cannot_be_written(monkeypatch):
    bench, bmc = Bench(monkeypatch, "Failed", has_new=False), Mock(**{"connect.side_effect": LoginRefused})
    monkeypatch.setattr(session, "bmc_for", lambda *_: bmc)

    async def visit():
        async with session.visit(bench.scope, HOST, bench.record, await read_credentials(bench, HOST)):
            pass

    with monkeypatch.context() as while_full:
        while_full.setattr(bench, "replace", AsyncMock(side_effect=KubeError("database space exceeded", 500)))
        for _ in range(3):
            with pytest.raises(KubeError):
                asyncio.run(visit())
    with pytest.raises(Waiting):
        asyncio.run(visit())
    assert bmc.connect.call_count == 1
    assert bench.record.spec.refused_login

    bench.record.spec.refused_login = None  # as a person's retry does
    bmc.connect.side_effect = None
    asyncio.run(visit())
    assert bmc.connect.call_count == 2


def test_an_attempt_heeds_a_refusal_that_another_has_recorded_during_its_pause(monkeypatch):
    bench, known = Bench(monkeypatch, "Saved", works=FRESH), []

    async def pause(_):
        bench.record.spec.refused_login = "by another attempt"

    def visit(scope, host, record, login):
        known.append(record.spec.refused_login)
        return bench._visit(scope, host, record, login)

    monkeypatch.setattr(passwords.asyncio, "sleep", pause)
    monkeypatch.setattr(passwords, "_new_visit", visit)
    assert bench.outcome() == ("Successful", FRESH)
    assert known[0] == "by another attempt"


def test_an_attempt_that_hung_does_not_take_the_new_password_from_under_its_successor(monkeypatch):
    bench = Bench(monkeypatch, "Asked", sendings=0)
    stale, credentials = bench.record.model_copy(deep=True), asyncio.run(read_credentials(bench, HOST))
    bench.record.spec.rotation.stage, bench.record.spec.rotation.sendings, bench.works = "Accepted", 1, FRESH
    asyncio.run(bench.replace(bench.record))
    with contextlib.suppress(Conflict):
        asyncio.run(passwords.recover_password(bench.scope, HOST, stale, credentials))
    assert bench.outcome() == ("Successful", FRESH)


@pytest.mark.parametrize(("works", "stage"), [("old", "Successful"), (FRESH, "Failed")])
def test_a_secret_that_has_lost_the_proven_password_is_not_said_to_have_it(monkeypatch, works, stage):
    assert Bench(monkeypatch, "Proven", works=works, has_new=False).outcome()[0] == stage


@pytest.mark.parametrize("outcome", ["Rotated", "Pending", "Failed", "Refused"])
def test_the_command_asks_for_a_backup_whenever_a_password_may_be_new(monkeypatch, capsys, outcome):
    monkeypatch.setattr(cli, "with_kube", lambda work: asyncio.run(work(AsyncMock())))
    monkeypatch.setattr(adoption, "selected_hosts", AsyncMock(return_value=["h"]))
    monkeypatch.setattr(command, "rotate", AsyncMock(return_value=command.Result("h", outcome, "")))
    with contextlib.suppress(cli.typer.Exit):
        cli.rotate_password("h", "default", yes=True)
    assert ("temper backup FILE --secrets" in capsys.readouterr().out) == (outcome != "Refused")


@pytest.mark.parametrize("live", ["old", "newer"])
def test_a_restore_keeps_the_clusters_password_and_says_if_the_backup_has_another(live):
    kube = AsyncMock(**{"get_raw.return_value": secret(password=live).manifest()})
    plan = asyncio.run(restore.check(kube, Mock(objects=[], secrets=[secret(password="old").manifest()]), "default"))
    assert plan.items == []
    assert ["has another password" in note for note in plan.notes] == [True] * (live != "old")
