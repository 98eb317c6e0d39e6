"""What one namespace's objects cannot make the worker or the watcher do."""

import asyncio
import base64
import http.server
from types import SimpleNamespace

import pytest

from activities.fleet.plays import playing
from activities.nodes.clusters import workload_cluster
from activities.runtime.definition import Scope
from temper.api.base import Metadata
from temper.api.core import Node, Secret
from temper.api.machine_class import Cluster
from temper.api.problems import Blocked
from temper.rules.network.destinations import Destinations
from temper.runtime.settings import WorkerSettings
from tests.support import serving
from tests.unit.test_users_files import kubeconfig
from workers.watcher.clusters import Clusters

CLUSTER = Cluster(kubeconfig_secret={"name": "workload"})


def holding_kubeconfig(server):
    async def get(*_):
        value = base64.b64encode(kubeconfig(server).encode()).decode()
        return Secret(metadata=Metadata(name="workload"), data={"value": value})

    return SimpleNamespace(get=get)


@pytest.fixture
def scope_with(tmp_path):
    (key := tmp_path / "key").write_text("k" * 32)
    return lambda kube=None, **flags: Scope(
        WorkerSettings(gateway_url="https://127.0.0.1", signing_key_file=key, **flags), kube, None
    )


def test_only_a_trusted_namespace_has_its_playbook_run_with_the_worker_s_rights(scope_with):
    async def play():
        scope = scope_with(ansible_executor="local", trusted_namespaces="team,team-b")
        async with playing(scope, SimpleNamespace(namespace="team-a"), None, None):
            pass

    with pytest.raises(Blocked, match="does not trust the namespace team-a"):
        asyncio.run(play())


def test_a_denied_cluster_is_named_by_its_secret_and_not_by_what_is_in_it(scope_with):
    async def list_nodes():
        scope = scope_with(holding_kubeconfig("https://127.0.0.1:1"), deny_hosts="127.0.0.0/8")
        async with workload_cluster(scope, "team", CLUSTER) as cluster:
            await cluster.list_all(Node)

    with pytest.raises(Blocked, match="kubeconfig in Secret workload: it is in --deny-hosts") as raised:
        asyncio.run(list_nodes())
    assert raised.value.problem.reason == "AddressDenied"
    assert "127." not in str(raised.value)


def test_a_cluster_that_answers_nonsense_is_unreachable_and_does_not_end_the_watcher():
    class Nonsense(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

    async def first_news(url):
        news = asyncio.get_running_loop().create_future()
        cache = SimpleNamespace(note_reach=lambda _, reached: news.set_result(reached), store_node=print)
        clusters = Clusters(cache, holding_kubeconfig(url), Destinations(loopback=True))
        watch = asyncio.create_task(clusters._watch("key", "team", CLUSTER.kubeconfig_secret))
        await asyncio.wait([news, watch], return_when=asyncio.FIRST_COMPLETED)
        return watch.done(), news.result()

    with serving(Nonsense) as url:
        assert asyncio.run(first_news(url)) == (False, False)
