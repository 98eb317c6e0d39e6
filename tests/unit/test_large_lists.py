"""A large fleet is never held decoded all at once, and what is kept of it is small."""

import asyncio
import tracemalloc

from temper.api.core import Node
from temper.api.host import Host
from temper.clients.informer import Informer
from temper.clients.kubernetes import Kube, KubeError
from temper.clients.reading import compact, parse
from tests.unit.builders import host


class Paging(Kube):
    """Each answer is a page of Nodes and whether more follow, or an error. Its watches end at once, as too old."""

    def __init__(self, *answers):
        self.answers, self.log, self.spent = list(answers), [], asyncio.Event()

    async def request(self, *_, **__):
        if not self.answers:
            self.spent.set()
            await asyncio.Future()
        self.log.append("asks")
        if isinstance(answer := self.answers.pop(0), KubeError):
            raise answer
        names, more = answer
        items = [{"metadata": {"name": name, "resourceVersion": "1"}} for name in names]
        return {"items": items, "metadata": {"resourceVersion": "2", "continue": "on" * more}}

    async def watch(self, *_, **__):
        raise KubeError("too old", 410)
        yield


def test_an_informer_reports_each_page_as_it_comes_and_what_is_gone_only_after_the_last():
    kube = Paging(("ab", True), ("c", False), ("a", True), KubeError("expired", 410), ("a", True), ("c", False))

    async def follow():
        def note(key, raw):
            assert not informer.current.is_set()
            kube.log.append(key[1] if raw else f"{key[1]} is gone")

        informer = Informer(kube, Node.KIND, note, longest_pause=0)
        running = asyncio.create_task(informer.run())
        await kube.spent.wait()
        running.cancel()

    asyncio.run(follow())
    whole, broken = ["asks", "a", "b", "asks", "c"], ["asks", "a", "asks"]
    assert kube.log == [*whole, *broken, "asks", "a", "asks", "c", "b is gone"]


def test_a_list_has_all_its_pages():
    pages = ("ab", True), ("", True), ("c", False)
    assert [node.name for node in asyncio.run(Paging(*pages).list_all(Node))] == ["a", "b", "c"]
    items, version = asyncio.run(Paging(*pages).list_raw(Node.KIND))
    assert (len(items), version) == (3, "2")


def test_a_compact_object_is_the_same_in_less_room():
    raw = host().manifest()

    def room(read):
        tracemalloc.start()
        kept = [read() for _ in range(200)]
        taken, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert kept[-1] == parse(Host, raw)
        assert kept[-1].manifest() == raw
        return taken

    assert room(lambda: compact(parse(Host, raw))) < 0.75 * room(lambda: parse(Host, raw))
