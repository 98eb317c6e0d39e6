"""What users do and what goes wrong. Each act takes a number, with which it picks among what there is by then."""

import asyncio
import contextlib
import signal
import time

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.service import RPCError

from temper.api.node_rollout import NodeRollout
from temper.api.problems import UserError
from temper.clients import commands
from temper.clients.kubernetes import Kube
from temper.commands import configure, hosts, machines, passwords
from temper.lab.parts import parts_of
from tests.lab.fleet import ZONE, Fleet
from tests.lab.profiles import firmware
from tests.lab.snapshots import restore_snapshot, take_snapshot
from tests.lab.world import resource
from tests.reliability.aftermath import (
    MERGE,
    agree_to_raid,
    clear_up_after_a_restore,
    hand_over_data_disks,
    repeat_failed_burn_ins,
    retry_ruined_flashes,
)

PROCESSES = ("worker", "watcher", "gateway")
BMC_FAULTS = ("bmc-down", "bmc-slow", "bmc-flaky", "bmc-silent", "loses-answers", "ignores-shutdown")
BMC_FAULTS += ("password-answer-lost", "password-turned-down")
LONE, MEMBERS = 4, 4
"""The most lone machines, and the most set members. There is a server for each."""

# Each act, with its weight in the draw.
OPERATIONS = {"create": 4, "delete": 2, "scale": 2, "reprovision": 3, "reboot": 2, "roll_out": 1, "approve": 3}
OPERATIONS |= {"pause": 1, "edit": 1, "apply_again": 1, "start": 2}
FAULTS = {"delay_watches": 1}
FAULTS |= {"kill": 4, "freeze": 2, "wipe_temporal": 1, "restart_kubernetes": 1, "upset_bmc": 4, "cut_power": 2}
FAULTS |= {"cancel": 2, "terminate": 2, "reset": 2, "throttle": 2, "lose_replies": 2, "expire_watches": 2}
OPERATIONS |= {"attend": 2, "erase": 1, "inspect": 1, "burn_in": 1}
OPERATIONS |= {"rotate_password": 1}
OPERATIONS |= {"edit_profile": 1, "configure": 1, "roll_out_hardware": 1}
FAULTS |= {"restore_etcd": 2}


def pick(number, choices):
    return [choices[number % len(choices)]] if choices else []


class Chaos:
    """An act that lasts returns a function that ends it. One that finds no target, or is refused, returns False."""

    def __init__(self, world, proxy, observer):
        self.world, self.lab, self._proxy, self._observer = world, world.lab, proxy, observer
        self.parts = parts_of(self.lab.folder)
        self.snapshots = self.restores = self._wipes = self._snapshots_kept = 0
        world.apply(resource("Subnet", "lan", network="lan", cidr="192.0.2.0/24"))
        health = {"unhealthyTimeout": "20s", "repairCooldown": "1s", "maxRepairs": 100, "outagePercent": 100}
        self._class_spec = {"networks": [{"network": "lan"}], "health": health, "drain": {"shutdownTimeout": "5s"}}
        self.fleet = Fleet(world, len(self.lab.servers()), **self._class_spec)
        for host in self.fleet.hosts:
            self.lab.fault(host, "stores-data")
            self.lab.fault(host, "raid-controller")
        for host in self.fleet.hosts[::2]:
            self.lab.fault(host, "raid-at-post")
        self.fleet.apply(replicas=2, removalGrace="5s", disruption={"maxUnavailable": 2, "topologyKey": ZONE})

    def _lone(self):
        return [f"{self.world.namespace}-lone-{number}" for number in range(LONE)]

    def _in_phase(self, kind, *phases):
        return [obj for obj in self.world.all(kind) if obj.get("status", {}).get("phase") in phases]

    def _as_the_cli(self, act):
        async def connected():
            async with await Kube.connect(self.lab.folder / "kubeconfig") as kube:
                with contextlib.suppress(TimeoutError):  # it has been sent, and nobody waits for the answer
                    await asyncio.wait_for(act(kube), 3)

        try:
            return asyncio.run(connected())
        except UserError:
            return False

    # What users do

    def create(self, number):
        for name in pick(number, sorted(set(self._lone()) - set(self.fleet.machines()))):
            return self.world.apply(resource("MetalMachine", name, machineClass="lab"))
        return False

    def delete(self, number):
        for name in pick(number, self.fleet.machines()):
            return None if self.world.api.delete(self.world.url("MetalMachine", name)).ok else False
        return False

    def scale(self, number):
        self.fleet.change(replicas=2 + number % (MEMBERS - 1))  # never by so much that it needs approval

    def reprovision(self, number, action="Reprovision"):
        async def ask(kube):
            await machines.ask(kube, await machines.find(kube, self.world.namespace, name), action)

        for machine in pick(number, self._in_phase("MetalMachine", "Running")):
            name = machine["metadata"]["name"]
            return self._as_the_cli(ask)
        return False

    def reboot(self, number):
        return self.reprovision(number, "Reboot")

    def start(self, number):
        """Reboots a machine whose server stays off, as its status advises."""

        async def ask(kube):
            await machines.ask(kube, await machines.find(kube, self.world.namespace, name), "Reboot")

        unhealthy = self._in_phase("MetalMachine", "Unknown", "Failed")
        for machine in pick(number, [found for found in unhealthy if "stays off" in str(found["status"]["waiting"])]):
            name = machine["metadata"]["name"]
            return self._as_the_cli(ask)
        return False

    def erase(self, number):
        return self._on_a_free_host(number, "erase")

    def inspect(self, number):
        return self._on_a_free_host(number, "inspect")

    def burn_in(self, number):
        return self._on_a_free_host(number, "burn-in")

    def configure(self, number):
        return self._on_a_free_host(number, "configure")

    def edit_profile(self, number):
        files = [firmware(self.world, "BIOS", f"1.{number % 3}.0"), firmware(self.world, "BMC", f"1.{number % 2}.0")]
        bios = {"attributes": {"ProcVirtualization": ("Enabled", "Disabled")[number % 2]}}
        raid = {"volumes": [{"level": ("RAID0", "RAID1")[number // 3 % 2], "count": 2, "rotational": True}]}
        self.world.apply(resource("HostProfile", "lab", bios=bios, firmware=files, raid=raid))

    def roll_out_hardware(self, number):
        if self._in_phase("NodeRollout", "Pending", "Running"):
            return False
        self.edit_profile(number)
        self.fleet.start(disruption=("Reboot", "Reimage")[number // 6 % 2], hardware=True)
        return None

    def _on_a_free_host(self, number, action):
        async def ask(kube):
            if action == "configure":
                await configure.begin(kube, await configure.preview(kube, self.world.namespace, name))
                return
            await hosts.begin(kube, await hosts.find_free(kube, self.world.namespace, name, action), action)

        free = [host for host in self.world.all("Host") if host["status"]["state"] == "Available"]
        for host in pick(number, free):
            name = host["metadata"]["name"]
            return self._as_the_cli(ask)
        return False

    def rotate_password(self, number):
        """Not while etcd is to go back: a snapshot has no password that was made after it."""
        if self._snapshots_kept:
            return False
        (name,) = pick(number, self.fleet.hosts)
        return self._as_the_cli(lambda kube: passwords.rotate(kube, self.world.namespace, name, []))

    def _is_rotating(self):
        asked = any("rotate-password" in str(host["metadata"].get("annotations")) for host in self.world.all("Host"))
        return asked or any(
            record["spec"].get("rotation", {}).get("stage") == "Asked" for record in self.world.all("Record")
        )

    def roll_out(self, number):
        if self._in_phase("NodeRollout", "Pending", "Running"):
            return False
        self.fleet.start(disruption=("Reboot", "Reimage")[number % 2], force=bool(number % 2))
        return None

    def approve(self, number):
        async def send(kube):
            rollout = await kube.get(NodeRollout, self.world.namespace, name)
            await commands.send(kube, rollout, "Approve", rollout.status.plan or "")

        pending = self._in_phase("NodeRollout", "Pending")
        for candidate in pick(
            number,
            [candidate for candidate in pending if candidate["status"]["waiting"]["reason"] == "AwaitingApproval"],
        ):
            name = candidate["metadata"]["name"]
            return self._as_the_cli(send)
        return False

    def pause(self, number):
        def annotate(value):
            changes = {"metadata": {"annotations": {"temper.metal/paused": value}}}
            self.world.api.patch(self.world.url("MetalMachine", name), json=changes, headers=MERGE)  # it may be gone

        for name in pick(number, self.fleet.machines()):  # noqa: B007
            annotate("true")
            return lambda: annotate(None)
        return False

    def edit(self, number):
        cluster = {"cluster": {"local": True}, "nodeTemplate": {"labels": {"edit": str(number)}}}
        self.world.add_class(**self._class_spec, kubernetes=cluster)

    def apply_again(self, _):
        self.world.apply(
            *(obj for (kind, _), obj in self.world.applied.items() if kind in ("Host", "Subnet", "Secret"))
        )

    def attend(self, _):
        hand_over_data_disks(self.world)
        retry_ruined_flashes(self.world)
        agree_to_raid(self.world)
        repeat_failed_burn_ins(self.world)
        if self.restores:
            clear_up_after_a_restore(self.world)

    # What goes wrong

    def kill(self, number):
        (name,) = pick(number, PROCESSES)
        self.lab.stop(name, kill=True)
        # It is not waited for: a fault that only a later step ends may keep it from becoming ready.
        return self.parts[name].launch

    def freeze(self, number):
        processes = [process.find() for name in PROCESSES for process in self.parts[name].processes]
        for process in pick(number, [process for process in processes if process]):
            process.send_signal(signal.SIGSTOP)
            return lambda process=process: process.is_running() and process.send_signal(signal.SIGCONT)
        return False

    def restore_etcd(self, _):
        """Skips the restore if Temporal is wiped meanwhile: then Temper promises only that the disks are safe."""

        def put_back():
            self._snapshots_kept -= 1
            if self._wipes == wipes:
                print(f"{time.time():.1f}      etcd goes back", flush=True)
                restore_snapshot(self.lab, snapshot, self._observer)
                self.restores += 1

        if self._is_rotating():
            return False
        self._snapshots_kept += 1
        self.snapshots += 1
        snapshot, wipes = take_snapshot(self.lab, f"snapshot-{self.snapshots}"), self._wipes
        return put_back

    def wipe_temporal(self, _):
        self._wipes += 1
        self.lab.stop("temporal", kill=True, wipe=True)
        self.lab.start("temporal")

    def restart_kubernetes(self, _):
        self.lab.stop("kubernetes", kill=True)
        self.lab.start("kubernetes")

    def throttle(self, number):
        (self._proxy.throttled,) = pick(number, (0.1, 0.5, 1))
        return lambda: setattr(self._proxy, "throttled", 0)

    def lose_replies(self, number):
        (self._proxy.unanswered,) = pick(number, (0.1, 0.5, 1))
        return lambda: setattr(self._proxy, "unanswered", 0)

    def expire_watches(self, _):
        return None if self._proxy.expire_watches() else False

    def delay_watches(self, number):
        (self._proxy.watch_delay,) = pick(number, (1, 5, 20))
        return lambda: setattr(self._proxy, "watch_delay", 0)

    def upset_bmc(self, number):
        (host,), (fault,) = pick(number, self.fleet.hosts), pick(number // len(self.fleet.hosts), BMC_FAULTS)
        self.lab.fault(host, fault)
        return lambda: self.lab.fault(host, fault, clear=True)

    def cut_power(self, number):
        for server in pick(number, [account["name"] for account in self.lab.servers() if account["power"] == "On"]):
            self._class_spec["health"]["powerOn"] = number // 10 % 2 == 1
            self.edit(number)
            return self.lab.power(server, "off")
        return False

    def _by_hand(self, number, act):
        for id_, run in pick(number, sorted(self.world.workflows(running=True))):
            with contextlib.suppress(RPCError):  # it has just ended
                self.world.temporal(
                    lambda client, id_=id_, run=run: act(client, client.get_workflow_handle(id_, run_id=run))
                )
                return None
        return False

    def cancel(self, number):
        return self._by_hand(number, lambda _, handle: handle.cancel())

    def terminate(self, number):
        return self._by_hand(number, lambda _, handle: handle.terminate())

    def reset(self, number):
        async def rewind(client, handle):
            events = (await handle.fetch_history()).events
            tasks = [
                event.event_id for event in events if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
            ]
            for event in pick(number, tasks):
                request = ResetWorkflowExecutionRequest(
                    namespace=client.namespace,
                    workflow_execution=WorkflowExecution(workflow_id=handle.id, run_id=handle.run_id),
                    workflow_task_finish_event_id=event,
                    reason="chaos",
                    request_id=f"{handle.run_id}-{number}",
                )
                await client.workflow_service.reset_workflow_execution(request)

        return self._by_hand(number, rewind)
