"""A part is away for longer than every timeout of the machines' class. That costs time, and nothing else."""

import os
import time
from collections import Counter
from datetime import UTC, datetime
from functools import partial

import pytest

from temper.lab.credentials import PROCESSES
from temper.lab.parts import parts_of
from tests.invariants.observations import Change
from tests.lab.workloads import budget, guarded_pod, pods
from tests.reliability.api_proxy import behind_a_proxy
from tests.reliability.scenes import INSTALLED, REBOOTED, ask_temporal, until_waiting
from tests.reliability.stage import Stage
from tests.support import eventually

OUTAGE = int(os.environ.get("OUTAGE") or 90)
TIMEOUTS = {
    "health": {"joinTimeout": "60s", "unhealthyTimeout": "60s"},
    "drain": {"timeout": "80s", "onTimeout": "Force", "volumeDetachTimeout": "60s", "shutdownTimeout": "60s"},
}
MOST_A_SECOND = {"API requests": 20, "BMC requests": 5, "log lines": 10, "CPU seconds": 0.3}

# Each scene yields three times: when it is ready, when its clock has begun to run, and when the part has gone.


def is_after(timestamp, moment):
    return datetime.fromisoformat(timestamp) > moment


def until_it_waits_again(world, machine, reason):
    """Keeps the server silent a little longer, so that a deadline that had run through the outage would expire."""
    returned = datetime.now(UTC)

    async def has_waited(client):
        history = await client.get_workflow_handle(
            f"metalmachine/{world.namespace}/{machine}/provision"
        ).fetch_history()
        since = (event for event in history.events if event.event_time.ToDatetime(UTC) > returned)
        return any(reason.encode() in event.user_metadata.summary.data for event in since)

    eventually(lambda: world.temporal(has_waited), every=1)


def installing(world, fault, reason, *, slow):
    world.add_class(**TIMEOUTS)
    host = world.add_host()
    world.lab.fault(host, fault)
    yield
    machine = world.add_machine()
    until_waiting(world, machine, reason)
    yield
    world.lab.fault(host, fault, clear=not slow)
    yield
    if slow:
        until_it_waits_again(world, machine, reason)
        world.lab.fault(host, fault, clear=True)
    world.until_running(machine)
    assert world.account(host) == INSTALLED


def healthy(world):
    host, machine = world.running_machine(**TIMEOUTS)
    yield from range(3)
    world.until_running(machine)
    assert world.account(host) == INSTALLED


def claim_and_operation(world, host):
    facts = world.get("Record", f"host.{host}")["spec"]
    return facts["claim"], facts.get("operation")


def unhealthy(world):
    host, machine = world.running_machine(**TIMEOUTS)
    yield
    world.lab.fault(host, "node-not-ready")
    until_waiting(world, machine, "NodeNotReady")
    yield from range(2)
    returned = datetime.now(UTC)
    eventually(lambda: is_after(claim_and_operation(world, host)[0]["sickness"]["checked"], returned), every=0.5)
    world.lab.fault(host, "node-not-ready", clear=True)
    world.until_running(machine)
    assert world.account(host) == INSTALLED


def draining(world):
    host, machine = world.running_machine(**TIMEOUTS)
    pod = guarded_pod(world, machine)
    yield
    ask_temporal(world, "Reboot", machine)
    until_waiting(world, machine, "DrainBlocked")
    yield from range(2)
    returned = datetime.now(UTC)
    eventually(lambda: is_after(claim_and_operation(world, host)[1]["drain"]["ticked"], returned), every=0.5)
    assert "end" not in claim_and_operation(world, host)[1]["drain"]
    assert [left["metadata"]["name"] for left in pods(world)] == [pod]
    budget(world, "db", minAvailable=0)
    world.until_done(machine, "Reboot")
    assert world.account(host) == REBOOTED


def created_meanwhile(world):
    world.add_class(**TIMEOUTS)
    host = world.add_host()
    yield from range(2)
    machine = world.add_machine()
    yield
    world.until_running(machine)
    assert world.account(host) == INSTALLED


SCENES = {
    "booting": partial(installing, fault="no-boot", reason="AwaitingAgent", slow=False),
    "writing": partial(installing, fault="disk-hangs", reason="AwaitingDisk", slow=False),
    "booting-slowly": partial(installing, fault="no-boot", reason="AwaitingAgent", slow=True),
    "healthy": healthy,
    "unhealthy": unhealthy,
    "draining": draining,
    "created": created_meanwhile,
}
# Nothing can be created without Kubernetes. Repairs and drains need no gateway, so their clocks rightly run.
LEFT_OUT = {"kubernetes": {"created"}, "temporal": set(), "gateway": {"unhealthy", "draining"}, "worker": set()}


def effort(lab, proxy):
    parts = parts_of(lab.folder)
    processes = [process for name in PROCESSES for process in parts[name].processes if process.find()]
    return Counter(
        {
            "API requests": proxy.counts["requests"],
            "BMC requests": sum(server["requests"] for server in lab.servers()),
            "log lines": sum(
                (lab.folder / f"logs/{process.name}.log").read_bytes().count(b"\n") for process in processes
            ),
            "CPU seconds": sum(sum(process.find().cpu_times()[:2]) for process in processes),
        }
    )


@pytest.mark.timeout(OUTAGE + 900)
@pytest.mark.parametrize("part", LEFT_OUT)
def test_an_outage_fails_and_repairs_nothing_and_raises_no_storm(own_lab, part):
    with own_lab(len(SCENES)) as lab, behind_a_proxy(lab) as proxy:
        stage = Stage(lab, {name: scene for name, scene in SCENES.items() if name not in LEFT_OUT[part]})
        stage.advance()
        stage.advance()
        lab.stop(part, kill=True)
        before = effort(lab, proxy)
        stage.advance()
        time.sleep(OUTAGE)
        rates = {what: round(count / OUTAGE, 2) for what, count in (effort(lab, proxy) - before).items()}
        print(f"A second, while {part} was away: {rates}")
        lab.start(part)

        statuses = [seen.status for seen in stage.finish() if isinstance(seen, Change) and seen.kind == "MetalMachine"]
        assert {"Provisioning", "Running"} <= {status.get("phase") for status in statuses}
        assert [status for status in statuses if status.get("phase") == "Failed"] == []
        assert [status for status in statuses if status.get("lastOperation", {}).get("type") == "Repair"] == []
        assert {what: rate for what, rate in rates.items() if rate > MOST_A_SECOND[what]} == {}
