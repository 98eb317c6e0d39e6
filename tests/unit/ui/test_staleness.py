"""The page is never out of date, or stuck, in silence."""

import asyncio
import time
from unittest import mock

import pytest

from temper.api.host import Host
from temper.api.node_rollout import NodeRollout
from temper.api.problems import Problem
from temper.clients.kubernetes import KubeError
from temper.clients.watched import Watched
from temper.commands.diagnose.history import History
from temper.rules.fleet import rollout_targets
from temper.ui import histories
from temper.ui.access import Access
from temper.ui.views import Options, Views
from tests.unit.builders import host
from tests.unit.ui.cluster import Stored


def later(seconds):
    return mock.patch("time.monotonic", return_value=time.monotonic() + seconds)


def test_a_watch_that_neither_ends_nor_fails_counts_as_lost():
    """As while a login program waits for a person."""

    async def scenario():
        async with Watched(Stored(host())) as watched:
            await watched.list_all(Host, "default")
            with later(60):
                assert watched.lost is None
            with later(80):
                assert "login" in watched.lost[1]

    asyncio.run(scenario())


def test_a_token_that_has_expired_is_named_with_its_cure():
    async def scenario():
        kube = Stored(host())
        kube.watch = mock.Mock(side_effect=KubeError("Unauthorized", 401))
        async with Watched(kube) as watched:
            await watched.list_all(Host, "default")
            return watched.lost[1]

    assert asyncio.run(scenario()) == "Unauthorized. Log in, and run `temper ui` again."


def test_a_watch_that_breaks_before_its_first_answer_keeps_no_reader_waiting():
    async def scenario():
        kube = Stored()
        kube.pages = mock.Mock(side_effect=KeyError("items"))
        async with Watched(kube) as watched:
            with pytest.raises(KubeError, match="items"):
                await asyncio.wait_for(watched.list_all(Host, "default"), 5)

    asyncio.run(scenario())


def test_a_history_is_read_again_though_its_object_is_at_rest():
    told = [History(object="host/h", note="Temporal cannot be asked")]

    async def scenario():
        kept, notes = histories.Histories(Watched(Stored())), []
        for seconds in (0, 15, 30, 100, 101):
            with later(seconds):
                notes.append(getattr(kept.latest(host(), []), "note", None))
                await asyncio.sleep(0)
            told[0] = told[0] if seconds < 30 else History(object="host/h", note="It is back")
        return notes

    with mock.patch.object(histories, "read_history", side_effect=lambda *_: told[0]):
        assert asyncio.run(scenario())[-2:] == ["Temporal cannot be asked", "It is back"]


def test_a_rollout_s_screen_does_not_wait_for_bmcs_to_be_read():
    rollout = NodeRollout(metadata={"name": "r", "namespace": "default"}, spec={"nodeSets": ["s"]})

    async def scenario():
        async with Watched(Stored(rollout)) as watched:
            return await Views(watched, Options("default", "home", "", "")).one("noderollout", "default", "r", {})

    with (
        mock.patch("temper.commands.rollouts.read_views", return_value=[]) as read,
        mock.patch.object(rollout_targets, "still_surveyed", return_value=Problem(reason="Queued", message="Unread.")),
    ):
        assert asyncio.run(scenario())[1]["preview"].coming == "Unread."
    assert read.await_count == 1


def test_the_key_lets_its_browser_in_though_nobody_reads_the_next_one():
    announce = mock.Mock(side_effect=[None, BrokenPipeError])
    access = Access(announce)
    access.new_key()
    request = mock.Mock(query={"key": announce.call_args.args[0].partition("key=")[2]})
    assert asyncio.run(access.admit(request)).status == 303
