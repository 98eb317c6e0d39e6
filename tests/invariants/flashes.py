"""Firmware is written only when someone asked, only once, and with the power left alone."""

from tests.invariants.observations import Breach, Deed, Promise

POWER = {"off": "powered off", "boot": "powered on", "agent": "powered on"}


def breaches(history, asks):
    writing, written, fetched = {}, {}, {}
    for deed in history.of(Deed):
        part = deed.server, deed.component
        if deed.what == "fetched":
            fetched[part] = deed
        elif deed.what == "flash":
            writing[deed.server] = deed
            fetch = fetched.pop(part, deed)
            if not any(_covers(history, ask, deed, fetch) for ask in asks):
                yield Breach(Promise.ASKED, f"{deed.server} was flashed at {deed.at:.1f}, and nobody asked")
            if written.get(part) == deed.version:
                yield Breach(Promise.ASKED, f"{deed.server} was flashed twice with {deed.component} {deed.version}")
        elif deed.what in ("flashed", "flash-failed"):
            writing.pop(deed.server, None)
            written[part] = deed.version
        elif deed.what in POWER and deed.by == "bmc" and (flash := writing.get(deed.server)):
            what = f"{POWER[deed.what]} at {deed.at:.1f}, while its {flash.component} was being flashed"
            yield Breach(Promise.ASKED, f"{deed.server} was {what}")


def _covers(history, ask, deed, fetch):
    """A file that was staged is written in the next POST, however late. So what must be in time is its fetch."""
    if deed.server not in ask.servers or deed.at < ask.since:
        return False
    if ask.what == "Create":
        return fetch.at <= min([ask.until, *ask.rests])
    rollouts = (rollout for rollout in history.changes("NodeRollout") if rollout.written <= deed.at)
    by_rollout = ask.what == "Reboot" and ask.standing and any(rollout.spec.get("hardware") for rollout in rollouts)
    return by_rollout or ask.what == "configure"
