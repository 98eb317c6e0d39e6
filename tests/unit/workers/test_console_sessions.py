"""A person's session lasts no longer than the machine, the Host and the BMC that it began with."""

import asyncio
import re
from types import SimpleNamespace

import pytest

from activities.runtime.definition import Scope
from temper.api.base import DELETE_FOR_MOVE, MOVE, PAUSED, now
from temper.api.console_request import ATTACHED, ConsoleRequest
from temper.api.problems import UserError
from temper.clients.kubernetes import KubeError
from temper.commands import console_session
from temper.commands.diagnose import installation
from temper.drivers.bmc import LoginRefused
from temper.drivers.bmc.console import NoConsole
from temper.drivers.bmc.credentials import read_credentials
from temper.manifests import crds
from temper.state.claim import Claim
from temper.state.record import Retirement
from tests.unit.drivers.test_console import run
from tests.unit.workers.test_consoles import Bmc, Cluster, until
from workers.consoles import attachments, opening

RETIRED = Retirement(id="r", since=now(), host_uid="uid", done=now())


class Counting(Cluster):
    """Each read is a copy, as the API server's is."""

    def __init__(self):
        super().__init__()
        self.reads, self.is_down = 0, False
        self.record.spec.claim = Claim(machine="web", id="1", machine_class="c")

    async def get(self, model, *_):
        self.reads += 1
        if self.is_down:
            raise KubeError("no answer")
        found = await super().get(model)
        return found and found.model_copy(deep=True)


class Person:
    def __init__(self):
        self.told = []

    async def send_str(self, text):
        self.told.append(text)

    send_bytes = send_str

    async def receive(self):
        await asyncio.Future()


def attach(cluster, bmc, person):
    request = SimpleNamespace(namespace="default", spec=SimpleNamespace(host="h", user="ada"))
    sessions = attachments.Attachments(Scope(None, cluster, None), bmc, None, None)
    return asyncio.create_task(sessions._attach(request, person))


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda it: setattr(it.record.spec, "claim", None), "machine"),
        (lambda it: setattr(it.record.spec.claim, "id", "2"), "machine"),
        (lambda it: setattr(it, "host", None), "is gone"),
        (lambda it: setattr(it, "record", None), "is gone"),
        (lambda it: setattr(it.host.metadata, "uid", "another"), "is gone"),
        (lambda it: setattr(it.host.spec.bmc, "address", "https://192.0.2.8"), "BMC"),
        (lambda it: setattr(it.record.spec, "retirement", RETIRED), "retired"),
        (lambda it: it.host.metadata.annotations.update({DELETE_FOR_MOVE: ""}), "another cluster"),
        (lambda it: setattr(it, "is_down", True), "cannot tell"),
    ],
)
def test_a_session_outlasts_a_pause_but_not_what_it_was_opened_on(monkeypatch, change, why):
    monkeypatch.setattr(attachments, "CHECK_SECONDS", 0.001)

    async def test():
        session = attach(cluster := Counting(), bmc := Bmc(), person := Person())
        await until(lambda: person.told == [ATTACHED])
        cluster.host.metadata.annotations[PAUSED], reads = "true", cluster.reads
        await until(lambda: cluster.reads > reads + 4 or session.done())
        assert bmc.is_open
        change(cluster)
        with pytest.raises(NoConsole, match=why):
            await session
        assert not bmc.is_open

    monkeypatch.setattr(attachments, "FAILED_CHECKS", 2)
    run(test)


def test_the_bmc_of_a_retired_server_gets_no_login():
    async def test():
        cluster.record.spec.retirement = RETIRED
        with pytest.raises(NoConsole, match="retired"):
            await attach(cluster, bmc, Person())
        assert bmc.tries == 0

    cluster, bmc = Counting(), Bmc()
    run(test)


@pytest.mark.parametrize("is_refused", [True, False])
def test_a_login_that_nobody_waits_for_any_more_is_remembered_or_closed(monkeypatch, is_refused):
    async def log_in(*_, **__):
        sent.set()
        await answered.wait()
        if is_refused:
            raise LoginRefused
        return await bmc.open(for_person=False)

    async def is_locked(*_):
        return True

    async def test():
        cluster.record.spec.access = (await read_credentials(cluster, cluster.host)).version
        trying = asyncio.create_task(opening.Opener(Scope(None, cluster, None)).open("default", "h", for_person=False))
        await sent.wait()
        trying.cancel()
        await asyncio.sleep(0)
        answered.set()
        with pytest.raises(asyncio.CancelledError):
            await trying
        assert len(cluster.record.spec.refused_consoles) == is_refused
        assert (bmc.tries, bmc.is_open) == (not is_refused, False)

    cluster, bmc, sent, answered = Cluster(), Bmc(), asyncio.Event(), asyncio.Event()
    monkeypatch.setattr(opening, "open_console", log_in)
    monkeypatch.setattr(opening, "own_lock", is_locked)
    run(test)


def test_without_the_crd_the_command_names_the_cure():
    class Old(Cluster):
        async def user(self):
            return "ada"

        async def create(self, _):
            raise KubeError("the server could not find the requested resource", 404)

    with pytest.raises(UserError, match="upgrade the chart"):
        run(lambda: console_session._ask(Old(), "default", "h", "key"))


def test_the_doctor_finds_a_worker_with_the_rights_of_an_earlier_release():
    class Old:
        async def get_raw(self, *_):
            return {}

        async def request(self, method, path, review):
            return {"status": {"allowed": review["spec"]["resourceAttributes"]["resource"] != "consolerequests"}}

    check = asyncio.run(installation.check_processes_rights(Old(), ["default"], "temper-system"))
    assert re.search("temper-worker may not .*consolerequests", check.message)


def test_clusterctl_moves_no_request_since_it_could_not_create_one_in_anothers_name():
    made = {definition.model: crds.crd(definition) for definition in crds.DEFINITIONS}
    assert [model for model, crd in made.items() if MOVE not in crd["metadata"]["labels"]] == [ConsoleRequest]
