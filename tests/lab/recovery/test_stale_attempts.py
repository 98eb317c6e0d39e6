"""Attempts that outlive their timeout, and hardware that does not do as it says.

These run an activity's own code here in the test, against the lab, so that it can be held at one spot.
"""

import asyncio

import pytest
from temporalio.testing import ActivityEnvironment

from activities.fleet.budgets import change_slot
from activities.hosts import control as control_module
from activities.hosts.control import control
from activities.machines.releases import forget_machine
from activities.operations.guard import load_server
from activities.runtime.definition import SCOPE, Scope
from temper.api.base import now
from temper.api.problems import Failed, Superseded, Transient
from temper.clients.gateway import Gateway
from temper.clients.kubernetes import Kube
from temper.drivers.bmc.redfish import Bmc
from temper.rules.hosts.booting import MAX_BOOTS
from temper.runtime.settings import WorkerSettings
from temper.state.fleet_record import BudgetFacts, BudgetRecord, Slot
from temper.state.operation import BootSource
from temper.state.record import MachineRecord
from temper.state.work import Job, Task
from tests.support import eventually


def attempt(world, host, machine, act):
    """Calls `act` with the server's BMC in hand, as an activity of the present operation would have it."""
    facts, folder = world.get("Record", f"host.{host}")["spec"], world.lab.folder
    task = {"type": "Provision", "namespace": world.namespace, "name": machine, "id": facts["claim"]["id"]}
    job = Job(**task, host=host, site="default", epoch=facts["epoch"], timeout=60)
    settings = WorkerSettings(
        gateway_url=f"https://{folder.address('gateway')}", signing_key_file=folder / "pki/signing.key"
    )

    async def connected():
        gateway = Gateway(settings.gateway_url, folder / "pki/ca.crt", settings.signer())
        kube = await Kube.connect(folder / "pki/worker.kubeconfig")
        async with kube, gateway, control(await load_server(Scope(settings, kube, gateway), job)) as bmc:
            await act(bmc)

    asyncio.run(connected())


@pytest.mark.core
def test_an_attempt_that_wakes_after_its_retry_has_finished_sends_nothing(world):
    host, machine = world.machine_awaiting_agent()
    world.lab.fault(host, "node-not-ready")

    async def hang_then_boot_from_disk(bmc):
        world.lab.fault(host, "no-boot", clear=True)
        world.until("MetalMachine", machine, reason="AwaitingNode")
        await bmc.run_from(BootSource.DISK)

    with pytest.raises(Superseded):
        attempt(world, host, machine, hang_then_boot_from_disk)
    assert world.account(host) == ("On", 2, 1, 0)


def test_an_attempt_that_wakes_after_an_adoption_sends_nothing(world):
    host, machine = world.machine_awaiting_agent()

    async def hang_then_power_off(bmc):
        world.decide("adopt", host)
        eventually(lambda: world.get("Record", f"host.{host}")["spec"]["install"]["adopted"])
        await bmc.power_off()

    with pytest.raises(Superseded):
        attempt(world, host, machine, hang_then_power_off)
    assert world.account(host) == ("On", 1, 0, 0)


def test_a_server_that_never_comes_on_is_not_told_to_for_ever(world, monkeypatch):
    host, machine = world.machine_awaiting_agent()
    world.lab.stop("worker", kill=True)
    world.lab.power(host, "off")
    monkeypatch.setattr(Bmc, "power_on", lambda _: None)
    monkeypatch.setattr(control_module, "POWER_SECONDS", 0)

    for _ in range(MAX_BOOTS - 1):
        with pytest.raises(Transient, match="still reports Off"):
            attempt(world, host, machine, lambda bmc: bmc.run_from(BootSource.AGENT))
    with pytest.raises(Failed):
        attempt(world, host, machine, lambda bmc: bmc.run_from(BootSource.AGENT))


def test_the_last_slot_and_its_budget_s_record_go_in_one_write(world):
    """With two writes, a worker that died between them would leave an empty Record that nothing cleans up."""
    slot = Slot(machine="m", id="1", node_set="s", occasion="o", purpose="Reboot", since=now())

    async def give_back():
        async with await Kube.connect(world.lab.folder / "pki/worker.kubeconfig") as kube:
            scope, request = Scope(None, kube, None), kube.request
            await scope.records.create(BudgetRecord, world.namespace, BudgetFacts(name="set.s", id="b", slots=[slot]))

            async def die_after_a_write(method, *arguments, **options):
                answer = await request(method, *arguments, **options)
                if method != "GET":
                    raise InterruptedError
                return answer

            kube.request = die_after_a_write
            await change_slot(scope, world.namespace, "set.s", slot, lambda _: None)

    with pytest.raises(InterruptedError):
        asyncio.run(give_back())
    assert world.all("Record") == []


def test_a_deletion_s_last_step_succeeds_though_the_machine_is_written_meanwhile_or_is_gone(world):
    """The watcher writes a status as soon as the Record has gone, so the finalizer's removal may lose a race."""
    world.add_class()
    machine = world.add_machine()
    world.until("MetalMachine", machine, reason="NoHostFits")
    world.lab.stop("worker", kill=True)
    id_ = world.get("Record", f"machine.{machine}")["spec"]["id"]
    world.delete("MetalMachine", machine, wait=False)
    task = Task(type="Deprovision", namespace=world.namespace, name=machine, id=id_)

    async def forget():
        async with await Kube.connect(world.lab.folder / "pki/worker.kubeconfig") as kube:
            record = await Scope(None, kube, None).records.get(MachineRecord, world.namespace, machine)
            if record:  # as the deletion's earlier steps leave it
                record.spec.generation = world.get("MetalMachine", machine)["metadata"]["generation"]
                await kube.replace(record)
            delete = kube.delete

            async def delete_and_disturb(obj):
                await delete(obj)
                world.kubectl("label", "metalmachine", machine, "written=meanwhile")

            kube.delete = delete_and_disturb
            SCOPE.set(Scope(None, kube, None))
            return await ActivityEnvironment().run(forget_machine, task)

    assert asyncio.run(forget()).stop is None
    world.lab.start("worker")
    world.until_gone("MetalMachine", machine)
    assert asyncio.run(forget()).stop is None
