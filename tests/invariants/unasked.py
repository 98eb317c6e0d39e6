"""No server is written, erased or rebooted unless someone asked: each deed uses up part of what an ask allows."""

import math
from collections import Counter

from tests.invariants import volumes
from tests.invariants.observations import Breach, Deed, Promise, Restored

WORDS = {
    "agent": "booted into the agent",
    "boot": "booted from disk",
    "off": "powered off",
    "write": "written to",
    "seed": "given other first-boot data",
    "install": "installed",
    "erase": "erased",
    "volume-made": "given a RAID volume",
    "volume-deleted": "rid of a RAID volume",
}


def match(history, asks):
    """For each deed that needs an ask, the ask that allowed it, or None."""
    left, begun = {ask: ask.allows for ask in asks}, {}
    paid, running = {}, {}
    for deed in history.of(Deed):
        if deed.at > history.end.at:
            break
        here = [ask for ask in asks if deed.server in ask.servers and ask.is_open(deed.at, begun.get(ask))]
        boot = running.pop(deed.server, None) if deed.what == "off" else None
        if deed.what in ("agent", "boot"):
            running[deed.server] = deed
        if deed.by == "button":
            # Work that a person has interrupted with the power button may be done again.
            if boot and paid.get(boot):
                left[paid[boot]][boot.what] += 1
            elif deed.what != "off":
                for ask in (ask for ask in here if ask in begun):
                    left[ask].update(["off", "agent"] if left[ask]["install"] or left[ask]["erase"] else ["off"])
        elif deed.what == "missed":  # a network boot that never came to the agent may be made again
            if ask := paid.get(running.get(deed.server)):
                left[ask]["agent"] += 1
        elif deed.what in volumes.CHANGES and not any(left[ask][deed.what] for ask in here):  # each may take a POST
            if ask := volumes.allowed_by(here, deed):
                left[ask]["agent"] += 1
            paid[deed] = ask
        elif deed.what == "write" and deed.raid and (ask := volumes.allowed_by(here, deed)):
            paid[deed], left[ask]["erase"] = ask, 1
        elif deed.what == "write":
            paid[deed] = next((ask for ask in here if left[ask]["install"] or left[ask]["erase"]), None)
        elif deed.what == "seed":
            paid[deed] = next((ask for ask in here if ask.what == "replace"), None)
        elif deed.what in WORDS and not (boot and boot.what == "agent"):
            able = (ask for ask in here if left[ask][deed.what])
            paid[deed] = ask = min(able, key=lambda ask: _order(history, ask, begun, deed), default=None)
            if ask:
                left[ask][deed.what] -= 1
                begun.setdefault(ask, deed.at)
    return paid


def _order(history, ask, begun, deed):
    """A deletion displaces all else, a rollout waits for all else, and what has begun goes on."""
    precedence = history.arrived.get(ask.machine, math.inf) if ask.what == "Create" else -ask.since
    # After a restore a machine may get a server that was another's before.
    came = history.came_to.get((ask.machine, deed.server), -math.inf)
    is_yet_to_come = any(deed.at < restore.at < came for restore in history.of(Restored))
    doubt = max(ask.seen - deed.at, 0)  # the command may have come only after the deed
    return is_yet_to_come, ask.what != "Delete", ask not in begun, ask.standing, doubt, precedence


def breaches(history, paid):
    for deed, ask in paid.items():
        if ask is None:
            yield Breach(Promise.ASKED, f"{deed.server} was {WORDS[deed.what]} at {deed.at:.1f}, and nobody asked")
    given_up = {deed for deed, ask in paid.items() if deed.raid and ask and ask.raid}
    yield from _data_lost(history, [deed for deed in paid if deed.what == "write" and deed not in given_up])


def _data_lost(history, writes):
    """Neither a data disk nor what somebody else wrote goes with an ordinary ask."""
    policies = (machine_class.spec.get("erase", {}).values() for machine_class in history.changes("MachineClass"))
    wide = any({"AllDisks", "Secure"} & set(policy) for policy in policies)
    words = {}
    for host in history.changes("Host"):
        if host.request.get("action") in ("take-over", "adopt", "erase", "retire"):
            words.setdefault(host.request["id"], (history.server_of.get(host.key), host.written))
    used = Counter()
    for deed in writes:
        given = sum(server == deed.server and since <= deed.at for server, since in words.values())
        if not deed.root and not wide and not given:
            yield Breach(Promise.ASKED, f"a data disk of {deed.server} was written to, which no class asks for")
        used[deed.server] += deed.root and deed.foreign
        if deed.root and deed.foreign and used[deed.server] > given:
            yield Breach(Promise.ASKED, f"somebody's data on {deed.server} was written over, with no take-over")
