"""What an operator does with the things that Temper has left for a person: each is what their status advises."""

import time

from tests.lab.world import condition

GIVEN_UP_ON = ("HostHeld", "HostLost", "RecordMissing")
UNPAUSED = {"metadata": {"annotations": {"temper.metal/paused": None}}}
MERGE = {"Content-Type": "application/merge-patch+json"}


def _reason(obj):
    return condition(obj)["reason"] if obj.get("status", {}).get("conditions") else None


def hand_over_data_disks(world):
    """Takes over one free server that is kept for its last owner's data, if some machine finds no Host."""
    if any(_reason(machine) == "NoHostFits" for machine in world.all("MetalMachine")):
        kept = [
            host for host in world.all("Host") if _reason(host) == "Available" and "take-over" in str(host["status"])
        ]
        for host in kept[:1]:
            world.ask("host", "take-over", host["metadata"]["name"], "--yes")


def clear_up_after_a_restore(world):
    """Whatever does not match its Record is given up."""
    claims = [record["spec"].get("claim") or {} for record in world.all("Record")]
    in_doubt = {claim["machine"] for claim in claims if claim.get("inDoubt")}
    for machine in world.all("MetalMachine"):
        name, reason = machine["metadata"]["name"], _reason(machine)
        if reason == "Paused":  # the snapshot has brought a pause back
            world.api.patch(world.url("MetalMachine", name), json=UNPAUSED, headers=MERGE)
        elif reason == "NodeConflict":
            world.api.delete(world.url("Node", name))
        elif reason in GIVEN_UP_ON or (name in in_doubt and reason != "Running"):
            world.api.delete(world.url("MetalMachine", name))
        elif reason == "AwaitingNode" and world.get("Node", name) is None:
            _restart_kubelet(world, machine["status"]["host"])
    claimed = {machine.get("status", {}).get("host") for machine in world.all("MetalMachine")}
    for host in world.all("Host"):
        if host["status"]["state"] == "Held" and (name := host["metadata"]["name"]) not in claimed:
            world.lab.power(name, "off")
            world.ask("host", "take-over", name, "--yes")
    for node_set in world.all("NodeSet"):
        if _reason(node_set) == "AwaitingApproval":
            world.ask("set", "approve", node_set["metadata"]["name"], "--yes")


def _restart_kubelet(world, host):
    """A kubelet registers only as it starts, and the snapshot may be older than its Node."""
    last = [deed for deed in world.lab.rack_log() if deed["server"] == host][-1]
    if last["what"] == "system" and time.time() > last["at"] + 60:
        world.lab.power(host, "off")
        world.lab.power(host, "on")


def retry_ruined_flashes(world):
    """The power button, or a gateway that dies as it serves the file, fails a flash and so its install."""
    for machine in world.all("MetalMachine"):
        if _reason(machine) == "ChangeFailed":
            world.ask("machine", "retry", machine["metadata"]["name"])


def repeat_failed_burn_ins(world):
    """The power button fails a burn-in."""
    for host in world.all("Host"):
        if _reason(host) == "BurnInFailed":
            world.ask("host", "burn-in", host["metadata"]["name"])


def agree_to_raid(world):
    """An earlier machine has left data on the drives of a volume that the profile wants."""
    for host in world.all("Host"):
        if _reason(host) == "RAIDNeedsConsent":
            world.ask("host", "take-over", host["metadata"]["name"], "--yes")
