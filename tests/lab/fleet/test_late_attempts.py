"""An attempt at a play may go on after another has taken its place."""

import asyncio
from unittest.mock import AsyncMock

from temporalio.testing import ActivityEnvironment

from activities.fleet.services import run_service
from activities.runtime.definition import SCOPE, Scope
from temper.clients.kubernetes import Kube
from temper.drivers.ansible.local import LocalExecutor
from temper.runtime.settings import WorkerSettings
from temper.state.work import BatchJob
from tests.lab.fleet import Fleet, held_until, named, service
from tests.support import eventually


def attempt_here(fleet, rollout, before_each_request):
    """An attempt at the service `slow`, beside the worker's own."""
    world, folder = fleet.world, fleet.world.lab.folder
    task = {"namespace": world.namespace, "name": rollout, "target": fleet.name}
    task["id"] = world.get("Record", f"rollout.{rollout}")["spec"]["id"]
    job = BatchJob(**task, number=0, site="default", disruption="None", services=["slow"], service="slow")
    gateway = {"gateway_url": f"https://{folder.address('gateway')}", "signing_key_file": folder / "pki/signing.key"}
    settings = WorkerSettings(**gateway, ansible_executor="local")

    async def play():
        async with await Kube.connect(folder / "pki/worker.kubeconfig") as kube:
            request = kube.request

            async def intercepted(method, path, *arguments, **options):
                before_each_request(method, path)
                return await request(method, path, *arguments, **options)

            kube.request = intercepted
            SCOPE.set(Scope(settings, kube, None))
            await ActivityEnvironment().run(run_service, job)

    asyncio.run(play())


def test_a_late_attempt_leaves_the_next_service_s_play_alone(world, tmp_path, monkeypatch):
    fleet, gate = Fleet(world, 2), tmp_path / "gate"
    begun, next_gate = tmp_path / "begun", tmp_path / "next-gate"
    world.apply(service("slow", f"touch {tmp_path}/{{{{ inventory_hostname }}}}; {held_until(gate)}"))
    world.apply(service("next", f"touch {begun}; {held_until(next_gate)}"))
    fleet.apply(replicas=2, services=named("slow", "next"))
    rollout = fleet.start(batches=[2])
    eventually((tmp_path / fleet[0]).exists)

    def stall_until_the_next_play(_, path):
        if "metalmachines" in path and not gate.exists():
            gate.touch()
            eventually(begun.exists)
            world.annotate("MetalMachine", fleet[1], "paused", "true")  # so that it writes, and learns of that play

    monkeypatch.setattr(LocalExecutor, "stop", stop := AsyncMock())
    attempt_here(fleet, rollout, stall_until_the_next_play)
    assert begun.exists()
    next_gate.touch()
    world.annotate("MetalMachine", fleet[1], "paused", None)
    fleet.until_over(rollout)
    stop.assert_not_called()
