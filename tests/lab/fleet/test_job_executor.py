"""Against the real API server, Job controller, scheduler and garbage collector, with the worker's own rights."""

import asyncio
import json
import os

import pytest

from temper.api.node_service import NodeServiceSpec
from temper.api.plays import AnsibleSettings
from temper.api.problems import Polling, Reason
from temper.clients.kubernetes import Kube, KubeError
from temper.drivers.ansible import executor_for, job_manifests
from tests.git_servers import Origin, http_server
from tests.lab.pod_runner import running_pods
from tests.plays import HANG, Waits, alive, play_of, playbook, running_fleet, states
from tests.support import eventually
from tests.unit.drivers.test_git import fetch

# No simulated Node has that many CPUs, so the scheduler leaves the pods to the test.
SETTINGS = AnsibleSettings(ansible_image="example.com/ee:1", ansible_cpu_request="64", ansible_cpu_limit="64")


@pytest.fixture
def fleet(tmp_path):
    with running_fleet(tmp_path, 2) as fleet:
        yield fleet


@pytest.fixture
def runner(world):
    with running_pods(world) as runner:
        yield runner


@pytest.fixture
def as_worker(world):
    def run(scenario):
        async def connected():
            async with await Kube.connect(world.lab.folder / "pki/worker.kubeconfig") as kube:
                return await scenario(kube)

        return asyncio.run(connected())

    return run


async def until(check):
    return await asyncio.to_thread(eventually, check)


async def begin(kube, runner, play, waits=None):
    running = asyncio.create_task(executor_for(SETTINGS, kube).run(play, Waits() if waits is None else waits))
    pod = await until(lambda: running.result() if running.done() else runner.pods()[0])
    runner.bind(pod)
    return running, pod


def leftovers(world):
    return world.kubectl("get", "jobs,pods,secrets", "-oname")


def test_a_restarted_worker_attaches_to_its_job(world, fleet, runner, as_worker):
    large = os.urandom(job_manifests.PART_BYTES)
    tasks = playbook(
        HANG,
        {"copy": {"src": "{{ temper_files }}/site/large", "dest": "~/large"}},
        {"debug": {"msg": "{{ password }} {{ serial }}"}},
        {"name": "Break", "fail": {}, "when": "inventory_hostname == 'web-1'"},
    )
    hosts = [fleet.host(number, variables={"password": "hunter2", "serial": "{{ 6*7 }}"}) for number in range(2)]
    inputs = {"files": {"site/large": large}, "secrets": ["hunter2"], "image_pull_secrets": ["registry"]}
    play = play_of(hosts, tasks, namespace=world.namespace, **inputs)

    async def first_worker(kube):
        running, pod = await begin(kube, runner, play)
        await asyncio.to_thread(fleet.started)
        running.cancel()
        await asyncio.wait([running])
        return pod

    pod = as_worker(first_worker)
    assert (pod["spec"]["serviceAccountName"], pod["spec"]["imagePullSecrets"]) == (
        "temper-set-web",
        [{"name": "registry"}],
    )
    assert pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "2Gi"
    assert len(world.all("Secret")) == 2
    for home in fleet.homes:
        (home / "go").touch()
    result = as_worker(lambda kube: executor_for(SETTINGS, kube).run(play, Waits()))
    assert (result.error, states(result)) == (None, {"web-0": "Ok", "web-1": "Failed"}), result.output
    assert "*** {{ 6*7 }}" in result.output
    assert (fleet.homes[0] / "large").read_bytes() == large
    assert as_worker(lambda kube: executor_for(SETTINGS, kube).run(play, Waits())) == result
    assert len((fleet.homes[0] / "pids").read_text().split()) == 1

    log = world.kubectl("logs", pod["metadata"]["name"])
    assert "TASK [Break]" in log
    assert "hunter2" not in log + json.dumps(pod)
    assert list(runner.folder.glob("*/temper/work/*")) == []
    for _ in range(2):
        as_worker(lambda kube: executor_for(SETTINGS, kube).stop(play.namespace, play.id))
        assert leftovers(world) == ""


def test_each_wait_is_explained_and_stop_ends_the_task(world, fleet, runner, as_worker):
    play, waits = play_of([fleet.host(0)], playbook(HANG), namespace=world.namespace), Waits()
    runner.pullable = False

    async def scenario(kube):
        running = asyncio.create_task(executor_for(SETTINGS, kube).run(play, waits))
        await until(lambda: waits[-1].reason == Reason.POD_UNSCHEDULABLE)
        runner.bind(runner.pods()[0])
        await until(lambda: waits[-1].reason == Reason.IMAGE_PULL_FAILED)
        assert "manifest unknown" in waits[-1].message
        runner.pullable = True
        task = await asyncio.to_thread(fleet.started)
        await executor_for(SETTINGS, kube).stop(play.namespace, play.id)
        assert [process.poll() is None for process in runner.processes.values()] == [False]
        assert leftovers(world) == ""
        await until(lambda: not alive(task))
        return await running

    assert "was deleted" in as_worker(scenario).error


@pytest.mark.parametrize("words", ["was evicted", "ran out of memory"])
def test_a_pod_that_is_ended_is_reported_with_its_reason(world, fleet, runner, as_worker, words):
    play = play_of([fleet.host(0)], playbook(HANG), namespace=world.namespace)

    async def scenario(kube):
        running, pod = await begin(kube, runner, play)
        task, name = await asyncio.to_thread(fleet.started), pod["metadata"]["name"]
        running.cancel()  # so that the reason must outlast the pod
        if words == "was evicted":
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
            assert world.api.post(world.url("Pod", name) + "/eviction", json=eviction).ok
            await until(lambda: not runner.pods())
        else:
            runner.kill("OOMKilled")
        await until(lambda: not alive(task))
        return await executor_for(SETTINGS, kube).run(play, Waits())

    result = as_worker(scenario)
    assert words in result.error
    assert (states(result), len(runner.processes)) == ({"web-0": "NotReached"}, 1)


def test_a_job_that_was_left_half_made_is_made_anew(world, fleet, runner, as_worker):
    play = play_of([fleet.host(0)], playbook(), namespace=world.namespace)

    async def scenario(kube):
        half_made = job_manifests.job(play, "example.com/ee:1", SETTINGS, ["never-made"])
        await kube.request("POST", f"/apis/batch/v1/namespaces/{world.namespace}/jobs", half_made)
        await until(lambda: "Suspended" in world.kubectl("get", "jobs", "-ojsonpath={..conditions}"))
        running, _ = await begin(kube, runner, play)
        return await running

    assert states(as_worker(scenario)) == {"web-0": "Ok"}


def test_a_job_that_a_restore_brings_back_does_not_run_again(world, fleet, runner, as_worker):
    play = play_of([fleet.host(0)], playbook({"raw": "echo >> runs"}), namespace=world.namespace)

    async def first_run(kube):
        return await (await begin(kube, runner, play))[0]

    assert states(as_worker(first_run)) == {"web-0": "Ok"}
    saved = json.loads(world.kubectl("get", "secrets,jobs", "-ojson"))
    assert world.kubectl("get", "jobs,pods,secrets", "-oname", "-l", "velero.io/exclude-from-backup!=true") == ""
    as_worker(lambda kube: executor_for(SETTINGS, kube).stop(play.namespace, play.id))
    for obj in saved["items"]:  # as Velero would, were they not left out
        obj["metadata"] = {key: obj["metadata"].get(key) for key in ("name", "labels", "annotations")}
        if obj.pop("status", None):
            del obj["spec"]["selector"], obj["spec"]["template"]["metadata"]["labels"]
    world.kubectl("create", "-f=-", stdin=json.dumps(saved))
    runner.bind(copy := eventually(lambda: runner.pods()[0]))
    eventually(lambda: runner.pods()[0]["status"]["phase"] in ("Failed", "Succeeded"))
    assert (fleet.homes[0] / "runs").read_text() == "\n"
    assert "is a copy" in world.kubectl("logs", copy["metadata"]["name"])


def test_a_job_goes_to_the_nodes_that_the_worker_names(world, fleet, as_worker):
    placed = {"ansible_node_selector": "example.com/site=a, b=", "ansible_tolerations": "a=b:NoSchedule,c,*:NoExecute"}
    play = play_of([fleet.host(0)], playbook(), namespace=world.namespace)
    job = job_manifests.job(play, "example.com/ee:1", AnsibleSettings(**placed), ["none"])
    created = as_worker(lambda kube: kube.request("POST", f"/apis/batch/v1/namespaces/{world.namespace}/jobs", job))
    pod = created["spec"]["template"]["spec"]
    assert pod["nodeSelector"] == {"example.com/site": "a", "b": ""}
    assert pod["tolerations"] == [
        {"key": "a", "operator": "Equal", "value": "b", "effect": "NoSchedule"},
        {"key": "c", "operator": "Exists"},
        {"operator": "Exists", "effect": "NoExecute"},
    ]


def test_a_job_needs_an_image_and_a_sets_service_account(world, fleet, as_worker):
    play = play_of([fleet.host(0)], playbook(), namespace=world.namespace)
    with pytest.raises(Polling, match="--ansible-image"):
        as_worker(lambda kube: executor_for(AnsibleSettings(), kube).run(play, Waits()))
    job = job_manifests.job(play, "example.com/ee:1", SETTINGS, ["none"])
    job["spec"]["template"]["spec"]["serviceAccountName"] = "default"
    with pytest.raises(KubeError, match="a NodeSet's ServiceAccount"):
        as_worker(lambda kube: kube.request("POST", f"/apis/batch/v1/namespaces/{world.namespace}/jobs", job))


def test_a_job_runs_a_playbook_from_git_with_no_way_to_its_server(world, fleet, runner, as_worker, tmp_path):
    note = [{"raw": "echo {{ word }}-{{ extra }} >> runs"}]
    files = {"site.yml": playbook(roles=["own"]), "roles/own/tasks/main.yml": note}
    Origin(tmp_path, "site").commit(files | {"host_vars/web-0.yml": {"word": "one", "extra": "lost"}})
    with http_server(tmp_path, private=False) as server:
        _, checkout = fetch(url := f"{server.url}/site.git")
    service = NodeServiceSpec(git={"url": url}, playbook="site.yml")
    play = play_of([fleet.host(0)], service, namespace=world.namespace, checkout=checkout, extra_vars={"extra": "won"})

    async def played(kube):
        running, _ = await begin(kube, runner, play)
        return await running

    assert states(as_worker(played)) == {"web-0": "Ok"}
    assert (fleet.homes[0] / "runs").read_text() == "one-won\n"
