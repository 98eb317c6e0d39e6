"""Of several watchers, one works."""

import asyncio

import pytest

from tests.lab.world import with_kube
from workers.watcher.election import TERM_SECONDS, Election


@pytest.fixture
def world(bare_world):
    return bare_world


def test_one_watcher_leads_until_it_hands_over_or_falls_silent(world):
    async def elect(kube):
        clock = [0.0]
        first, second = (Election(kube, world.namespace, "lead", lambda: clock[0]) for _ in range(2))
        assert sorted(await asyncio.gather(first.leads(), second.leads())) == [False, True]
        if not await first.leads():
            first, second = second, first
        for _ in range(2):  # for as long as it renews
            clock[0] += TERM_SECONDS + 1
            assert (await first.leads(), await second.leads()) == (True, False)
        await second.release()  # which is not its to give
        assert not await second.leads()
        await first.release()
        assert (await second.leads(), await first.leads()) == (True, False)
        clock[0] += TERM_SECONDS
        assert not await first.leads()
        clock[0] += 1
        assert (await first.leads(), await second.leads()) == (True, False)

    with_kube(world.lab, elect)


def test_a_watcher_that_has_lost_the_lease_ends_its_work_and_stands_by(world):
    async def elect(kube):
        happened = asyncio.Queue()

        async def work():
            happened.put_nowait("began")
            try:
                await asyncio.Future()
            finally:
                happened.put_nowait("ended")

        running = asyncio.create_task(Election(kube, world.namespace, "lead").run(work))
        for event, holder in (("began", "another"), ("ended", "")):
            assert await happened.get() == event
            await asyncio.to_thread(world.patch, "Lease", "lead", {"spec": {"holderIdentity": holder}})
        assert await happened.get() == "began"
        running.cancel()
        await asyncio.wait([running])

    world.other_apis = {"Lease": ("coordination.k8s.io/v1", "leases")}
    with_kube(world.lab, elect)
    assert not world.get("Lease", "lead")["spec"].get("holderIdentity")
