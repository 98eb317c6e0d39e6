"""Nothing is powered on that a person powered off, unless a person asks, or its class says `powerOn`."""

from tests.invariants.observations import MACHINES, Breach, Deed, Promise

# The asks that a person aims at one server. A repair, the end of maintenance and a rollout are not among them.
DIRECT_ASKS = ("Create", "Reboot", "Reprovision", "Retry", "take-over", "adopt", "replace", "inspect", "burn-in")
DIRECT_ASKS += ("configure", "erase", "retire", "power-on")


def breaches(history, asks, paid):
    begun, last = {}, {}
    for deed in history.of(Deed):
        if deed.what not in ("agent", "boot", "off") or deed.at > history.end.at:
            continue
        cut, last[deed.server] = last.get(deed.server), deed
        if deed.by == "bmc" and deed.what != "off" and cut and (cut.what, cut.by) == ("off", "button"):
            here = [ask for ask in asks if deed.server in ask.servers and ask.is_open(deed.at, begun.get(ask))]
            # A power cut in the middle of an operation restarts that operation's boot.
            asked = any(_is_direct(ask, deed) or (ask in begun and ask.what != "Maintenance") for ask in here)
            if not (asked or _was_to_go_off(history, cut) or _class_allows(history, cut, deed)):
                yield Breach(
                    Promise.ASKED, f"{deed.server} was powered on at {deed.at:.1f}, after a person powered it off"
                )
        if paid.get(deed):
            begun.setdefault(paid[deed], deed.at)


def _is_direct(ask, deed):
    return ask.what == "Delete" or (ask.what in DIRECT_ASKS and not ask.standing and ask.allows[deed.what])


def _machine_on(history, cut):
    versions = [change for change in history.changes(*MACHINES) if change.at <= cut.at]
    return next((change for change in versions[::-1] if cut.server in history.servers_of.get(change.uid, ())), None)


def _was_to_go_off(history, cut):
    """Temper was shutting the server down just then, or had it off for maintenance."""
    machine = _machine_on(history, cut)
    waiting = (machine and machine.status.get("waiting")) or {}
    return waiting.get("step") == "Powering off" or waiting.get("reason") == "Maintenance"


def _class_allows(history, cut, boot):
    """Whether the class had `powerOn` at any time from the power-off to the boot."""
    machine = _machine_on(history, cut)
    key = machine and (machine.namespace, machine.spec.get("machineClass"))
    versions = [change for change in history.changes("MachineClass") if change.key == key and change.written <= boot.at]
    earlier = [change for change in versions if change.at <= cut.at]
    return any(change.spec.get("health", {}).get("powerOn") for change in versions[max(len(earlier) - 1, 0) :])
