"""Which workflow hears of a change, and which changes can wait."""

import pytest

from temper.api.base import now
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.runtime.settings import WatcherSettings
from temper.state.operation import Note, Operation
from temper.state.record import Record
from temper.state.work import Ref
from tests.unit.builders import CLAIM, MACHINE, facts, host, machine
from workers.watcher.cache import Cache
from workers.watcher.routing import child_at_work, is_on_first_steps

WEB = Ref(kind="MetalMachine", namespace="default", name="web")
HOST = Ref(kind="Host", namespace="default", name="h")


def view_of(server, of_machine=MACHINE):
    cache = Cache(None, WatcherSettings())
    cache._put(Host, ("default", "h"), host().manifest())
    cache._put(MetalMachine, ("default", "web"), machine().manifest())
    for name, spec in {"host.h": server, "machine.web": of_machine}.items():
        if spec:
            cache._put(Record, ("default", name), {"metadata": {"name": name}, "spec": spec.to_json()})
    return cache.glance()


@pytest.mark.parametrize(
    ("claim", "operation", "of_machine", "of_host"),
    [
        (CLAIM, None, None, None),
        (CLAIM, {"type": "Provision"}, "metalmachine/default/web/provision", None),
        (CLAIM, {"type": "Reboot"}, "metalmachine/default/web/reboot", None),
        (CLAIM, {"type": "Reboot", "runner": "started-by-a-person"}, None, None),
        (CLAIM, {"type": "Maintenance", "parked": True}, None, None),
        (None, {"type": "Erase"}, None, "host/default/h/erase"),
    ],
)
def test_signals_go_to_a_child_only_while_it_runs_the_operation(claim, operation, of_machine, of_host):
    view = view_of(facts(claim=claim, operation=operation and Operation(id="o", **operation)))
    assert (child_at_work(view, WEB), child_at_work(view, HOST)) == (of_machine, of_host)


def test_news_waits_only_while_a_new_host_s_bmc_is_being_checked():
    assert is_on_first_steps(view_of(facts(access=None)), HOST)
    for server in (None, facts(), facts(access=None, note=Note(since=now())), facts(access=None, handled="old")):
        assert not is_on_first_steps(view_of(server), HOST)


def test_news_waits_only_while_a_new_machine_is_about_to_claim_a_server():
    assert is_on_first_steps(view_of(facts()), WEB)
    assert not is_on_first_steps(view_of(facts(claim=CLAIM)), WEB)
    for change in ({"note": Note(since=now())}, {"handled": "old"}, {"machine_class": ""}):
        assert not is_on_first_steps(view_of(facts(), MACHINE.model_copy(update=change)), WEB)
    assert not is_on_first_steps(view_of(facts(), None), WEB)
