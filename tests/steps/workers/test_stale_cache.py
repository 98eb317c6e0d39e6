"""A step whose cache has missed a change claims no Host and commands no BMC."""

import pytest
from temporalio.testing import ActivityEnvironment

from activities.hosts.control import control
from activities.machines.claims import claim_server
from activities.operations.guard import load_server
from activities.runtime.definition import SCOPE, Scope
from temper.api.problems import Superseded, Waiting
from temper.clients.cache import NAMESPACED
from temper.clients.freshness import MayBeStale, from_cache, having_seen
from temper.clients.gateway import Gateway
from temper.clients.kubernetes import Conflict
from temper.drivers.bmc.redfish.wire import Wire
from temper.runtime.settings import WorkerSettings
from temper.state.operation import BootSource
from temper.state.work import Job, Task
from tests.lab.workers.test_cache import with_worker


def scope_of(world, kube, gateway=None):
    key_file = world.lab.folder / "pki/signing.key"
    settings = WorkerSettings(gateway_url=f"https://{world.lab.folder.address('gateway')}", signing_key_file=key_file)
    return Scope(settings, kube, gateway)


def test_an_edit_of_the_class_that_the_cache_has_missed_stops_a_claim(world):
    world.add_class(hostSelector={"matchLabels": {"rack": "one"}})
    host, machine = world.add_host(), world.add_machine()
    world.until("MetalMachine", machine, reason="NoHostFits")
    world.patch("Host", host, {"metadata": {"labels": {"rack": "one"}}})
    record = world.get("Record", f"machine.{machine}")
    task = Task(type="Provision", namespace=world.namespace, name=machine, id=record["spec"]["id"])

    async def act(kube):
        world.patch("MachineClass", "lab", {"spec": {"hostSelector": {"matchLabels": {"rack": "other"}}}})
        SCOPE.set(scope_of(world, kube))
        outcome = await ActivityEnvironment().run(claim_server, task, {"Host/other": 1})
        assert (outcome.value, outcome.problem and outcome.problem.reason) == (None, "ClassUnchecked")

    with_worker(world, act, NAMESPACED)


def pause(world, host):
    world.annotate("Host", host, "paused", "true")


def open_a_new_epoch(world, host):
    world.patch("Record", f"host.{host}", {"spec": {"epoch": 99}})


@pytest.mark.parametrize(("missed", "barred"), [(pause, "Reset"), (open_a_new_epoch, "")])
def test_a_pause_that_the_cache_has_missed_stops_power_commands_and_a_new_epoch_stops_all(
    world, monkeypatch, missed, barred
):
    """The BMC may be read: it is asked about flashes first, so that the fence is the last thing before a command."""
    commands, send = [], Wire.send

    def noted(wire, access, method, link, *more):
        commands.extend([link] * (method != "GET"))
        return send(wire, access, method, link, *more)

    monkeypatch.setattr(Wire, "send", noted)
    host, machine = world.machine_awaiting_agent()
    facts = world.get("Record", f"host.{host}")["spec"]
    task = {"type": "Provision", "namespace": world.namespace, "name": machine, "id": facts["claim"]["id"]}
    job = Job(**task, host=host, site="default", epoch=facts["epoch"], timeout=60)
    world.patch("Record", f"host.{host}", {"spec": {"operation": {"media": False}}})

    async def act(kube):
        missed(world, host)
        # As after a restore of etcd, which sets versions back: the cache seems to have seen everything.
        kube.cache.shelf("Record", world.namespace).informer.version = 2**62
        settings = scope_of(world, kube).settings
        async with Gateway(settings.gateway_url, world.lab.folder / "pki/ca.crt", settings.signer()) as gateway:
            for source in (BootSource.DISK, BootSource.AGENT):  # the first would power off, the second insert the ISO
                with having_seen({}), from_cache():
                    async with control(await load_server(scope_of(world, kube, gateway), job)) as bmc:
                        before = world.server(host)["powerCommands"]
                        commands.clear()
                        with pytest.raises((Waiting, Superseded, MayBeStale, Conflict)):
                            await bmc.run_from(source)
                        assert world.server(host)["powerCommands"] == before
                        assert [link for link in commands if barred in link] == []
                world.lab.power(host, "off")

    with_worker(world, act, NAMESPACED)
