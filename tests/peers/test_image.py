"""Temper's three processes and a play's Job, from the built image, with the chart's arguments and volumes."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from temper.api.plays import AnsibleSettings
from temper.clients.kubernetes import Kube
from temper.drivers.ansible import executor_for
from temper.lab.folder import LOOPBACK, free_ports
from temper.lab.processes import Process
from temper.ramdisk.slot import BootIso
from tests.chart import arguments_of, container_of, render, site_secrets, workloads
from tests.lab.fleet import Fleet, named, noting
from tests.lab.pod_runner import running_pods
from tests.lab.world import World
from tests.peers.image import Image
from tests.plays import Waits, play_of, playbook, running_fleet, states
from tests.support import eventually


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    assert os.environ.get("IMAGE"), "Name what `docker save` wrote: make test-image IMAGE=FILE"
    assert os.geteuid() == 0, "It takes root to mount the image, and to become its user."
    return Image(os.environ["IMAGE"], tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="module")
def lab(own_lab):
    with own_lab(1) as lab:
        for part in ("watcher", "worker", "gateway"):
            lab.stop(part, kill=True)
        yield lab


def pod_of(workload, lab, image, folder, *flags):
    """The lab's kubeconfig for its ServiceAccount stands for the token that a kubelet would mount."""
    container, pki = container_of(workload), lab.folder / "pki"
    arguments_of(workload, site_secrets(pki), folder / "linked")
    shutil.copytree(folder / "linked", folder / "volumes")
    volumes = {mount["mountPath"]: folder / f"volumes{mount['mountPath']}" for mount in container["volumeMounts"]}
    (volumes.setdefault("/run/secrets", folder / "account")).mkdir()
    shutil.copy(pki / f"{container['name']}.kubeconfig", folder / "account/kubeconfig")
    status = (f"--status-host={LOOPBACK}", f"--status-port={free_ports(1)[0]}")
    arguments = [*image.config["Entrypoint"], *container["args"], *status, *flags]
    command = image.command(arguments, volumes, {"KUBECONFIG": "/run/secrets/kubeconfig"})
    return Process(lab.folder, f"{container['name']}-pod", command)


def test_a_server_is_installed_configured_and_erased_by_processes_from_the_image(lab, image, tmp_path):
    gateway = lab.folder.address("gateway")
    values = {
        "temporal": {"address": lab.folder.address("temporal"), "certSecret": "", "trusted": True},
        "sites": {"default": {"gatewayUrl": f"https://{gateway}"}},
        "localCluster": {"enabled": True},
        "ansible": {"executor": "local"},
        "allowLoopback": True,
    }
    flags = {
        "temper-gateway-default": (f"--listen-host={LOOPBACK}", f"--listen-port={lab.folder.plan.ports['gateway']}"),
        "temper-worker-default": (f"--gateway-replicas={gateway}",),
        "temper-watcher": (),
    }
    rendered = workloads(render(values))
    pods = [pod_of(rendered[name], lab, image, tmp_path / name, *own) for name, own in flags.items()]
    try:
        for pod in pods:
            pod.start()
        for pod in pods:
            pod.wait_until(lambda pod=pod: pod.has_logged('"event": "ready"'))
            (process,) = pod.find().children()
            assert (process.uids().effective, psutil.Process(process.ppid()).name()) == (65532, "tini")
            assert " / ro," in Path(f"/proc/{process.pid}/mountinfo").read_text().partition("\n")[0]

        world = World(lab, "image", ["lab-0"])
        world.apply(noting("base"))
        fleet = Fleet(world, 1)
        fleet.apply(replicas=1, services=named("base"))
        fleet.until(running=1)
        assert world.account("lab-0") == ("On", 2, 1, 0)
        fleet.roll_out()
        assert fleet.runs(fleet[0]) == ["base"]
        fleet.change(replicas=0, removalGrace="0s")
        world.until_gone("MetalMachine", fleet[0])
        assert world.account("lab-0") == ("Off", 3, 1, 1)
    finally:
        for pod in pods:
            pod.stop(kill=False)


def test_a_job_s_command_runs_in_the_image(lab, image, tmp_path):
    world = World(lab, "job", [])
    settings = AnsibleSettings(ansible_image="temper", ansible_cpu_request="64", ansible_cpu_limit="64")

    async def run(play):
        async with await Kube.connect(lab.folder / "pki/worker.kubeconfig") as kube:
            running = asyncio.create_task(executor_for(settings, kube).run(play, Waits()))
            runner.bind(await asyncio.to_thread(eventually, lambda: runner.pods()[0]))
            return await running

    with running_fleet(tmp_path, 1) as fleet, running_pods(world, image) as runner:
        tasks = playbook({"copy": {"content": "{{ lookup('pipe', 'id -un; touch /a 2>&1; :') }}", "dest": "~/who"}})
        result = asyncio.run(run(play_of([fleet.host(0)], tasks, namespace=world.namespace)))
    assert states(result) == {"web-0": "Ok"}, result
    assert (fleet.homes[0] / "who").read_text() == "temper\ntouch: cannot touch '/a': Read-only file system"


def test_the_image_has_the_cli_a_real_boot_iso_and_qemu_img(image):
    assert BootIso(image.root / "usr/share/temper/agent.iso").size > 50 * 2**20
    for command, says in (("temper --version", "temper 0."), ("qemu-img --version", "qemu-img version")):
        assert says in subprocess.check_output(image.command(command.split(), {}, {}), text=True)
