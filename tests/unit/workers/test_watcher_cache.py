"""A change wakes only those whom it concerns, so that the watcher's work for each machine is the same in any fleet."""

import asyncio

from temper.api.base import SET, now
from temper.api.host import Host
from temper.api.problems import Problem
from temper.rules.machines.repair import peers_of
from temper.runtime.settings import WatcherSettings
from temper.state.claim import Sickness
from temper.state.hold import Adoption
from temper.state.record import HostRecord, MachineRecord, Record
from temper.state.work import Ref
from tests.properties.strategies import node
from tests.unit.builders import CLAIM, MACHINE, OTHER_UUID, class_spec, facts, host, install, machine
from workers.watcher import admission, outages
from workers.watcher.cache import Cache
from workers.watcher.work_queue import WorkQueue

REF = Ref(kind="MetalMachine", namespace="default", name="web")


def test_a_machine_hears_only_of_the_nodes_that_concern_it():
    cache, woken = Cache(None, WatcherSettings()), []

    def look():
        return [node.name for node in cache.view(woken.append, REF).nodes_concerning("", MACHINE, facts())]

    assert look() == []
    cache.store_node("", ("", "db"), node("db", uuid=OTHER_UUID).manifest())
    assert woken == []
    cache.store_node("", ("", "db"), node("db").manifest())
    assert (woken, look()) == ([REF], ["db"])
    cache.store_node("", ("", "db"), None)
    assert (woken, look()) == ([REF, REF], [])


def test_a_new_machine_hears_of_an_offer_but_not_of_other_servers():
    cache, woken = Cache(None, WatcherSettings()), []
    assert cache.view(woken.append, REF).offered_for_adoption("default") == []
    for server, expected in ((facts(), []), (facts(adoption=Adoption(machine="web")), [REF])):
        cache._put(Record, ("default", "host.h"), {"metadata": {"name": "host.h"}, "spec": server.to_json()})
        assert woken == expected


def put(cache, obj, kind=None):
    cache._put(kind or type(obj), ("default", obj.name), obj.manifest())


def put_record(cache, model, spec):
    put(cache, model(metadata={"name": model.name_for(spec.name), "namespace": "default"}, spec=spec), Record)


def test_a_set_hears_only_of_its_own_members():
    cache, woken = Cache(None, WatcherSettings()), []

    def look():
        return [member.name for member in cache.view(woken.append, REF).members("default", "ours")]

    for node_set, wakes, members in (("theirs", 0, []), ("ours", 1, ["web"]), ("theirs", 2, []), ("others", 2, [])):
        look()
        member = machine()
        member.metadata.labels[SET] = node_set
        put(cache, member)
        assert (len(woken), look()) == (wakes, members)


def test_failed_machines_share_one_look_at_their_peers(monkeypatch):
    cache, looks = Cache(None, WatcherSettings()), []
    monkeypatch.setattr(outages, "peers_of", lambda *given: looks.append(given) or peers_of(*given))
    sickness = Sickness(
        problem=Problem(reason="Off", message="Off."), since=now(), checked=now(), clocks={}, failed=True
    )
    for name in "abcd":
        is_down = name != "d"
        claim = CLAIM.model_copy(update={"machine": name, "sickness": sickness if is_down else None})
        server = facts(name, claim=claim, install=install(state="Running"), power="Off" if is_down else "On")
        snapshot = class_spec(health={"powerOn": True})
        put(cache, host(name))
        put_record(cache, HostRecord, server)
        put_record(
            cache, MachineRecord, MACHINE.model_copy(update={"name": name, "host": name, "class_snapshot": snapshot})
        )
    found = outages.outages(cache.glance(), "default")
    assert {name: problem.message[:10] for name, problem in found.items()} == dict.fromkeys("abc", "3 of the 4")
    assert len(looks) == 1


def test_what_many_readers_share_is_computed_once_for_a_run_of_changes():
    computed = []

    def count_hosts(view, namespace):
        computed.append(len(view.all(Host, namespace)))
        return computed[-1]

    async def act():
        cache, woken = Cache(None, WatcherSettings()), asyncio.Queue()
        readers = [REF.model_copy(update={"name": name}) for name in "abc"]
        assert [cache.view(woken.put_nowait, reader).shared(count_hosts, "default") for reader in readers] == [0] * 3
        for name in "wxyz":
            cache._put(Host, ("default", name), host(name).manifest())
        assert {await woken.get() for _ in readers} == set(readers)
        assert [cache.view(woken.put_nowait, reader).shared(count_hosts, "default") for reader in readers] == [4] * 3
        assert woken.empty()

    asyncio.run(act())
    assert computed == [0, 4]


def test_what_comes_during_a_rest_is_handled_once_after_it():
    async def act():
        turns = asyncio.Queue()

        async def handle(ref):
            work_queue.rest(ref, 1 if ref == REF else 0)
            turns.put_nowait(ref.name)

        work_queue = WorkQueue(handle, (), lambda: asyncio.sleep(0))
        running = asyncio.create_task(work_queue.run())
        work_queue.add(REF)
        assert await turns.get() == "web"
        for ref in (REF, REF, REF.model_copy(update={"name": "db"})):
            work_queue.add(ref)
        assert [await turns.get(), await turns.get()] == ["db", "web"]
        assert turns.empty()
        running.cancel()

    asyncio.run(act())


def test_new_machines_go_in_by_turns_and_neither_a_stuck_one_nor_another_namespace_holds_them_up(monkeypatch):
    monkeypatch.setitem(admission.ROOM, "MetalMachine", 1)
    monkeypatch.setattr(admission, "LONGEST_STAY", 0.01)
    first, gone, second, third = (REF.model_copy(update={"name": name}) for name in "abcd")

    async def act():
        called = asyncio.Queue()
        way_in = admission.AdmissionLimiter(called.put_nowait)
        assert [way_in.admits(ref) for ref in (first, gone, second, third, first)] == [True, *[False] * 3, True]
        assert way_in.admits(REF.model_copy(update={"namespace": "other"}))
        way_in.let_go(gone)
        assert called.empty()
        way_in.let_go(first)
        assert (called.get_nowait(), way_in.admits(second), way_in.admits(third)) == (second, True, False)
        assert await called.get() == third

    asyncio.run(act())
